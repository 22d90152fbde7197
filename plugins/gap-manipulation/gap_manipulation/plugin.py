"""The hooks of this distribution."""

from pathlib import Path

from gap_core import hookimpl
from gap_core.commands import Example
from gap_core.model import WorkflowPack
from gap_core.tools import ToolPack

_HERE = Path(__file__).parent


@hookimpl
def gap_tools() -> list[ToolPack]:
    return [ToolPack("manipulation", "gap_manipulation.tools")]


@hookimpl
def gap_workflows() -> list[WorkflowPack]:
    return [WorkflowPack("manipulation", _HERE / "workflows")]


@hookimpl
def gap_examples() -> list[Example]:
    return [
        Example(name, summary, _HERE / "examples" / name, ("--sim", name))
        for name, summary in (
            ("stack", "Stack three taught cubes, with the skills."),
            ("stow", "Open a drawer, put a cube in it and close it, with the skills."),
        )
    ]
