"""The bounds on every motion, and the checks that turn a caller's values into numbers."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from gap_core.types import pose_to_matrix
from gap_robot_connector.arm import TICK_S, Array, Refused

_BOUND_TOLERANCE = 1e-3
"""How far past a bound a path may lie, in metres or radians: inverse kinematics is not exact."""


@attrs.frozen
class Limits:
    """Where an arm may go, and how fast."""

    joint_ranges: tuple[tuple[float, float], ...]
    workspace: tuple[tuple[float, float], ...]
    """The ranges of x, y and z for the point between the fingertips."""
    max_step_rad: float = np.pi
    """The most that a joint may be asked to turn from one waypoint to the next."""
    max_step_m: float = 1.0
    """The furthest that the fingertips may be sent in one straight line."""
    joint_speed_rad_s: float = 1.5
    tip_speed_m_s: float = 0.6
    ramp_s: float = 0.24
    """The time taken to reach full speed, and to come to rest."""
    max_lag_rad: float = 0.1
    """A joint this far behind its path is blocked, and the motion ends."""
    max_force_n: float = 30.0
    """A greater force halts a motion that sets no limit of its own."""
    reflex_force_n: float = np.inf
    """The force at which the robot stops itself, so that no motion may allow as much."""
    control_step_s: float = TICK_S
    """The time that passes in the arm's `tick`. Paths have a row for each `TICK_S`, whatever this is."""
    turn_speed_rad_s: float = np.inf
    """How fast the hand may turn, whichever joints turn it."""

    def check_joints(self, path: Array, names: Sequence[str]) -> None:
        _check_ranges(path, self.joint_ranges, names, "rad", "its joint limits")

    def check_workspace(self, points: Array) -> None:
        _check_ranges(points, self.workspace, [f"Fingertip {axis}" for axis in "xyz"], "m", "the workspace")

    def check_joint_steps(self, waypoints: Array, names: Sequence[str]) -> None:
        steps = np.abs(np.diff(waypoints, axis=0)).max(axis=0)
        if not steps.max() <= self.max_step_rad:
            raise Refused(
                f"{names[steps.argmax()]} would turn {steps.max():.3g} rad in one step, and the step limit "
                f"is {self.max_step_rad:.3g} rad. Add a waypoint between."
            )

    def check_line_steps(self, points: Array) -> None:
        step_m = np.linalg.norm(np.diff(points, axis=0), axis=1).max()
        if not step_m <= self.max_step_m:
            raise Refused(
                f"The fingertips would move {step_m:.3g} m in one step, and the step limit is "
                f"{self.max_step_m:.3g} m. Add a pose between."
            )


def _check_ranges(
    rows: Array, ranges: Sequence[tuple[float, float]], names: Sequence[str], unit: str, what: str
) -> None:
    low, high = np.array(ranges).T
    excess = np.maximum(low - rows, rows - high)
    # The first row is where the arm is. An arm that starts outside a range may move back into it, but may
    # neither go further out nor leave the range again.
    no_further = (rows >= np.minimum(low, rows[0])) & (rows <= np.maximum(high, rows[0]))
    inside = (excess <= _BOUND_TOLERANCE) | (no_further & np.logical_and.accumulate(excess > 0))
    if not inside.all():
        row, column = np.unravel_index(np.where(inside, -np.inf, excess).argmax(), excess.shape)
        raise Refused(
            f"{names[int(column)]} would be {rows[row, column]:.4g} {unit}, outside {what} "
            f"({low[column]:.4g} to {high[column]:.4g})."
        )


def is_number(value: Any) -> bool:
    """Whether it is finite, and not so large that arithmetic on it overflows. True is not a number."""
    value = value.item() if isinstance(value, np.generic) else value
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30


def check_arm_id(arm_id: Any) -> None:
    if not is_number(arm_id) or arm_id != 0:
        raise Refused(f"arm_id is {reprlib.repr(arm_id)}, but there is one arm. Leave it out, or give 0.")


def checked_vector(name: str, value: Any, size: int) -> Array:
    """`value` as `size` finite numbers."""
    items = value.tolist() if hasattr(value, "tolist") else value
    if not (isinstance(items, list | tuple) and len(items) == size and all(map(is_number, items))):
        raise Refused(f"{name} is {reprlib.repr(value)}. Give {size} finite numbers.")
    return np.array(items, float)


def checked_amount(name: str, value: Any, default: float = 0) -> float:
    """`value` as a finite number that is not negative. Zero and None mean `default`."""
    if value is not None and not (is_number(value) and value >= 0):
        raise Refused(f"{name} is {reprlib.repr(value)}. Give a finite number that is not negative.")
    return float(value or default)


def checked_flag(name: str, value: Any) -> bool:
    """`value` as true or false. Text is refused, as "false" would count as true."""
    if value is not None and not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise Refused(f"{name} is {reprlib.repr(value)}. Give true or false.")
    return bool(value)


def check_keys(name: str, value: Mapping[Any, Any], known: Sequence[str]) -> None:
    """An ignored key, such as a frame or a unit, would send the arm somewhere else than was meant."""
    for key in value:
        if key not in known:
            raise Refused(
                f"{name} has the unknown key {reprlib.repr(key)}. Give only {', '.join(known)}, "
                "in metres and radians, and in the world's frame."
            )


def checked_fields(name: str, value: Any, keys: str) -> Array:
    """The numbers of a `Vec3` or `Quaternion`."""
    if not isinstance(value, Mapping) or not value.keys() >= set(keys):
        raise Refused(f"{name} is {reprlib.repr(value)}. Give an object with the keys {', '.join(keys)}.")
    check_keys(name, value, list(keys))
    return checked_vector(name, [value[key] for key in keys], len(keys))


def checked_pose(pose: Any) -> Array:
    """An `Se3Pose` as a 4 x 4 transform."""
    if not isinstance(pose, Mapping):
        raise Refused(f"pose is {reprlib.repr(pose)}. Give an object with a position and a rotation.")
    checked_fields("pose.position", pose.get("position"), "xyz")
    length = np.linalg.norm(checked_fields("pose.rotation", pose.get("rotation"), "wxyz"))
    check_keys("pose", pose, ["position", "rotation"])
    if abs(length - 1) > 0.1:  # Angles in its place would be scaled into some other rotation.
        raise Refused(f"pose.rotation is not a rotation: its length is {length:.3g}. Give a unit quaternion.")
    return pose_to_matrix({"position": pose["position"], "rotation": pose["rotation"]})


def checked_waypoints(trajectory: Any, names: Sequence[str]) -> Array:
    """A `Trajectory` as rows of joint positions."""
    given = trajectory.get("waypoints") if isinstance(trajectory, dict) else None
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(given, list | tuple) or not given:
        raise Refused('The trajectory has no waypoints. Give {"waypoints": [JointState, ...]}.')
    check_keys("trajectory", trajectory, ["waypoints"])
    return np.array([checked_joints(f"waypoint {index}", each, names) for index, each in enumerate(given)])


def checked_joints(name: str, value: Any, names: Sequence[str]) -> Array:
    """A `JointState` or a list as joint positions, in the order of `names`."""
    state = value if isinstance(value, Mapping) else {"positions": value}
    positions = checked_vector(name, state.get("positions"), len(names))
    check_keys(name, state, ["positions", "names"])
    given = np.array(names if state.get("names") is None else state["names"], object).ravel().tolist()
    given = given or list(names)
    if sorted(given, key=str) != sorted(names):
        raise Refused(f"{name} names the joints {reprlib.repr(given)}, but the arm has {', '.join(names)}.")
    return positions[[given.index(each) for each in names]]
