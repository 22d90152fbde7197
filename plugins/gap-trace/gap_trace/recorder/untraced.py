"""Running untraced when a trace cannot be started, as long-lived jobs must once the disk is full."""

from __future__ import annotations

import logging
from collections.abc import Callable

import attrs

from gap_core.context import ExecutionResult, Run
from gap_core.errors import BadInput
from gap_core.events import Event, Sink

logger = logging.getLogger("gap")


def unless_refused(open_sink: Callable[[Run], Sink]) -> Callable[[Run], Sink]:
    warned = False

    def open_or_skip(run: Run) -> Sink:
        nonlocal warned
        try:
            return open_sink(run)
        except BadInput as refusal:
            if not warned:
                logger.warning("Runs go on untraced while this lasts: %s", refusal)
            warned = True
            return Untraced()

    return open_or_skip


class TraceIncomplete(Exception):
    """Something could not be written. The run's `trace_error` says what."""


@attrs.frozen
class Untraced:
    why: str | None = None
    """For the run's `trace_error`."""

    def handle(self, event: Event) -> None:
        pass

    def close(self, result: ExecutionResult) -> None:
        if self.why:
            raise TraceIncomplete(self.why)
