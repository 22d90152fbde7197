"""Videos of a run. Recording keeps only joint positions; the frames are rendered when it is saved."""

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

from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.sim.cameras.rays import CameraMaker, posed
from gap_robot_connector.sim.description import CameraDescription
from gap_robot_connector.sim.physics.simulation import Simulation

State: TypeAlias = tuple[mujoco.MjModel, Array]

_BATCH = 8
"""Frames rendered in parallel, and so held in memory at once."""
REAL_TIME_FPS = 10.0
_VIEW = CameraDescription("film", 640, 480)
_PALETTE = "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"
_ENCODERS = {".mp4": ("-vcodec", "libx264", "-pix_fmt", "yuv420p", "-crf", "15"), ".gif": ("-vf", _PALETTE)}


def checked_path(name: object) -> Path:
    """A path where a video can be saved. It is checked early, so that no recording is lost."""
    if not isinstance(name, str | Path) or Path(name).suffix.lower() not in _ENCODERS:
        raise Refused(f"Cannot save a video as {str(name)!r}. End its name in {' or '.join(_ENCODERS)}.")
    try:
        path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 - pathlib raises for an unknown user
        os.access(path, os.F_OK)  # It raises for a character that no path can hold.
    except ValueError as error:
        raise Refused(f"Cannot save a video as {str(name)!a}: {error}. Choose another name.") from error
    try:
        if path.is_dir():
            raise Refused(f"Cannot save a video as {path}, which is a folder. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise Refused(
            f"Cannot save a video in {path.parent}: {error.strerror}. Choose another folder."
        ) from error
    return path


class VideoRecorder:
    def __init__(self, make_camera: CameraMaker) -> None:
        self._make_camera = make_camera
        self.recording = False
        self.states: list[State] = []

    def start(self, episode: Simulation) -> None:
        self.recording = True
        self.states.append((episode.model, episode.snapshot()[1]))

    def capture(self, episode: Simulation) -> None:
        if self.recording and episode.ticks % round(1 / REAL_TIME_FPS / episode.step_s) == 0:
            self.states.append((episode.model, episode.snapshot()[1]))

    def save(self, path: Path, fps: float = REAL_TIME_FPS) -> int:
        """Write the video, replacing `path` only once it is complete, and count its frames."""
        from rich.console import Console
        from rich.progress import track

        states = list(self.states)
        frames = track(
            _frames(states, self._make_camera),
            "Rendering the video",
            len(states),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        try:
            # Not beside `path`, where a process that is killed while drawing would leave it.
            with tempfile.TemporaryDirectory() as folder:
                draft = Path(folder, f"video{path.suffix.lower()}")
                _encode(frames, draft, fps)
                with tempfile.TemporaryDirectory(dir=path.parent) as beside:
                    Path(shutil.move(draft, beside)).replace(path)
        except OSError as error:
            raise Refused(f"Cannot save the video as {path}: {error}") from error
        return len(states)


def _encode(frames: Iterable[NDArray[np.uint8]], path: Path, fps: float) -> None:
    """Not imageio's writer, which ignores how ffmpeg ends, and so would take a truncated video for a complete one."""
    from imageio_ffmpeg import get_ffmpeg_exe  # type: ignore[import-untyped]

    raw = f"-f rawvideo -pix_fmt rgb24 -s {_VIEW.width}x{_VIEW.height} -r {fps} -i -".split()
    command = [get_ffmpeg_exe(), "-v", "error", *raw, *_ENCODERS[path.suffix], path]
    with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        ffmpeg.stdin.writelines(frame.tobytes() for frame in frames)
    if ffmpeg.returncode:
        raise OSError(
            f"ffmpeg failed with status {ffmpeg.returncode}. Check that {path.parent.parent} has room."
        )


def _frames(states: list[State], make_camera: CameraMaker) -> Iterator[NDArray[np.uint8]]:
    camera_for = functools.lru_cache(2)(lambda model: make_camera(model, _VIEW))

    def draw(state: State) -> NDArray[np.uint8]:
        return camera_for(state[0]).picture(posed(*state))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _BATCH)) as pool:
        for first in range(0, len(states), _BATCH):
            yield from pool.map(draw, states[first : first + _BATCH])
