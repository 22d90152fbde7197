"""The table of jobs: live on a terminal, and printed once at the end."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from gap_context_gate.status import JobStatus
from gap_core.cli.output import print_table, printable

_COLUMNS = ("job", "state", "lacks", "processed", "failed", "dropped", "note")
_COLOURS = {"pending_context": "cyan", "active": "green", "warning": "yellow", "error": "red"}


@contextmanager
def status_table(statuses: Callable[[], list[JobStatus]]) -> Iterator[None]:
    try:
        with _live(statuses) if sys.stdout.isatty() else nullcontext():
            yield
    finally:
        print_table(_COLUMNS, map(_cells, statuses()))


def _cells(status: JobStatus) -> tuple[object, ...]:
    lacks = ", ".join(status.missing) + (f" for {status.waiting_s:.1f} s" if status.waiting_s else "")
    causes = ", ".join(f"{count} {cause}" for cause, count in status.drops.items())
    note = status.detail if status.state in ("warning", "error") else ""
    return status.job, status.state, lacks, status.processed, status.failed, causes or 0, note


def _live(statuses: Callable[[], list[JobStatus]]) -> AbstractContextManager[Any]:
    from rich.console import Group
    from rich.live import Live
    from rich.table import Table
    from rich.text import Text

    def draw() -> Group:
        table = Table(*_COLUMNS, box=None, pad_edge=False, header_style="bold")
        for column in table.columns:
            column.overflow = "fold"
        # What needs attention comes first, and rows that no screen could hold are not drawn.
        for status in sorted(statuses(), key=lambda each: not each.detail)[:100]:
            cells = [Text(printable(cell)) for cell in _cells(status)]
            cells[1].stylize(_COLOURS.get(status.state, "dim"))
            table.add_row(*cells)
        return Group(table, "")  # An echoed ^C would wrap a full line, and leave one behind.

    return Live(get_renderable=draw, transient=True, redirect_stderr=sys.stderr.isatty())
