"""The hooks of gap-trace."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.errors import BadInput
from gap_core.events import Sink, TraceSink
from gap_core.options import Option
from gap_core.replay import ReplayTransport

if TYPE_CHECKING:
    from gap_core.context import Run
    from gap_core.extensions import Setup


@hookimpl
def gap_trace_sinks() -> list[TraceSink]:
    options = (
        Option(
            "trace", "Write a trace of the run (the default).", True, "--trace/--no-trace", carries_over=False
        ),
        Option(
            "trace_dir",
            "Write the trace in this folder.",
            None,
            "--trace-dir",
            {"metavar": "FOLDER"},
            carries_over=False,
        ),
        Option(
            "trace_budget_gb",
            "Past this many gigabytes of pictures and arrays, the trace's oldest are thinned (2 by default).",
            2.0,
            "--trace-budget-gb",
            {"type": float, "metavar": "GB"},
        ),
        Option("trace_required", "Refuse a run whose trace cannot be started (the default).", True),
    )
    return [TraceSink("trace", _prepare, options)]


@hookimpl
def gap_replay_transports() -> list[ReplayTransport]:
    return [ReplayTransport(ReplayTransport.FOLDER, _no_writer, _tape)]


def _no_writer(path: Path) -> NoReturn:
    raise BadInput(f"Only a run writes a trace. Give {path} as its trace_dir.")


def _tape(folder: Path) -> object:
    from gap_trace.recording import whole_tape

    return whole_tape(folder)


@hookimpl
def gap_commands() -> list[Command]:
    return [
        Command("trace-diff", "Show where two traced runs first differ.", "gap_trace.diff.cli:diff_command"),
        Command("viz", "Show a trace or a graph in the browser.", "gap_trace.viz.cli:viz_command"),
    ]


def _prepare(setup: Setup) -> Callable[[Run], Sink] | None:
    if not setup.options["trace"]:
        return None
    from gap_trace.recorder.sink import prepare
    from gap_trace.recorder.untraced import unless_refused

    open_recorder = prepare(setup)
    return open_recorder if setup.options["trace_required"] else unless_refused(open_recorder)
