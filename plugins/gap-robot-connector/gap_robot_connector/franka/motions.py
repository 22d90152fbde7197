"""Paths and stops as franky's motions, and the limits within which franky interpolates them with ruckig."""

from __future__ import annotations

from collections import deque

import franky  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import TICK_S, Array
from gap_robot_connector.franka.cell import JOINT_RANGES

# Absolute, since franky 2.0.0 gives an FR3 the Panda's limits, which are up to twice its own. An FR3 allows
# 10 rad/s² and 5000 rad/s³ on every joint, and a Panda's weakest joint 7.5 and 3750.
MAX_ACCELERATION_RAD_S2 = 4.0
MAX_JERK_RAD_S3 = 500.0
SPEED_HEADROOM = 1.25
"""franky's speed limit over the cell's. It needs some to keep time round a corner."""

_PATH_DYNAMICS = franky.RelativeDynamicsFactor(velocity=1.0, acceleration=0.625, jerk=0.5)
"""A path uses less than a stop. When one motion replaces another, the jerk for one step is about 800 times
the acceleration, as franky begins the new one from a velocity that libfranka's low-pass filter has delayed."""
_CUBIC_ACCELERATION_RAD_S2 = 2.2
"""A little under what ruckig may use on a path, as its jerk is limited too."""
_WAYPOINT_TICKS = 5
_POSTURE_NM_RAD = 10.0
_STOP_DAMPING_NMS_RAD = (30, 30, 30, 30, 8, 6, 4)
_BRAKING_MARGIN_S = 0.025
"""Time to reverse the acceleration, and to absorb a change of speed between reading it and braking."""


def path_motion(path: Array) -> franky.JointWaypointMotion:
    """A waypoint for every few rows after the first, each with a speed to pass at and the least time to take."""
    last = max(len(path) - 1, 1)
    ticks = np.append(np.arange(0, last, _WAYPOINT_TICKS), last)
    positions, durations_s = path.take(ticks, axis=0, mode="clip"), np.diff(ticks) * TICK_S
    velocities, durations_s = _timing(np.diff(positions, axis=0), durations_s)
    waypoints = [
        franky.JointWaypoint(
            franky.JointState(position, velocity), minimum_time=franky.Duration(round(1000 * duration_s))
        )
        for position, velocity, duration_s in zip(positions[1:], velocities, durations_s, strict=True)
    ]
    return franky.JointWaypointMotion(waypoints, _PATH_DYNAMICS)


def braking_motion(velocity: Array) -> franky.JointWaypointMotion:
    """Bring each joint to rest where braking from `velocity` takes it.

    franky's own JointStopMotion aims at the position where it began, so the arm overshoots and drives back.
    """
    durations_s = np.abs(velocity) / MAX_ACCELERATION_RAD_S2 + _BRAKING_MARGIN_S
    target = franky.JointState(velocity * durations_s / 2)
    # With MAX_DYNAMICS ruckig does not synchronise the joints, a step that can fail for those nearly at rest.
    dynamics = franky.RelativeDynamicsFactor.MAX_DYNAMICS
    return franky.JointWaypointMotion([franky.JointWaypoint(target, franky.ReferenceType.Relative, dynamics)])


class Spring:
    """franky's Cartesian impedance controller, and the poses that it is still to be drawn along."""

    def __init__(self, poses: Array, stiffness: Array, state: franky.RobotState) -> None:
        lower, upper = np.transpose(JOINT_RANGES)
        self.motion = franky.CartesianImpedanceTrackingMotion(
            posture_task=franky.PostureTask(state.q, _POSTURE_NM_RAD),
            lower_joint_limits=lower,
            upper_joint_limits=upper,
        )
        gains = franky.CartesianImpedanceGains()
        gains.stiffness = stiffness
        self.motion.set_gains(gains)
        # The robot's end effector may be a few millimetres from the model's, which must not pull it.
        self.poses = deque(poses @ np.linalg.inv(poses[0]) @ state.O_T_EE.matrix)
        self.advance()

    def advance(self) -> None:
        """Aim at the next pose. If Python pauses, the arm waits at this one."""
        if self.poses:
            self.motion.set_reference(franky.CartesianReference(franky.Affine(self.poses.popleft())))


def spring_stop() -> franky.TorqueStopMotion:
    """Only damping holds the arm meanwhile. franky's defaults allow 2 s of that, in which a small load moves it far."""
    return franky.TorqueStopMotion(_STOP_DAMPING_NMS_RAD, ramp_duration=0.05, max_duration=0.15)


def _timing(steps: Array, durations_s: Array) -> tuple[Array, Array]:
    """The velocity at the end of each step, and its duration, lengthened where the path bends sharply.

    Given a velocity that it cannot reach in time, ruckig leaves the path to take a run-up.
    """
    at_rest = np.zeros(steps.shape[1])
    while True:
        mean = steps / durations_s[:, None]
        following = np.vstack([mean[1:], at_rest])
        # The harmonic mean of the two sides, and zero where a joint turns back, so that it never overshoots.
        product = mean * following
        end = np.divide(2 * product, mean + following, out=np.zeros_like(mean), where=product > 0)
        start = np.vstack([at_rest, end[:-1]])
        # The greatest acceleration of the cubic between two waypoints.
        needed = (np.abs(end - start) + 3 * np.abs(start + end - 2 * mean)).max(axis=1) / durations_s
        if not (too_fast := needed > _CUBIC_ACCELERATION_RAD_S2).any():
            return end, durations_s
        durations_s = np.where(too_fast, 1.05 * durations_s, durations_s)
