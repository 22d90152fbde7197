"""Films of a run. Filming keeps only joint positions; the pictures are drawn when it is saved."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.sim.camera import CameraMaker, posed
from gap_robot_connector.sim.description import CameraDescription
from gap_robot_connector.sim.episode import Episode

Moment: TypeAlias = tuple[mujoco.MjModel, Array]

_BATCH = 8
"""Pictures drawn side by side, and so held in memory at once."""
_TICKS_PER_FRAME = 5
REAL_TIME_FPS = 1 / (_TICKS_PER_FRAME * TICK_S)
_VIEW = CameraDescription("film", 640, 480)
_PALETTE = "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"
_ENCODERS = {".mp4": ("-vcodec", "libx264", "-pix_fmt", "yuv420p", "-crf", "15"), ".gif": ("-vf", _PALETTE)}


def checked_path(name: object) -> Path:
    """Where a film can be saved, found out before there is one to lose."""
    if not isinstance(name, str | Path) or Path(name).suffix.lower() not in _ENCODERS:
        raise Refused(f"Cannot save a film as {str(name)!r}. End its name in {' or '.join(_ENCODERS)}.")
    try:
        path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 - pathlib raises for an unknown user
        os.access(path, os.F_OK)  # It raises for a character that no path can hold.
    except ValueError as error:
        raise Refused(f"Cannot save a film as {str(name)!a}: {error}. Choose another name.") from error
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
    def __init__(self, make_camera: CameraMaker) -> None:
        self._make_camera = make_camera
        self.rolling = False
        self.moments: list[Moment] = []

    def start(self, episode: Episode) -> None:
        self.rolling = True
        self.moments.append((episode.model, episode.snapshot()[1]))

    def capture(self, episode: Episode) -> None:
        if self.rolling and episode.ticks % _TICKS_PER_FRAME == 0:
            self.moments.append((episode.model, episode.snapshot()[1]))

    def save(self, path: Path, fps: float = REAL_TIME_FPS) -> int:
        """Write the film, replacing `path` only once it is whole, and count its frames."""
        from rich.console import Console
        from rich.progress import track

        moments = list(self.moments)
        pictures = track(
            _pictures(moments, self._make_camera),
            "Drawing the film",
            len(moments),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        try:
            # Not beside `path`, where a process that is killed while drawing would leave it.
            with tempfile.TemporaryDirectory() as folder:
                draft = Path(folder, f"film{path.suffix.lower()}")
                _encode(pictures, draft, fps)
                with tempfile.TemporaryDirectory(dir=path.parent) as beside:
                    Path(shutil.move(draft, beside)).replace(path)
        except OSError as error:
            raise Refused(f"Cannot save the film as {path}: {error}") from error
        return len(moments)


def _encode(pictures: Iterable[NDArray[np.uint8]], path: Path, fps: float) -> None:
    """Not imageio's writer, which ignores how ffmpeg ends, and so would take half a film for a whole one."""
    from imageio_ffmpeg import get_ffmpeg_exe  # type: ignore[import-untyped]

    raw = f"-f rawvideo -pix_fmt rgb24 -s {_VIEW.width}x{_VIEW.height} -r {fps} -i -".split()
    command = [get_ffmpeg_exe(), "-v", "error", *raw, *_ENCODERS[path.suffix], path]
    with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        ffmpeg.stdin.writelines(picture.tobytes() for picture in pictures)
    if ffmpeg.returncode:
        raise OSError(
            f"ffmpeg failed with status {ffmpeg.returncode}. Check that {path.parent.parent} has room."
        )


def _pictures(moments: list[Moment], make_camera: CameraMaker) -> Iterator[NDArray[np.uint8]]:
    camera_for = functools.lru_cache(2)(lambda model: make_camera(model, _VIEW))

    def draw(moment: Moment) -> NDArray[np.uint8]:
        return camera_for(moment[0]).picture(posed(*moment))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _BATCH)) as pool:
        for first in range(0, len(moments), _BATCH):
            yield from pool.map(draw, moments[first : first + _BATCH])
