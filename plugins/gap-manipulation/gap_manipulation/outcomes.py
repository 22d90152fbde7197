"""Whether a skill did what it meant to, by the cameras and the gripper."""

from __future__ import annotations

import numpy as np

from gap_core.context import NodeContext
from gap_core.errors import PerceptionFailed, ValidationFailed
from gap_manipulation.carrying import Held
from gap_manipulation.finding import find
from gap_manipulation.geometry import Array, moved
from gap_manipulation.placements import Destination
from gap_manipulation.sight import agreement

_MOST_SEEN_THROUGH = 0.15
_ASTRAY_M = 0.02


def check_placed(ctx: NodeContext, held: Held, rest: Array, destination: Destination) -> None:
    cameras = ctx.tool("robot.get_observation")["cameras"]
    if agreement(moved(rest, held["shape"]), cameras)[1] < _MOST_SEEN_THROUGH:
        return
    try:
        position = find(ctx, held["same"], look_around=False)[0].position if held["same"] else None
    except PerceptionFailed:
        position = None
    if position is None:
        if destination.relation == "in":
            return  # The gripper held it until it was inside, where it has tipped over or is hidden.
        raise ValidationFailed(f"The cameras do not see the {held['item']} {destination}.")
    if destination.relation == "in" and not destination.target.encloses(position):
        raise ValidationFailed(f"The {held['item']} is not {destination}.")
    off_m = float(np.linalg.norm((position - rest[:3, 3])[:2]))
    if off_m > _ASTRAY_M + (destination.region()[1] if destination.relation == "in" else 0):
        raise ValidationFailed(f"The {held['item']} is {off_m * 100:.0f} cm from its place {destination}.")
