"""Fail the run if the gripper closed on nothing."""

from gap import NodeContext
from gap.errors import GraspFailed

EMPTY_BELOW = 0.15


def run(ctx: NodeContext, opening: float) -> None:
    if opening < EMPTY_BELOW:
        raise GraspFailed("The gripper came up empty.")
