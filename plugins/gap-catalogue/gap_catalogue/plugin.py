"""The hooks of gap-catalogue."""

import os

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.options import Option
from gap_core.tools import ToolPack


@hookimpl
def gap_tools() -> list[ToolPack]:
    return [ToolPack("catalogue", "gap_catalogue.tools")]


@hookimpl
def gap_commands() -> list[Command]:
    return [
        Command("teach", "Teach an item or a part from camera views.", "gap_catalogue.cli:teach_command"),
        Command("catalogue", "See and try what has been taught.", "gap_catalogue.cli:catalogue_command"),
    ]


@hookimpl
def gap_extensions() -> list[Extension]:
    option = Option(
        "catalogue",
        "Find items in this catalogue, not the workflow's own.",
        flag="--catalogue",
        click={"metavar": "FOLDER"},
    )
    return [Extension("catalogue", _attach, (option,))]


def _attach(setup: Setup) -> None:
    """A mistyped folder is refused now, not at the first search, by when the arm may have moved."""
    folder = setup.options["catalogue"]
    if folder and not os.path.isdir(os.path.expanduser(str(folder))):  # noqa: PTH111, PTH112 - Path's can raise
        raise BadInput(f"There is no catalogue in {folder}. Give --catalogue a folder that `gap teach` made.")
