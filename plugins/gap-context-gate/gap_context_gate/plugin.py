"""The hooks of this distribution."""

from gap_core import hookimpl
from gap_core.commands import Command


@hookimpl
def gap_commands() -> list[Command]:
    return [Command("jobs", "Run workflows as jobs on streams.", "gap_context_gate.cli:jobs_command")]
