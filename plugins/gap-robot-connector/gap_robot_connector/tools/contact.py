"""The `robot.*` tools that feel forces or give way to them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypedDict

import attrs
import numpy as np

from gap_core.context import NodeContext
from gap_core.tools import tool
from gap_core.types import ArmState, Se3Pose, Vec3, Wrench
from gap_robot_connector.arguments import check_arm_id, checked_amount, checked_offset, fingertip_targets
from gap_robot_connector.arm import Arm, Array, Refused, as_vec3, as_wrench, state_of
from gap_robot_connector.avoidance.motion_note import PathKind
from gap_robot_connector.avoidance.touch import Touch
from gap_robot_connector.control.contact import Hit
from gap_robot_connector.control.contact_location import HAND, Contact, contact_of, sensed_wrench
from gap_robot_connector.control.driver import Motion, refusals_of
from gap_robot_connector.control.options import Compliance, MotionOptions

_TOUCH_N = 5.0
_TOUCHING_M_S, _COMPLIANT_M_S = 0.02, 0.1
_ACROSS_N_M, _ALONG_N_M = 300.0, 2000.0
_TURNING_M2 = 0.025
"""The stiffness in rotation, in Nm/rad, for each N/m."""
_COMPLIANT_TOLERANCE_M = 0.01
_MAX_DEFLECTION_M = 0.1
_SHORTEST_M = 0.001


class ContactReport(TypedDict):
    link: str
    force: Vec3
    position: Vec3


class ContactResult(ArmState):
    contact: ContactReport


class ContactTools:
    """A part of `RobotConnector`, which gives the attributes below."""

    arm: Arm
    _motion: Callable[[str, NodeContext | None], AbstractContextManager[Motion]]
    _start_of: Callable[[Motion], Array]
    _planned: Callable[[Motion, Touch, Callable[[Any], Any]], tuple[PathKind, Array]]

    @tool(name="robot.get_wrench")
    def get_wrench(self, tcp_offset: Vec3 | None = None, arm_id: int = 0) -> Wrench:
        """The force on the hand and its torque about the fingertips, along the world's axes."""
        with refusals_of("robot.get_wrench"):
            check_arm_id(arm_id)
            lever = self._fingertips()[:3, :3] @ checked_offset(tcp_offset)
            force, torque = sensed_wrench(self.arm).reshape(2, 3)
            return as_wrench(np.concatenate([force, torque - np.cross(lever, force)]))

    @tool(name="robot.move_until_contact", tags=("sim_step",))
    def move_until_contact(
        self,
        pose: Se3Pose,
        force_n: float = 0.0,
        max_steps: int = 0,
        tcp_offset: Vec3 | None = None,
        speed: float = 0.0,
        max_force_n: float = 0.0,
        arm_id: int = 0,
        touch: Touch = None,
        ctx: NodeContext | None = None,
    ) -> ContactResult:
        """Move slowly in a straight line towards a pose, until something resists. It fails if nothing does."""
        with self._motion("robot.move_until_contact", ctx) as motion:
            options = MotionOptions.checked(
                arm_id, 0, max_steps, speed or self._speed(_TOUCHING_M_S), max_force_n
            )
            force_n = checked_amount("force_n", force_n, _TOUCH_N)
            if force_n >= (limit_n := options.max_force_n or self.arm.limits.max_force_n):
                raise Refused(f"force_n is {force_n:g}. Give less than max_force_n, which is {limit_n:g}.")
            path, direction = self._line(motion, pose, tcp_offset, touch, until_contact=True)
            at_start_n = float(-sensed_wrench(self.arm)[:3] @ direction)
            # A force along the motion is the weight of what is held, or else ends as the hand moves away.
            if not (direction[2] < 0 and motion.watch.holding()):
                at_start_n = max(at_start_n, 0)
            contact = _first_contact(motion, path, options, direction, at_start_n + force_n)
            if contact is None:
                raise Refused(f"The arm reached the pose, and nothing resisted with {force_n:g} N.")
            motion.brake()
            return {**state_of(self.arm), "contact": report_of(contact)}

    @tool(name="robot.move_compliantly", tags=("sim_step",))
    def move_compliantly(
        self,
        pose: Se3Pose,
        stiffness_n_m: float = 0.0,
        tolerance: float = 0.0,
        max_steps: int = 0,
        tcp_offset: Vec3 | None = None,
        speed: float = 0.0,
        max_force_n: float = 0.0,
        arm_id: int = 0,
        touch: Touch = None,
        ctx: NodeContext | None = None,
    ) -> ArmState:
        """Push or pull towards a pose, giving way sideways, as to a drawer whose axis is not quite known."""
        with self._motion("robot.move_compliantly", ctx) as motion:
            speed = speed or self._speed(_COMPLIANT_M_S)
            options = MotionOptions.checked(arm_id, tolerance, max_steps, speed, max_force_n)
            across_n_m = checked_amount("stiffness_n_m", stiffness_n_m, _ACROSS_N_M)
            if not 50 <= across_n_m <= _ALONG_N_M:
                raise Refused(f"stiffness_n_m is {across_n_m:g}. Give a number from 50 to {_ALONG_N_M:g}.")
            path, direction = self._line(motion, pose, tcp_offset, touch, until_contact=False)
            goal = self.arm.kinematics.fingertip(path[-1])[:3, 3]
            stiffness = np.diag(np.repeat([across_n_m, across_n_m * _TURNING_M2], 3))
            stiffness[:3, :3] += (_ALONG_N_M - across_n_m) * np.outer(direction, direction)

            def shortfall(joints: Array) -> str | None:
                left_m = (goal - self.arm.kinematics.fingertip(joints)[:3, 3]) @ direction
                arrived = abs(left_m) <= (options.tolerance or _COMPLIANT_TOLERANCE_M)
                return None if arrived else f"the fingertips are {left_m * 1000:.1f} mm short of it"

            def check_deflection() -> None:
                if np.linalg.norm(np.cross(goal - self._fingertips()[:3, 3], direction)) > _MAX_DEFLECTION_M:
                    raise Refused(f"The fingertips were pushed over {_MAX_DEFLECTION_M} m off their line.")

            compliance, was_holding = Compliance(stiffness, check_deflection), motion.watch.holding()
            motion.reach(path, attrs.evolve(options, compliance=compliance), shortfall)
            motion.brake()
            if was_holding and not motion.watch.holding():
                raise Refused("What the fingers held has slipped out. Grip it with a greater force_n.")
            return state_of(self.arm)

    def _line(
        self, motion: Motion, pose: Se3Pose, tcp_offset: Vec3 | None, touch: Touch, *, until_contact: bool
    ) -> tuple[Array, Array]:
        """The straight path to a pose, and its direction."""
        start, targets = self._start_of(motion), fingertip_targets(pose, tcp_offset)
        shift = (targets[0] - self.arm.kinematics.fingertip(start))[:3, 3]
        if (length_m := np.linalg.norm(shift)) < _SHORTEST_M:
            raise Refused("The fingertips are at that position already. Give one in the direction to move.")
        _, path = self._planned(
            motion, touch, lambda router: router.pressing_on(targets, until_contact=until_contact)
        )
        return path, shift / length_m

    def _fingertips(self) -> Array:
        return self.arm.kinematics.fingertip(self.arm.joints())

    def _speed(self, speed_m_s: float) -> float:
        return min(speed_m_s / self.arm.limits.tip_speed_m_s, 1)


def _first_contact(
    motion: Motion, path: Array, options: MotionOptions, direction: Array, resistance_n: float
) -> Contact | None:
    """Follow a path until the hand is resisted with that force."""
    contacts: list[Contact] = []

    def resisted() -> bool:
        if -sensed_wrench(motion.arm)[:3] @ direction >= resistance_n:
            contacts.append(contact_of(motion.arm))
        return bool(contacts)

    try:
        motion.follow(path, options, until=resisted)
    except Hit as hit:  # Against a hard surface, one step can take the force past the limit too.
        if hit.contact.link != HAND or -hit.contact.force @ direction < resistance_n:
            raise
        return hit.contact
    return contacts[0] if contacts else None


def report_of(contact: Contact) -> ContactReport:
    return {"link": contact.link, "force": as_vec3(contact.force), "position": as_vec3(contact.position)}
