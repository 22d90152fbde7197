"""The hooks of gap-export."""

from gap_core import hookimpl
from gap_core.commands import Command


@hookimpl
def gap_commands() -> list[Command]:
    summary = "Write a trace as an MCAP file, for Foxglove and Rerun."
    return [Command("export", summary, "gap_export.cli:export_command")]
