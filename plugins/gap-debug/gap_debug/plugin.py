"""The hooks of gap-debug."""

from __future__ import annotations

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.extensions import Extension


@hookimpl
def gap_extensions() -> list[Extension]:
    return []


@hookimpl
def gap_commands() -> list[Command]:
    return []
