"""Live progress on standard error: a line for each top-level visit, and on a terminal what is running now."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from gap_core.cli.output import printable
from gap_core.context import ExecutionResult, NodeContext, Run
from gap_core.errors import TaskCancelled
from gap_core.events import CallStarted, Event, NodeFinished, NodeStarted, Sink, TerminalTaken

if TYPE_CHECKING:
    from rich.console import RenderableType


def open_progress(run: Run) -> Sink:
    return _Live() if sys.stderr.isatty() else _Lines()


class _Lines:
    def __init__(self) -> None:
        self.running: dict[NodeContext, float] = {}

    def handle(self, event: Event) -> None:
        if isinstance(event, NodeStarted):
            self.running[event.ctx] = time.perf_counter()
        elif isinstance(event, NodeFinished):
            ctx = event.ctx
            elapsed_s = time.perf_counter() - self.running.pop(ctx)
            if ctx.copy is None and ctx.node.path[:-1] == ("nodes",):
                # The file is named, so that the line goes above a live display that has taken stderr over.
                with suppress(OSError):
                    click.echo(_line(event, elapsed_s), file=sys.stderr)

    def close(self, result: ExecutionResult) -> None:
        pass


def _line(event: NodeFinished, elapsed_s: float) -> str:
    ctx, output = event.ctx, event.output
    mark, colour = ("ok", "green") if event.error is None else ("failed", "red")
    if isinstance(event.error, TaskCancelled | KeyboardInterrupt):
        mark, colour = "stopped", "yellow"
    chosen = output.get("_exit") or output.get("route") if isinstance(output, dict) else None
    if ctx.node.fields.get("status") == "failure":
        mark, colour = "failed", "red"
    text = ctx.node_id + (f" -> {chosen}" if isinstance(chosen, str) else "")
    timing = click.style(f"{elapsed_s:7.2f} s", dim=True)
    return f"{click.style(f'{mark:<7}', fg=colour)}{timing}  {printable(ctx.run.secrets.scrub(text))}"


class _Live(_Lines):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        super().__init__()
        self._calling: dict[str, str] = {}
        self._spinner = Spinner("dots", style="cyan")
        console = Console(file=sys.stderr)
        self._live = Live(
            console=console, get_renderable=self._draw, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        self._live.start()

    def handle(self, event: Event) -> None:
        if isinstance(event, CallStarted):
            self._calling[event.ctx.address] = event.tool
        elif isinstance(event, NodeFinished):
            self._calling.pop(event.ctx.address, None)
        elif isinstance(event, TerminalTaken):
            (self._live.stop if event.taken else self._live.start)()
        super().handle(event)

    def _draw(self) -> RenderableType:
        from rich.text import Text

        running = list(self.running.copy())
        innermost = [
            ctx
            for ctx in running[-8:]
            if not any(o.address.startswith(ctx.address + "/") for o in running[-8:])
        ]
        names = [f"{ctx.node_id} {self._calling.get(ctx.address, '')}".strip() for ctx in innermost]
        self._spinner.update(text=Text(printable(", ".join(names)), no_wrap=True, overflow="ellipsis"))
        return self._spinner

    def close(self, result: ExecutionResult) -> None:
        with suppress(OSError):
            self._live.stop()
