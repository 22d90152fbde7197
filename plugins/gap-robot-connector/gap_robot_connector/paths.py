"""From waypoints to a timed path that keeps every limit. Nothing here moves the arm, or knows of obstacles."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gap_robot_connector.arm import TICK_S, Arm, Array, Refused

_SAMPLE_RAD = 0.05
_CORNER_COSINE = np.cos(np.radians(35))
MAX_TICKS = 180_000
"""An hour."""
_TOO_LONG = "The motion would take over an hour. Send it in parts."


class NoLine(Refused):
    """The fingertips cannot go straight to a pose."""


def check_route(arm: Arm, waypoints: Array) -> None:
    limits, names = arm.limits, arm.kinematics.joint_names
    limits.check_joints(waypoints, names)
    limits.check_joint_steps(waypoints, names)
    if np.abs(np.diff(waypoints, axis=0)).max(axis=1).sum() / limits.joint_speed_rad_s > MAX_TICKS * TICK_S:
        raise Refused(_TOO_LONG)


def check_route_in_workspace(arm: Arm, waypoints: Array) -> None:
    arm.limits.check_workspace(arm.kinematics.fingertips(subdivided(waypoints, _SAMPLE_RAD))[:, :3, 3])


def check_targets(arm: Arm, start: Array, targets: Sequence[Array]) -> None:
    points = np.array([pose[:3, 3] for pose in (arm.kinematics.fingertip(start), *targets)])
    arm.limits.check_workspace(points)
    arm.limits.check_line_steps(points)


def through_joints(arm: Arm, waypoints: Array) -> Array:
    """The path through rows of joint positions, of which the first is where the arm is.

    Every motion is timed here, so that all get the same checks.
    """
    check_route(arm, waypoints)
    path = np.vstack([waypoints[:1], *(_timed(arm, segment) for segment in _segments(waypoints))])
    arm.limits.check_workspace(arm.kinematics.fingertips(path)[:, :3, 3])
    return path


def through_poses(arm: Arm, start: Array, targets: Sequence[Array]) -> Array:
    """The path along straight lines to each target."""
    check_targets(arm, start, targets)
    return through_joints(arm, lines(arm, start, targets))


def lines(arm: Arm, start: Array, targets: Sequence[Array]) -> Array:
    """Rows of joint positions, from `start`, that take the fingertips straight to each target."""
    rows = start[None]
    for target in targets:
        if (segment := arm.kinematics.line(target, rows[-1])) is None:
            if arm.kinematics.solve(target, rows[-1]) is None:
                raise NoLine(out_of_reach_message(target))
            raise NoLine(
                f"The arm cannot follow a straight line to {position_text(target[:3, 3])}. Add a pose between."
            )
        rows = np.vstack([rows, segment])
    return rows


def slowed(arm: Arm, path: Array, speed: float) -> Array:
    """A timed path, slowed wherever it is faster than a fraction of the arm's speed limits."""
    if speed == 1:
        return path
    marks = np.concatenate([[0], np.cumsum(np.maximum(_least_times_s(arm, path) / speed / TICK_S, 1))])
    if marks[-1] > MAX_TICKS:
        raise Refused(_TOO_LONG)
    return _interpolated(np.linspace(0, marks[-1], int(np.ceil(marks[-1])) + 1), marks, path)


def resampled(path: Array, step_s: float) -> Array:
    """A timed path with one row for each control step of an arm whose steps are not ticks."""
    stride = step_s / TICK_S
    times = stride * np.arange(1, np.ceil(len(path) / stride) + 1)
    return _interpolated(times, np.arange(1.0, len(path) + 1), path)


def out_of_reach_message(target: Array) -> str:
    return f"The target at {position_text(target[:3, 3])} is out of reach with that rotation."


def subdivided(waypoints: Array, step_rad: float) -> Array:
    """The same route with waypoints added, so that no joint turns more than `step_rad` between two."""
    counts = np.abs(np.diff(waypoints, axis=0)).max(axis=1) // step_rad + 1
    marks = np.concatenate([[0], np.cumsum(counts)])
    return _interpolated(np.arange(marks[-1] + 1), marks, waypoints)


def pose_distance(pose: Array, other: Array) -> tuple[float, float]:
    """The metres and the radians between two 4 x 4 transforms."""
    cosine = (np.trace(pose[:3, :3].T @ other[:3, :3]) - 1) / 2
    return float(np.linalg.norm(pose[:3, 3] - other[:3, 3])), float(np.arccos(np.clip(cosine, -1, 1)))


def distance_from(path: Array, joints: Array) -> Array:
    """How far each joint is from the path's nearest row."""
    apart = np.abs(path - joints)
    nearest: Array = apart[apart.max(axis=1).argmin()]
    return nearest


def position_text(point: Array) -> str:
    return "({:.3f}, {:.3f}, {:.3f})".format(*point)


def _segments(waypoints: Array) -> list[Array]:
    """The route cut at its sharp corners, where the arm must come to rest."""
    points = waypoints[np.concatenate([[True], np.abs(np.diff(waypoints, axis=0)).max(axis=1) > 1e-9])]
    steps = np.diff(points, axis=0)
    directions = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    corners = np.flatnonzero((directions[:-1] * directions[1:]).sum(axis=1) < _CORNER_COSINE) + 1
    ends = zip([0, *corners], [*corners, len(steps)], strict=True)
    return [points[first : last + 1] for first, last in ends if last > first]


def _timed(arm: Arm, segment: Array) -> Array:
    """One row for each tick, from rest to rest, as fast as the limits allow."""
    limits = arm.limits
    rows = subdivided(segment, _SAMPLE_RAD)
    marks = np.concatenate([[0], np.cumsum(_least_times_s(arm, rows))])
    # Smoothing the speed, not the positions, keeps the arm on the route.
    speeds = np.convolve(np.ones(int(marks[-1] / TICK_S) + 1), np.ones(int(limits.ramp_s / TICK_S) + 1))
    return _interpolated(np.cumsum(speeds) / speeds.sum() * marks[-1], marks, rows)


def _least_times_s(arm: Arm, rows: Array) -> Array:
    """From each row to the next, at full speed."""
    limits, poses = arm.limits, arm.kinematics.fingertips(rows)
    joints_rad = np.abs(np.diff(rows, axis=0)).max(axis=1)
    shifts_m = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
    # For rotations this near each other, the distance between the matrices gives the angle.
    turns_rad = np.linalg.norm(np.diff(poses[:, :3, :3], axis=0), axis=(1, 2)) / np.sqrt(2)
    times_s: Array = np.maximum(joints_rad / limits.joint_speed_rad_s, shifts_m / limits.tip_speed_m_s)
    return times_s.clip(min=turns_rad / limits.turn_speed_rad_s)


def _interpolated(at: Array, marks: Array, rows: Array) -> Array:
    return np.column_stack([np.interp(at, marks, column) for column in rows.T])
