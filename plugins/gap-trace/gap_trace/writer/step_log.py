"""Keeping each control step. The motion's thread packs a row, and the writer appends the rows in blocks."""

from __future__ import annotations

import itertools
import os
import struct
import threading
import time
from collections import deque
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from gap_core.events import ControlStep
from gap_trace.layout import CONTROL_STEPS, NODE_DATA, STEPS_SUFFIX, STEPS_VERSION, encode
from gap_trace.writer.budget import Budget
from gap_trace.writer.disk import Disk

if TYPE_CHECKING:
    from gap_trace.writer.visit_state import Visit


_SHARE = 1 / 10
"""Of the budget. At the default, that is some seven hours of motion."""
_FILES_IN_SHARE = 16


@attrs.frozen
class _Header:
    """What the rows of one file have in common."""

    columns: tuple[tuple[str, int], ...]
    joint_names: tuple[str, ...]
    duration_s: float
    simulated: bool

    def line(self) -> bytes:
        return encode({"version": STEPS_VERSION, **attrs.asdict(self)}) + b"\n"


@attrs.define
class _File:
    path: Path
    header: _Header
    rows_bytes: int = 0


class _Quota:
    """The share of a budget that the steps of a run and its child runs have. Past it, the oldest go."""

    def __init__(self, budget: Budget) -> None:
        self.file_bytes = budget.size * _SHARE / _FILES_IN_SHARE
        self._budget = budget
        self._complete: deque[_File] = deque()
        self._lock = threading.Lock()

    def add_complete(self, file: _File) -> None:
        self._complete.append(file)

    def take(self, size: int) -> None:
        used = self._budget.used
        with self._lock:
            used[self] = used.get(self, 0) + size
            while used[self] > self._budget.size * _SHARE and self._complete:
                file = self._complete.popleft()
                used[self] -= file.rows_bytes
                if file.path.exists():  # A script may have removed its child's trace.
                    os.truncate(file.path, len(file.header.line()))  # The header tells a reader of the loss.


class StepLog:
    """Any thread may `add`. The rest is for the writer's."""

    def __init__(self, trace: Path, disk: Disk, budget: Budget, parent: StepLog | None) -> None:
        self._folder, self._disk = trace / NODE_DATA / CONTROL_STEPS, disk
        self._quota: _Quota = parent._quota if parent else _Quota(budget)
        self.unwritten: deque[tuple[_Header, bytes]] = deque()
        self._file: _File | None = None
        self._numbers = itertools.count()

    def add(self, step: ControlStep, visit: Visit | None) -> None:
        ended_at = time.time()
        try:
            reading = dict(step.read())
        except Exception:
            return  # The arm has a fault, which its motion reports. The rest of the trace must go on.
        joint_names = tuple(reading.pop("joint_names", ()))
        columns: list[tuple[str, int]] = []
        numbers: list[float] = []
        for name, value in reading.items():
            value = value.tolist() if hasattr(value, "tolist") else value
            items = value if isinstance(value, list | tuple) else [value]
            if items and isinstance(items[0], int | float):
                columns.append((name, len(items)))
                numbers += items
        row = struct.pack(f"<dq{len(numbers)}f", ended_at, visit.keys["visit"] if visit else -1, *numbers)
        self.unwritten.append((_Header(tuple(columns), joint_names, step.duration_s, step.simulated), row))

    def write(self) -> None:
        taken = [self.unwritten.popleft() for _ in range(len(self.unwritten))]
        for header, group in itertools.groupby(taken, itemgetter(0)):
            rows = [row for _, row in group]
            most = max(int(self._quota.file_bytes / len(rows[0])), 1)
            for first in range(0, len(rows), most):
                self._append(header, b"".join(rows[first : first + most]))

    def close(self) -> None:
        """End the file that is being appended to."""
        if self._file:
            self._quota.add_complete(self._file)
        self._file = None

    def _append(self, header: _Header, rows: bytes) -> None:
        file, start = self._file, b""
        if file is None or file.header != header or file.rows_bytes >= self._quota.file_bytes:
            self.close()
            self._disk.make_folder(str(self._folder))
            file = self._file = _File(self._folder / f"{next(self._numbers):06d}{STEPS_SUFFIX}", header)
            start = header.line()
        try:
            self._disk.take(len(start) + len(rows), str(file.path))
            with file.path.open("ab") as stream:
                stream.write(start + rows)
        except OSError:
            self.close()  # It may end in half a row, after which no other could be read.
            raise
        file.rows_bytes += len(rows)
        self._quota.take(len(rows))
