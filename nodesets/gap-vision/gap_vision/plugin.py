"""The hooks of this distribution."""

from gap_core import hookimpl
from gap_core.tools import ToolPack


@hookimpl
def gap_tools() -> list[ToolPack]:
    return [ToolPack("vision", "gap_vision.tools")]
