"""Films of a run. Filming keeps only joint positions; the pictures are drawn when it is saved."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.sim.camera import Camera, posed
from gap_robot_connector.sim.description import CameraDescription

if TYPE_CHECKING:
    import mujoco  # type: ignore[import-untyped]

    from gap_robot_connector.sim.episode import Episode

_TICKS_PER_FRAME = 5
REAL_TIME_FPS = 1 / (_TICKS_PER_FRAME * TICK_S)
_VIEW = CameraDescription("film", 640, 480)
_PALETTE = "split[a][b];[a]palettegen=64[p];[b][p]paletteuse=dither=none"
_ENCODERS: dict[str, dict[str, object]] = {
    ".mp4": {"codec": "libx264", "quality": 7},
    ".gif": {"codec": "gif", "quality": None, "pix_fmt_out": "pal8", "output_params": ["-vf", _PALETTE]},
}


def checked_path(name: object) -> Path:
    """Where a film can be saved, found out before there is one to lose."""
    if not isinstance(name, str | Path) or Path(name).suffix.lower() not in _ENCODERS:
        raise Refused(f"Cannot save a film as {str(name)!r}. End its name in {' or '.join(_ENCODERS)}.")
    path = Path(name).expanduser().absolute()
    try:
        if path.is_dir():
            raise Refused(f"Cannot save a film as {path}, which is a folder. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise Refused(
            f"Cannot save a film in {path.parent}: {error.strerror}. Choose another folder."
        ) from error
    return path


class Film:
    def __init__(self) -> None:
        self.rolling = False
        self.moments: list[tuple[mujoco.MjModel, Array]] = []

    def start(self, episode: Episode) -> None:
        self.rolling = True
        self.moments.append((episode.model, episode.snapshot()[1]))

    def capture(self, episode: Episode) -> None:
        if self.rolling and episode.ticks % _TICKS_PER_FRAME == 0:
            self.moments.append((episode.model, episode.snapshot()[1]))

    def save(self, path: Path, fps: float) -> int:
        """Write the film, replacing `path` only once it is whole, and count its frames."""
        import imageio_ffmpeg  # type: ignore[import-untyped]

        moments = list(self.moments)
        camera_for = functools.lru_cache(1)(lambda model: Camera(model, _VIEW))
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, f"film{path.suffix.lower()}")
                size = (_VIEW.width, _VIEW.height)
                writer = imageio_ffmpeg.write_frames(str(draft), size, fps=fps, **_ENCODERS[draft.suffix])
                writer.send(None)
                try:
                    for model, qpos in moments:
                        writer.send(camera_for(model).picture(posed(model, qpos)))
                finally:
                    writer.close()
                draft.replace(path)
        except OSError as error:
            raise Refused(f"Cannot save the film as {path}: {error}") from error
        return len(moments)
