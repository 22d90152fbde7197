"""The hooks of gap-eval."""

from gap_core import hookimpl
from gap_core.commands import Command


@hookimpl
def gap_commands() -> list[Command]:
    return [Command("eval", "Run a workflow on many seeds or cassettes.", "gap_eval.cli:eval_command")]
