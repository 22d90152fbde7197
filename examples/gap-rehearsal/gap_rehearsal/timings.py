"""A trace sink that writes how long each visit took."""

import csv
import time
from collections.abc import Callable
from pathlib import Path

from gap_core.context import ExecutionResult, NodeContext, Run
from gap_core.errors import BadInput
from gap_core.events import Event, NodeFinished, NodeStarted, Sink, TraceSink
from gap_core.extensions import Setup
from gap_core.options import Option


class Timings:
    def __init__(self, file: Path) -> None:
        try:
            self._file = file.open("w", newline="", encoding="utf-8")
        except OSError as fault:
            raise BadInput(f"Cannot write {file}: {fault.strerror}.") from fault
        self._started: dict[NodeContext, float] = {}
        self._rows: list[tuple[str, bool, float]] = []

    def handle(self, event: Event) -> None:
        if isinstance(event, NodeStarted):
            self._started[event.ctx] = time.perf_counter()
        elif isinstance(event, NodeFinished):
            elapsed_s = time.perf_counter() - self._started.pop(event.ctx)
            self._rows.append((event.ctx.node_id, event.error is None, elapsed_s))

    def close(self, result: ExecutionResult) -> None:
        with self._file:
            csv.writer(self._file).writerows([("node", "ok", "seconds"), *self._rows])


def _prepare(setup: Setup) -> Callable[[Run], Sink] | None:
    file = setup.options["timings"]
    return (lambda run: Timings(Path(file))) if file else None


SINK = TraceSink(
    "timings", _prepare, (Option("timings", "Write each visit's time to this CSV file.", flag="--timings"),)
)
