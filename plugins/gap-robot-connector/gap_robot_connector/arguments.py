"""Checking a tool's arguments, and turning them into numbers."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gap_core.types import Se3Pose, Vec3, pose_to_matrix
from gap_robot_connector.arm import Array, Refused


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


def checked_offset(tcp_offset: Vec3 | None) -> Array:
    """From the fingertips to the tool's centre point, in the fingertips' own frame."""
    return np.zeros(3) if tcp_offset is None else checked_fields("tcp_offset", tcp_offset, "xyz")


def fingertip_targets(pose: Se3Pose, tcp_offset: Vec3 | None, z_approach: float = 0) -> list[Array]:
    """The poses that the fingertips visit to bring the tool's centre point to `pose`, from above if asked."""
    target = checked_pose(pose)
    target[:3, 3] -= target[:3, :3] @ checked_offset(tcp_offset)
    above = target.copy()
    above[2, 3] += checked_amount("z_approach", z_approach)
    return [above, target] if z_approach else [target]
