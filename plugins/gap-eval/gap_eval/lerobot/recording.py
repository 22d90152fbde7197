"""One successful episode's frames, as its process encodes them."""

from __future__ import annotations

import importlib.util
import io
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs

from gap_core.errors import BadInput, describe
from gap_eval.messages import encode

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Frames = Iterable[dict[str, Any]]

# A key frame in every two, as in LeRobot's own videos: training reads frames in random order.
_ENCODER_OPTIONS = {"g": "2", "crf": "18", "preset": "veryfast", "threads": "1"}


@attrs.frozen
class Video:
    height: int
    width: int
    pixel_format: str
    histogram: list[list[int]]
    """How many pixels had each level of red, green and blue."""
    mp4: bytes


@attrs.frozen
class Recording:
    names: list[str]
    states: list[list[float]]
    actions: list[list[float]]
    videos: dict[str, Video]


def require(*libraries: str) -> None:
    if missing := [name for name in libraries if importlib.util.find_spec(name) is None]:
        raise BadInput(
            f"--lerobot needs {' and '.join(missing)}. Install gap-eval's extra `lerobot`: pip install av pyarrow"
        )


class CannotRecord(Exception):
    """It ends the evaluation, and is no failure of the episode."""


class Recorder:
    """With no `fps` it does nothing."""

    def __init__(self, fps: int | None, on_frame: Callable[[], object]) -> None:
        self._fps, self._on_frame = fps, on_frame
        self._frames: Frames = ()
        self.packed: bytes | None = None
        self.spent_s = 0.0

    def start(self, connector: Any) -> None:
        if self._fps is None:
            return
        require("av")
        if not hasattr(connector, "demonstration"):
            raise BadInput("This simulator gives no frames for --lerobot: it has no method `demonstration`.")
        self._frames = connector.demonstration(self._fps)

    def finish(self) -> None:
        """Draw and encode the frames. The run has ended, so nothing here can change how."""
        if self._fps is None:
            return
        began_at = time.perf_counter()
        self._on_frame()
        try:
            recording = _record(self._frames, self._fps, self._on_frame)
        except Exception as fault:
            raise CannotRecord(f"Cannot draw the frames for --lerobot: {describe(fault)}") from fault
        self.packed = encode(recording) if recording.states else b""
        self.spent_s = time.perf_counter() - began_at


def _record(frames: Frames, fps: int, on_frame: Callable[[], object]) -> Recording:
    names, states, actions = [], [], []
    encoders: dict[str, _Encoder] = {}
    for frame in frames:
        names = list(frame["names"])
        states.append([float(each) for each in frame["state"]])
        actions.append([float(each) for each in frame["action"]])
        for camera, rgb in frame["images"].items():
            if camera not in encoders:
                encoders[camera] = _Encoder(rgb.shape[0], rgb.shape[1], fps)
            encoders[camera].add(rgb)
        on_frame()
    return Recording(names, states, actions, {camera: each.finish() for camera, each in encoders.items()})


class _Encoder:
    def __init__(self, height: int, width: int, fps: int) -> None:
        import av
        import numpy as np

        self._mp4 = io.BytesIO()
        self._container = av.open(self._mp4, "w", format="mp4")
        self._stream = self._container.add_stream("h264", fps, dict(_ENCODER_OPTIONS))
        self._stream.height, self._stream.width = height, width
        # The usual format halves the colours' resolution, so it needs even sides.
        self._stream.pix_fmt = self._pixel_format = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        self._histogram = np.zeros((3, 256), np.int64)

    def add(self, rgb: NDArray[np.uint8]) -> None:
        import av
        import numpy as np

        self._histogram += [np.bincount(channel, minlength=256) for channel in rgb.reshape(-1, 3).T]
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))

    def finish(self) -> Video:
        height, width = self._stream.height, self._stream.width
        self._container.mux(self._stream.encode())
        self._container.close()
        return Video(height, width, self._pixel_format, self._histogram.tolist(), self._mp4.getvalue())
