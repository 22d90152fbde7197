"""The hooks of gap-catalogue."""

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.extensions import Extension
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
    return [Extension("catalogue", lambda setup: None, (option,))]
