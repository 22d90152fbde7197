"""The `catalogue.*` tools."""

from pathlib import Path
from typing import TypedDict

from gap_catalogue.catalogue import Catalogue
from gap_catalogue.instances import Instance
from gap_catalogue.search import LEAST_SCORE
from gap_core.context import NodeContext
from gap_core.errors import BadInput, ToolError
from gap_core.tools import tool
from gap_core.types import CameraFrame


class Found(TypedDict):
    instances: list[Instance]


@tool(name="catalogue.find", tags=("perception",))
def find(
    ctx: NodeContext,
    item: str,
    frames: list[CameraFrame] | CameraFrame,
    min_score: float = LEAST_SCORE,
    catalogue: str | None = None,
    tipped: bool = False,
) -> Found:
    """Find each instance of a taught item in camera frames, with its pose, shape and parts.

    `tipped` also finds those that lean or lie, and takes longer.
    """
    setup = ctx.run.setup
    home = setup.workflow.folder or Path.cwd()
    folder = home / catalogue if catalogue else Path(setup.options["catalogue"] or home / "catalogue")
    try:
        return {"instances": Catalogue.cached(folder.absolute()).find(item, frames, min_score, tipped=tipped)}
    except BadInput as fault:
        raise ToolError("catalogue.find", str(fault)) from fault
