"""A subgraph that is to be tried again takes no exit on an error."""

from __future__ import annotations

from collections.abc import Callable

from gap_core.context import Frame
from gap_core.errors import NodeExecutionError


def retry_on(attempt: Frame, covers: Callable[[NodeExecutionError], bool]) -> None:
    """Say that another attempt follows this one, after the failures that `covers` accepts."""
    attempt.state[retry_on] = covers


def is_retried(visit: Frame, failure: NodeExecutionError) -> bool:
    frame = visit.parent
    while frame and frame is not visit.scope:
        if covers := frame.state.get(retry_on):
            return bool(covers(failure))
        frame = frame.parent
    return False
