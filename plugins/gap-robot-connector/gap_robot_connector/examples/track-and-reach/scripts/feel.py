"""Tell from the gripper's opening whether it holds anything."""

from gap import NodeContext

EMPTY_BELOW = 0.15


def run(ctx: NodeContext, opening: float) -> dict[str, str]:
    return {"route": "empty" if opening < EMPTY_BELOW else "holding"}
