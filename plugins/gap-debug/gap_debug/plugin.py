"""The hooks of gap-debug."""

from __future__ import annotations

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.extensions import Extension
from gap_debug.hold_options import HOLDS


@hookimpl
def gap_extensions() -> list[Extension]:
    return [HOLDS]


@hookimpl
def gap_commands() -> list[Command]:
    return []
