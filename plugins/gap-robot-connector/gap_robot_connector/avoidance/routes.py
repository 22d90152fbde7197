"""Choosing a way to a goal: straight where that is clear, and round where it is not."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

import attrs
import numpy as np

from gap_motion import HELD, Hit
from gap_robot_connector import paths
from gap_robot_connector.arm import Arm, Array, Refused
from gap_robot_connector.avoidance.clearance import Clearance, Margin
from gap_robot_connector.avoidance.detours import Detours
from gap_robot_connector.avoidance.motion_note import PathKind
from gap_robot_connector.avoidance.refusals import Obstructed
from gap_robot_connector.paths import NoLine

_TURN_RAD, _TURN_RAD_PER_M, _TURN_PER_RAD = 0.8, 5.0, 1.5
"""How far a joint may turn for a move of the fingertips: always, for each metre, and for each radian."""
_SOLUTIONS = 16


@attrs.frozen(eq=False)
class Route:
    kind: PathKind
    waypoints: Array
    """Rows of joint positions, from where the arm is."""


@attrs.frozen
class Router:
    """Its methods raise `Refused`. They check a request against the limits before they ask for `clearance`."""

    arm: Arm
    start: Array
    clearance: Callable[[], Clearance]
    detours: Detours

    def along(self, waypoints: Array) -> Route:
        """Through the given rows of joint positions, or not at all."""
        rows = np.vstack([self.start, waypoints])
        paths.check_route(self.arm, rows)
        paths.check_route_in_workspace(self.arm, rows)
        self._require_clear("The trajectory is blocked", rows)
        return Route("joints", rows)

    def straight_to(self, targets: Sequence[Array]) -> Route:
        """In a straight line to each pose of the fingertips, or not at all."""
        paths.check_targets(self.arm, self.start, targets)
        rows = paths.lines(self.arm, self.start, targets)
        self._require_clear("The straight line is blocked", rows)
        return Route("straight", rows)

    def pressing_on(self, targets: Sequence[Array], *, until_contact: bool) -> Route:
        """In a straight line, on which the hand and its load may touch anything."""
        paths.check_targets(self.arm, self.start, targets)
        rows = paths.lines(self.arm, self.start, targets)
        if hit := self.clearance().hit_behind_the_hand(rows, until_contact=until_contact):
            raise Obstructed("The straight line is blocked", hit, rows)
        return Route("straight", rows)

    def to_joints(self, goal: Array, *, any_step: bool = False) -> Route:
        """`any_step` lifts the step limit, which guards against a mistaken target."""
        ends = np.array([self.start, goal])
        self.arm.limits.check_joints(ends, self.arm.kinematics.joint_names)
        if not any_step:
            self.arm.limits.check_joint_steps(ends, self.arm.kinematics.joint_names)
        self.arm.limits.check_workspace(self.arm.kinematics.fingertips(ends)[:, :3, 3])
        return self._best("joints", ends, goal[None], lambda: [goal[None]])

    def to_pose(self, targets: Sequence[Array]) -> Route:
        """To the first pose by any way, and from there in a straight line to each of the others."""
        paths.check_targets(self.arm, self.start, targets)
        line = self.arm.kinematics.line(targets[0], self.start)
        if line is not None and np.abs(line - self.start).max() <= self._most_turn_rad(targets[0]):
            with suppress(NoLine):  # Another solution for the first pose may lead on to the others.
                ending = paths.lines(self.arm, line[-1], targets[1:])
                others = functools.partial(self._endings, targets, ending)
                return self._best("straight", np.vstack([self.start, line]), ending, others)
        endings = self._endings(targets)
        return self._best("joints", np.array([self.start, endings[0][0]]), endings[0], lambda: endings)

    def visit(self, targets: Sequence[Array]) -> Array:
        """The nearest joint positions for the first pose that are clear, with clear straight lines to the others.

        The way to the first pose is not searched for.
        """
        paths.check_targets(self.arm, self.start, targets)
        self.detours.poll()
        clearance = self.clearance()
        refusals: list[Refused] = []
        for joints in self._solutions(targets[0]):
            rows = joints[None]
            try:
                hit = clearance.arriving(joints, Margin.REDUCED).hit(rows)
                for target in targets[1:]:
                    if not hit:
                        rows = paths.lines(self.arm, rows[-1], [target])
                        hit = clearance.hit(rows, Margin.REDUCED, from_start=False)
            except NoLine as refusal:
                refusals.append(refusal)
                continue
            if not hit:
                return np.array(joints)
            refusals.append(Obstructed("The target is blocked", hit, rows))
            if hit.link in (HELD, *clearance.model.hand) and not hit.is_self:
                break  # Every solution has the hand in the same place.
        raise refusals[0]

    def _best(
        self, kind: PathKind, direct: Array, ending: Array, endings: Callable[[], list[Array]]
    ) -> Route:
        """The direct way or a detour, with full margin if either has it.

        An ending is a goal's joint positions, and the rows that must follow them.
        """
        clearance = self.clearance()
        may_go_direct = self._in_workspace(direct) and not self._hit_in(ending)
        if may_go_direct and not clearance.hit(direct, Margin.FULL):
            return Route(kind, self._joined(direct, ending))
        free = self._free(endings(), direct)
        if detour := self._detour(Margin.FULL, free):
            return detour
        hit = clearance.hit(direct, Margin.REDUCED)
        if may_go_direct and not hit:
            return Route(kind, self._joined(direct, ending))
        if detour := self._detour(Margin.REDUCED, free):
            return detour
        if hit := hit or self._hit_in(ending):
            raise Obstructed("No way round was found, and the direct way is blocked", hit, direct)
        raise Refused("No way to the target was found that keeps the fingertips inside the workspace.")

    def _detour(self, margin: Margin, endings: list[Array]) -> Route | None:
        found = self.detours.find(self.clearance(), margin, [each[0] for each in endings])
        if found is None or not self._in_workspace(found):
            return None
        ending = min(endings, key=lambda each: np.abs(each[0] - found[-1]).max())
        return Route("around", self._joined(found, ending))

    def _joined(self, way: Array, ending: Array) -> Array:
        # The step limit guards against a mistaken target, and the target has passed it.
        return paths.subdivided(np.vstack([way, ending[1:]]), self.arm.limits.max_step_rad)

    def _endings(self, targets: Sequence[Array], *known: Array) -> list[Array]:
        endings, refusals = list(known), []
        try:
            for joints in self._solutions(targets[0]):
                try:
                    endings.append(paths.lines(self.arm, joints, targets[1:]))
                except NoLine as refusal:
                    refusals.append(refusal)
        except Refused:
            if not known:
                raise
        if not endings:
            raise refusals[0]
        return endings

    def _solutions(self, target: Array) -> Array:
        """Those that take no long swing to reach, the nearest first. There is at least one."""
        kinematics, limits = self.arm.kinematics, self.arm.limits
        solutions = kinematics.solutions(target, self.start, count=_SOLUTIONS)
        if not len(solutions):
            raise Refused(paths.out_of_reach_message(target))
        turns_rad = np.abs(solutions - self.start)
        near: Array = solutions[
            turns_rad.max(axis=1) <= min(self._most_turn_rad(target), limits.max_step_rad)
        ]
        if len(near):
            return near
        limits.check_joint_steps(np.array([self.start, solutions[0]]), kinematics.joint_names)
        raise Refused(
            f"To reach {paths.position_text(target[:3, 3])}, {kinematics.joint_names[turns_rad[0].argmax()]} "
            f"would turn {turns_rad[0].max():.2f} rad: a long swing for so short a move. If that is meant, give "
            "robot.move_to_joints the result of robot.solve_ik."
        )

    def _free(self, endings: list[Array], direct: Array) -> list[Array]:
        hits = [
            self.clearance().arriving(each[-1], Margin.REDUCED).hit(each[-1]) or self._hit_in(each)
            for each in endings
        ]
        if all(hits) and hits[0]:
            raise Obstructed("The target is blocked", hits[0], self._joined(direct, endings[0]))
        return [each for each, hit in zip(endings, hits, strict=True) if not hit]

    def _hit_in(self, ending: Array) -> Hit | None:
        return self.clearance().hit(ending, Margin.REDUCED, from_start=False) if len(ending) > 1 else None

    def _require_clear(self, what: str, rows: Array) -> None:
        if hit := self.clearance().hit(rows, Margin.REDUCED):
            raise Obstructed(what, hit, rows)

    def _in_workspace(self, rows: Array) -> bool:
        try:
            paths.check_route_in_workspace(self.arm, rows)
        except Refused:
            return False
        return True

    def _most_turn_rad(self, target: Array) -> float:
        off_m, off_rad = paths.pose_distance(self.arm.kinematics.fingertip(self.start), target)
        return _TURN_RAD + _TURN_RAD_PER_M * off_m + _TURN_PER_RAD * off_rad
