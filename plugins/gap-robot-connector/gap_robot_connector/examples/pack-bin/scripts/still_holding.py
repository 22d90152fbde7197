"""A monitor: it halts the arm as soon as the fingers close on nothing."""

from gap import NodeContext
from gap.errors import GraspFailed

from .feel import EMPTY_BELOW


def run(ctx: NodeContext) -> None:
    if ctx.tool("robot.get_gripper")["position"] < EMPTY_BELOW:
        raise GraspFailed("The object fell from the gripper.")
