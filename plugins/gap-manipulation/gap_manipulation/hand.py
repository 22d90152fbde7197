"""The hand alone, free to take any pose, for trying thousands of them before the arm is asked."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from gap_core.context import NodeContext
from gap_core.types import OrientedBoundingBox, pose_to_matrix
from gap_manipulation.geometry import UP, Array, box_around, frames, moved, near
from gap_manipulation.things import Thing
from gap_motion import Allowance, ArmModel, Box, Chain, Checker, Cloud, Link

_COSTS = {-0.005: 6.0, -0.002: 2.0, 0.002: 0.6, 0.006: 0.2, 0.012: 0.0}
"""Of having so much room. The hand's spheres stand out, so a little less than none may do."""
_PALM_M = 0.1
_AT_HAND_M = 0.07


def _floating_chain() -> Chain:
    """It slides along x, y and z, and then turns about z, y and z."""
    to_x, to_y = frames((0, 0, 0), (0, 1, 0), (1, 0, 0)), frames((0, 0, 0), (0, 0, -1), (0, 1, 0))
    origins = np.array([to_x, to_x.T @ to_y, to_y.T, np.eye(4), to_y, to_y.T])
    return Chain(
        tuple("xyzabc"), origins, np.arange(6) < 3, np.full(6, -np.inf), np.full(6, np.inf), np.eye(4)
    )


def rows_of(poses: Array) -> Array:
    """The floating hand's joint positions at poses."""
    (xx, xy, xz), (yx, yy, yz), (_, _, zz) = np.moveaxis(poses[..., :3, :3], (-2, -1), (0, 1))
    yaw = np.arctan2(yz, xz)
    roll = np.arctan2(np.cos(yaw) * yx - np.sin(yaw) * xx, np.cos(yaw) * yy - np.sin(yaw) * xy)
    return np.concatenate([poses[..., :3, 3], np.stack([yaw, np.arccos(zz.clip(-1, 1)), roll], -1)], -1)


@attrs.frozen(eq=False)
class Hand:
    model: ArmModel
    widths_m: Array
    """Between the fingers, at even steps from closed to open."""
    pose: Array
    """Of the fingertips, now."""
    width_m: float
    max_force_n: float

    @classmethod
    def of(cls, ctx: NodeContext) -> Hand:
        shape: Mapping[str, Any] = ctx.tool("motion.get_hand")
        links = tuple(Link(each["name"], 6, each["spheres"], each["poses"]) for each in shape["links"])
        model = ArmModel(_floating_chain(), links, ())
        widths_m, pose = np.array(shape["widths_m"]), pose_to_matrix(shape["pose"])
        return cls(model, widths_m, pose, shape["width_m"], shape["max_force_n"])

    @property
    def widest_m(self) -> float:
        return float(self.widths_m[-1])

    @functools.cached_property
    def tip_m(self) -> float:
        """How far the fingers reach past the point between them."""
        return float((self.spheres(0) @ [0, 0, 1, 1]).max())

    def opening(self, width_m: float) -> float:
        return float(np.interp(width_m, self.widths_m, np.linspace(0, 1, len(self.widths_m))))

    def spheres(self, width_m: float) -> Array:
        return np.vstack(list(self.model.spheres(np.zeros(6), self.opening(width_m)).values()))

    def box(self, poses: Array, width_m: float) -> OrientedBoundingBox:
        """Round the fingers and the palm, at all of these poses."""
        spheres = self.spheres(width_m)
        spheres = spheres[spheres[:, 2] > -_PALM_M]
        ends = np.vstack(
            [spheres[:, :3] + sign * spheres[:, 3:] * axis for sign in (-1, 1) for axis in np.eye(3)]
        )
        return box_around(np.vstack([moved(pose, ends) for pose in poses]), poses[0])


@attrs.frozen(eq=False)
class Scene:
    """What the hand must keep clear of."""

    hand: Hand
    points: Array
    hidden: Array
    """Points in unseen space, which the arm's planner keeps out of."""
    table_z: float
    hand_is_full: bool

    @classmethod
    def of(cls, ctx: NodeContext) -> Scene:
        known = ctx.tool("motion.get_obstacles")
        seen, hidden, held = (known[each]["points"] for each in ("seen", "hidden", "held"))
        return cls(Hand.of(ctx), seen, hidden, known["table_z"], len(held) > 0)

    def check_hand_is_free_for(self, thing: Thing) -> None:
        """After a failed attempt it may still hold the thing itself."""
        if self.hand_is_full and not near(self.hand.pose[None, :3, 3], thing.whole.points, _AT_HAND_M).any():
            raise ValueError(
                f"The hand holds something, which it would drop to move {thing}. Place that first."
            )

    def plus(self, points: Array) -> Scene:
        return attrs.evolve(self, points=np.vstack([self.points, points]))

    def without(self, points: Array) -> Scene:
        return attrs.evolve(self, points=self.points[~near(self.points, points, 0.009)])

    def outside(self, points: Array, pose: Array) -> Scene:
        """Less what lies in the box round the points, as a drawer's contents do. The box has the axes of `pose`."""
        own, local = points @ pose[:3, :3], self.points @ pose[:3, :3]
        inside = ((local > own.min(axis=0)) & (local < own.max(axis=0))).all(axis=1)
        return attrs.evolve(self, points=self.points[~inside])

    def crowding(self, path: Array, width_m: float) -> float:
        """The cost of how little room the hand has along rows from `rows_of`. It is infinite for a collision."""
        worst = math.inf
        for margin_m, cost in _COSTS.items():
            if not self._checker(round(width_m * 250) / 250, margin_m).path_free(path):
                break
            worst = cost
        return worst

    @functools.cached_property
    def _checker(self) -> Callable[[float, float], Checker]:
        table = Box(frames((self.table_z - 0.5) * UP, (0, 1, 0), UP), (20, 20, 1), "table")
        obstacles, model = (table, Cloud(self.points, cell_m=0.005)), self.hand.model

        @functools.cache
        def checker(width_m: float, margin_m: float) -> Checker:
            # Fingers work right down on the table, whose height is known well.
            on_table = [Allowance(None, ["table"], max(margin_m, 0)), Allowance(model.fingers, ["table"], 0)]
            opening = self.hand.opening(width_m)
            return Checker(
                model, obstacles, opening=opening, margin_m=margin_m, allowances=on_table, step_m=0.01
            )

        return checker
