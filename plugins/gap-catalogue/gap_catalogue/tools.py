"""The `catalogue.*` tools."""

from pathlib import Path
from typing import TypedDict

from gap_catalogue.instances import LEAST_SCORE, Instance
from gap_core.context import NodeContext
from gap_core.errors import BadInput, ToolError
from gap_core.tools import tool
from gap_core.types import CameraFrame, Se3Pose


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
    was_at: list[Se3Pose] | None = None,
) -> Found:
    """Find each instance of a taught item in camera frames, with its pose, shape and parts.

    `tipped` also finds those that lean or lie, and takes longer.
    `was_at` has poses that it was found at before. If it is still at each, no others are sought.
    """
    from gap_catalogue.catalogue import Catalogue  # It loads numba, which a replay or a listing does without.

    setup = ctx.run.setup
    home = setup.workflow.folder or Path.cwd()
    folder = (
        home / catalogue if catalogue else Path(setup.options["catalogue"] or home / "catalogue").expanduser()
    )
    try:
        taught = Catalogue.cached(folder.absolute())
        return {"instances": taught.find(item, frames, min_score, tipped=tipped, was_at=was_at or ())}
    except BadInput as fault:
        raise ToolError("catalogue.find", str(fault)) from fault
