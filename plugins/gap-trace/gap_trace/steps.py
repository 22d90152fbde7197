"""Reading a trace's control steps."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gap_core.errors import BadInput, describe
from gap_trace.layout import CONTROL_STEPS, NODE_DATA, STEPS_SUFFIX, STEPS_VERSION
from gap_trace.reader import Trace
from gap_trace.reader.files import TraceFiles

__all__ = ["Steps", "control_steps"]

_LONGEST_HEADER = 2**16


@attrs.frozen(eq=False)
class Steps:
    """Control steps that follow one another. There are none if they were thinned to keep within the budget."""

    times: NDArray[np.float64]
    """When each ended, in epoch seconds, as the trace's events are timed."""
    visits: NDArray[np.int64]
    """The `id` of the visit that took each, or -1."""
    columns: dict[str, NDArray[np.float32]]
    """What the connector read after each, such as `joints`, with a row for each step."""
    joint_names: tuple[str, ...]
    duration_s: float
    simulated: bool

    def __len__(self) -> int:
        return len(self.times)


def control_steps(trace: Trace) -> Iterator[Steps]:
    """In order, a file at a time. Those of a child run are in its own trace."""
    files, folder = TraceFiles(trace.folder), f"{NODE_DATA}/{CONTROL_STEPS}"
    for name in files.names_in(folder):
        if name.endswith(STEPS_SUFFIX) and (file := files.find(f"{folder}/{name}")):
            try:
                steps = _read(file)
            except (OSError, ValueError, LookupError, TypeError, RecursionError) as fault:
                raise BadInput(f"{file} is damaged ({describe(fault):.200}).") from fault
            if steps is not None:
                yield steps


def _read(file: Path) -> Steps | None:
    with file.open("rb") as stream:
        line = stream.readline(_LONGEST_HEADER)
        if not line.endswith(b"\n") and len(line) < _LONGEST_HEADER:
            return None  # It is being begun, or a kill cut it short.
        header: dict[str, Any] = json.loads(line)
        if header["version"] > STEPS_VERSION:
            raise BadInput(f"{file} has version {header['version']}, which needs a newer gap-trace.")
        content = stream.read()
    columns = [(str(name), "<f4", (size,)) for name, size in header["columns"]]
    row = np.dtype([("time", "<f8"), ("visit", "<i8"), ("columns", columns)])
    rows = np.frombuffer(content, row, len(content) // row.itemsize)  # A kill may leave half a row.
    duration_s = float(header["duration_s"])
    if not (0 < duration_s < 1e6 and np.all((rows["time"] >= 0) & (rows["time"] < 1e12))):
        raise ValueError("a step has no time")
    return Steps(
        rows["time"],
        rows["visit"],
        {name: rows["columns"][name] for name, _, _ in columns},
        tuple(map(str, header["joint_names"])),
        duration_s,
        bool(header["simulated"]),
    )
