"""What a manager tells of its jobs."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import attrs


class JobState(str, enum.Enum):
    scheduled = "scheduled"
    pending_context = "pending_context"
    active = "active"
    warning = "warning"
    error = "error"
    finished = "finished"

    def __str__(self) -> str:
        return self.value


@attrs.frozen
class StateChange:
    job: str
    state: JobState
    missing: tuple[str, ...]
    detail: str


@attrs.frozen
class JobResult:
    job: str
    time: float
    outputs: Any
    error: BaseException | None = None

    @property
    def success(self) -> bool:
        return self.error is None


Listener = Callable[[StateChange | JobResult], object]


@attrs.frozen
class JobStatus:
    job: str
    source: str
    state: JobState
    missing: tuple[str, ...]
    """The gating streams and the transforms that it lacks, or lacked when it finished."""
    waiting_s: float
    """How long it has lacked them: by the wall clock on a live source, and otherwise in data time."""
    processed: int
    """The messages that gave a result, the failed ones included."""
    failed: int
    drops: dict[str, int]
    """Dropped messages by cause: `gated`, `stale`, `unreadable`, `behind`, `stopped` and `broken`."""
    detail: str
    """Why it is waiting, or in `warning` or `error`."""
    missing_transforms: tuple[str, ...] = ()
    """Those of `missing` that are transforms, each as `FRAME in FRAME`."""

    @property
    def dropped(self) -> int:
        return sum(self.drops.values())
