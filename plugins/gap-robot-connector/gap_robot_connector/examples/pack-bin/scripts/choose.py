"""Choose the next object, or find that the table is clear, or give up."""

from typing import Literal, TypedDict

from gap import NodeContext
from gap.types import OrientedBoundingBox


class Choice(TypedDict):
    outcome: Literal["found", "clear", "gave_up"]
    target: OrientedBoundingBox | None
    progress: dict[str, int]


def run(
    ctx: NodeContext, objects: list[OrientedBoundingBox], progress: dict[str, int], max_tries: int
) -> Choice:
    # The tries start again only when fewer objects are left than ever before, so the loop must end.
    if not progress or len(objects) < progress["fewest_left"]:
        progress = {"fewest_left": len(objects), "tries": 0}
    tries = progress["tries"]
    if not objects or tries >= max_tries:
        return {"outcome": "gave_up" if objects else "clear", "target": None, "progress": progress}
    # The tallest first, so that the hand passes over the rest; another one after each failure.
    by_height = sorted(objects, key=lambda box: -box["center"]["z"] - box["extent"]["z"])
    return {
        "outcome": "found",
        "target": by_height[tries % len(objects)],
        "progress": {**progress, "tries": tries + 1},
    }
