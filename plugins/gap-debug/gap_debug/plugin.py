"""The hooks of gap-debug."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.hookspecs import hookspec
from gap_core.options import Option
from gap_debug.breakpoints.options import BREAKPOINTS


@hookimpl
def gap_extensions() -> list[Extension]:
    resuming = (
        Option("resume", "Replay this trace up to where it failed, and go on live.", carries_over=False),
        Option("resume_from", "The address of the visit to go live at instead.", carries_over=False),
    )
    # It gives the other extensions their options, so it comes first.
    return [Extension("resume", _attach_resume, resuming, order=-10), BREAKPOINTS]


def _attach_resume(setup: Setup) -> None:
    if setup.options["resume"] is None:
        if setup.options["resume_from"] is not None:
            raise BadInput("resume_from names a visit in a trace. Give that trace as resume.")
    elif setup.entry != "validate":
        from gap_debug.resuming import attach

        attach(setup)


@hookimpl
def gap_commands() -> list[Command]:
    return [
        Command("explain", "Say what ended a run.", "gap_debug.explain_cli:explain_command", "To see why"),
        Command("resume", "Go on with a run from where it failed.", "gap_debug.resume_cli:resume_command"),
    ]


@hookspec
@hookimpl
def gap_visit_commands() -> list[Callable[..., list[tuple[str, str | None]]]]:
    """Give the function that `gap viz` calls with a trace, a visit and the plugins, for the ways on from there.

    Each is a sentence and its command. One with no command says why there is none.
    """
    return [_steps_from]


def _steps_from(*arguments: Any) -> list[tuple[str, str | None]]:
    from gap_debug.explanation import steps_from

    return steps_from(*arguments)
