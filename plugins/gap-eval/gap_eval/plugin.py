"""The hooks of gap-eval."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.hookspecs import hookspec

if TYPE_CHECKING:
    from gap_eval.saved import SavedEvaluation


@hookimpl
def gap_commands() -> list[Command]:
    return [Command("eval", "Run a workflow on many seeds or cassettes.", "gap_eval.cli:eval_command")]


@hookspec
@hookimpl
def gap_evaluation_finders() -> list[Callable[[Path], SavedEvaluation | None]]:
    """Give the function that `gap viz` calls with each folder, for the evaluation that is saved in it."""
    return [_saved_in]


def _saved_in(folder: Path) -> SavedEvaluation | None:
    from gap_eval.files import is_evaluation

    if not is_evaluation(folder):
        return None
    from gap_eval.saved import SavedEvaluation

    return SavedEvaluation(folder)
