"""The way round: straight out from whatever the hand is beside, a planned path, and straight in to the goal."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from gap_motion import Allowance, Box, Checker, Link, NoPath
from gap_robot_connector.arm import Arm, Array, Refused
from gap_robot_connector.avoidance.clearance import Clearance, Margin
from gap_robot_connector.planners import Planner

_SWING_RAD = 1.0
"""How far a joint may stray from between its start and its goal, beyond the largest turn that the move needs."""
_RETREAT_STEP_M, _RETREAT_STEPS = 0.015, 12
_MOST_GOALS = 6
_TIP, _OUTSIDE = "the point between the fingertips", "outside the workspace"
_WALL_M = 2.0


@attrs.frozen
class Detours:
    arm: Arm
    planner: Planner
    timeout_s: float
    """For both searches of a motion together: with full margin, and with less."""
    poll: Callable[[], object]
    """Raises if the motion is cancelled."""

    def find(self, clearance: Clearance, margin: Margin, goals: Sequence[Array]) -> Array | None:
        """Rows of joint positions from the start to one of the goals, or None."""
        with_margin = clearance.checker(margin)
        leaving = self._retreat(clearance.start, clearance.leaving(margin), with_margin)
        arrivals = [
            self._retreat(goal, clearance.arriving(goal, margin), with_margin) for goal in goals[:_MOST_GOALS]
        ]
        ways_in = [each for each in arrivals if each is not None]
        if margin is Margin.FULL and (leaving is None or not ways_in):
            return None
        # With no straight way out or in, the search itself must begin or end in the tight place.
        leaving = clearance.start[None] if leaving is None else leaving
        ways_in = ways_in or [goal[None] for goal in goals[:_MOST_GOALS]]
        start, ends = leaving[-1], np.array([each[-1] for each in ways_in])
        checker = self._checker(clearance, margin, start, ends)
        try:
            path = self.planner.plan(
                checker, start, ends, seed=0, timeout_s=self.timeout_s / 2, poll=self.poll
            )
        except NoPath:
            return None
        path = self._verified(path, checker, start, ends)
        way_in = ways_in[int(np.abs(ends - path[-1]).max(axis=1).argmin())]
        return np.vstack([leaving, path[1:-1], way_in[::-1]])

    def _retreat(self, joints: Array, on_the_way: Checker, with_margin: Checker) -> Array | None:
        """Rows that take the hand in a straight line from `joints` to where the arm has its margin."""
        is_clear = with_margin.path_free
        if is_clear(joints[None]):
            return joints[None]
        kinematics = self.arm.kinematics
        pose = kinematics.fingertip(joints)
        (x, y, z), up = pose[:3, :3].T, np.array([0, 0, 1.0])
        low, high = np.array(self.arm.limits.workspace).T
        for direction in (-z, up, (up - z) / 2, x, -x, y, -y, -up):
            rows, target = joints[None], pose.copy()
            for _ in range(_RETREAT_STEPS):
                target[:3, 3] += _RETREAT_STEP_M * direction
                inside = (target[:3, 3] >= np.minimum(low, pose[:3, 3])) & (
                    target[:3, 3] <= np.maximum(high, pose[:3, 3])
                )
                step = kinematics.line(target, rows[-1]) if inside.all() else None
                if step is None or not on_the_way.path_free(np.vstack([rows[-1], step])):
                    break
                rows = np.vstack([rows, step])
                if is_clear(rows[-1:]):
                    return rows
            self.poll()
        return None

    def _checker(self, clearance: Clearance, margin: Margin, start: Array, goals: Array) -> Checker:
        """One that also keeps the joints from a long swing, and the fingertips inside the workspace."""
        ends, model = np.vstack([start, goals]), clearance.model
        swing_rad = _SWING_RAD + np.abs(goals - start).max(axis=1).min()
        lower, upper = np.array(self.arm.limits.joint_ranges).T
        chain = attrs.evolve(
            model.chain,
            lower=np.minimum(np.maximum(ends.min(axis=0) - swing_rad, lower), ends.min(axis=0)),
            upper=np.maximum(np.minimum(ends.max(axis=0) + swing_rad, upper), ends.max(axis=0)),
        )
        tip = Link(_TIP, len(chain.names), [[*chain.tip[:3, 3], 0]])
        checker = clearance.new_checker(
            margin,
            attrs.evolve(model, chain=chain, links=(*model.links, tip)),
            self._walls(chain.fingertips(ends)[:, :3, 3]),
            [
                Allowance(None, [_OUTSIDE]),
                Allowance([_TIP], None, -math.inf),
                Allowance([_TIP], [_OUTSIDE], 0.002),
            ],
        )
        for end in ends:
            if not checker.path_free(end[None]):
                checker = checker.relaxed_at(end)
        return checker

    def _walls(self, ends: Array) -> list[Box]:
        """A box beyond each face of the workspace, unless the arm is beyond that face already."""
        walls = []
        for axis, bounds in enumerate(self.arm.limits.workspace):
            for side, bound in zip((-1, 1), bounds, strict=True):
                if (side * (ends[:, axis] - bound)).max() < 0.001 and abs(ends[0, axis] - bound) < _WALL_M:
                    centre, size = ends[0].copy(), np.full(3, 4 * _WALL_M)
                    centre[axis], size[axis] = bound + side * _WALL_M / 2, _WALL_M
                    walls.append(Box(centre, size, _OUTSIDE))
        return walls

    def _verified(self, given: object, checker: Checker, start: Array, goals: Array) -> Array:
        """No planner's path is taken on trust."""
        name = f"The planner {self.planner.name!r}"
        try:
            path = np.array(given, float).reshape(-1, len(start))
        except (TypeError, ValueError) as error:
            raise Refused(f"{name} gave no rows of {len(start)} joint positions.") from error
        if len(path) < 2 or not np.isfinite(path).all():
            raise Refused(f"{name} gave fewer than two rows, or a number that is not finite.")
        if max(np.abs(path[0] - start).max(), np.abs(goals - path[-1]).max(axis=1).min()) > 1e-6:
            raise Refused(f"{name} gave a path that does not run from the start to a goal.")
        if hit := checker.hit(path):
            raise Refused(f"{name} gave a path on which {hit}.")
        return path
