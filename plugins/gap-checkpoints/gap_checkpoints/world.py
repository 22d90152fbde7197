"""A snapshot of the true state of a scene, as plain data, and the tests that a checkpoint makes on it.

Metres, radians and seconds, in the world frame, with z up. A connector's `world()` returns a `World`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gap_core.errors import PipelineError
from gap_core.findings import suggest
from gap_core.types import make_pose, pose_to_matrix

FORMAT_VERSION = 2
"""Version 1 has no `joints` or `touched`."""
Array = NDArray[np.float64]
_UP = np.array([0.0, 0.0, 1.0])


def _array(values: ArrayLike) -> Array:
    # A copy, because simulators hand out views of their live state.
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))


def _positions(joints: Mapping[str, float]) -> dict[str, float]:
    return {name: float(position) for name, position in joints.items()}


def _spans(touched: Mapping[str, Iterable[float]]) -> dict[str, list[float]]:
    return {name: [float(time_s) for time_s in span] for name, span in touched.items()}


@attrs.frozen(eq=False)
class Robot:
    ee_position: Array = attrs.field(converter=_array)
    """The point between the fingertips."""
    gripper_fraction: float = attrs.field(converter=float)
    """From 0, closed, to 1, open."""
    fingers: tuple[str, ...] = attrs.field(default=(), converter=_names)
    """The names under which the fingers appear in a body's `contacts`."""
    joint_positions: Array = attrs.field(default=(), converter=_array)
    touched: dict[str, list[float]] = attrs.field(factory=dict, converter=_spans)
    """The bodies that any link has touched so far, each with the first and the latest time."""

    def gripper_is_open(self, threshold: float = 0.9) -> bool:
        return self.gripper_fraction >= threshold

    def gripper_is_closed(self, threshold: float = 0.1) -> bool:
        """Whether the fingers have met. Around an object they have not: ask `is_grasped`."""
        return self.gripper_fraction <= threshold


@attrs.frozen(eq=False)
class Body:
    """A solid. Wherever a method takes another body, that body's name will do."""

    name: str
    position: Array = attrs.field(converter=_array)
    """The centre of the box around it."""
    half_size: Array = attrs.field(converter=_array)
    """Of that box, along the body's own three axes."""
    orientation: Array = attrs.field(default=(1, 0, 0, 0), converter=_array)
    """A quaternion: w, x, y, z."""
    shape: Literal["box", "cylinder", "sphere"] = attrs.field(
        default="box", validator=attrs.validators.in_(("box", "cylinder", "sphere"))
    )
    """What fills the box. A cylinder's axis is its own z."""
    linear_velocity: Array = attrs.field(default=(0, 0, 0), converter=_array)
    angular_velocity: Array = attrs.field(default=(0, 0, 0), converter=_array)
    contacts: tuple[str, ...] = attrs.field(default=(), converter=_names)
    """The names of the bodies, fingers and links that it touches."""
    joints: dict[str, float] = attrs.field(factory=dict, converter=_positions)
    """The positions of its hinges and slides, such as a drawer's or a knob's, by name."""
    touched: dict[str, list[float]] = attrs.field(factory=dict, converter=_spans)
    """All that has been in its `contacts` so far, each with the first and the latest time."""
    _world: World | None = attrs.field(default=None, repr=False, alias="world", kw_only=True)

    @property
    def x(self) -> float:
        return float(self.position[0])

    @property
    def y(self) -> float:
        return float(self.position[1])

    @property
    def z(self) -> float:
        return float(self.position[2])

    @property
    def xy(self) -> Array:
        return self.position[:2]

    @property
    def aabb_lower(self) -> Array:
        """The low corner of the box around it along the world's axes."""
        return self.position - self._aabb_half_size()

    @property
    def aabb_upper(self) -> Array:
        return self.position + self._aabb_half_size()

    @property
    def top_z(self) -> float:
        return self.z + self._extent_m(_UP)

    @property
    def bottom_z(self) -> float:
        return self.z - self._extent_m(_UP)

    def is_grasped(self) -> bool:
        """Whether every finger touches it."""
        fingers = self._in_world().robot().fingers
        return bool(fingers) and set(fingers) <= set(self.contacts)

    def is_in(self, container: Body | str, depth_m: float = 0.005) -> bool:
        """Whether its centre is over the container's floor, and it reaches `depth_m` below the rim."""
        container = self._other(container)
        return (
            container._covers(self)
            and container.bottom_z < self.z
            and self.bottom_z <= container.top_z - depth_m
        )

    def contains(self, other: Body | str, depth_m: float = 0.005) -> bool:
        return self._other(other).is_in(self, depth_m)

    def is_on(self, other: Body | str, tolerance_m: float = 0.01) -> bool:
        """Whether it is above the other body, and touches it."""
        other = self._other(other)
        touches = other.name in self.contacts or self.name in other.contacts
        return touches and self.is_above(other, -tolerance_m)

    def is_above(self, other: Body | str, clearance_m: float = -0.002) -> bool:
        """Whether its centre is over the other body, with its bottom `clearance_m` or more over that one's top."""
        other = self._other(other)
        return other._covers(self) and self.bottom_z >= other.top_z + clearance_m

    def is_settled(self, speed_m_s: float = 0.01, spin_rad_s: float = 0.3) -> bool:
        return bool(
            np.linalg.norm(self.linear_velocity) <= speed_m_s
            and np.linalg.norm(self.angular_velocity) <= spin_rad_s
        )

    def distance_to(self, other: Body | str) -> float:
        """From centre to centre."""
        return float(np.linalg.norm(self.position - self._other(other).position))

    def xy_distance_to(self, other: Body | str) -> float:
        return float(np.linalg.norm(self.xy - self._other(other).xy))

    def _in_world(self) -> World:
        if self._world is None:
            raise PipelineError(f"The body {self.name!r} is in no world. Take it from `world.body(name)`.")
        return self._world

    def _other(self, other: Body | str) -> Body:
        return self._in_world().body(other) if isinstance(other, str) else other

    def _axes(self) -> Array:
        """Its own axes, as columns."""
        return pose_to_matrix(make_pose(self.position, self.orientation))[:3, :3]

    def _aabb_half_size(self) -> Array:
        return np.array([self._extent_m(axis) for axis in np.eye(3)])

    def _extent_m(self, direction: Array) -> float:
        """How far it extends from its centre along a direction, times that vector's length."""
        x, y, z = np.abs(direction @ self._axes()) * self.half_size
        extents = {"box": x + y + z, "cylinder": np.hypot(x, y) + z, "sphere": np.hypot(np.hypot(x, y), z)}
        return float(extents[self.shape])

    def _covers(self, other: Body) -> bool:
        """Whether the vertical line through the other's centre passes through this body."""
        offset = (other.position - self.position) * (1, 1, 0)
        # Seen from above, a box's sides run along its axes, and a round outline is nearest along the offset.
        normals = [offset, *np.cross(self._axes().T, (0, 0, 1))]
        return other is not self and all(
            abs(offset @ each) <= self._extent_m(each) + 1e-12 for each in normals
        )


class World:
    def __init__(self, bodies: Iterable[Body], robot: Robot | None = None, time_s: float = 0.0) -> None:
        self._bodies = {body.name: attrs.evolve(body, world=self) for body in bodies}
        self._robot = robot
        self.time_s = float(time_s)

    def body(self, name: str) -> Body:
        if name not in self._bodies:
            raise PipelineError(f"The world has no body {name!r}. {suggest(name, self._bodies)}")
        return self._bodies[name]

    def has_body(self, name: str) -> bool:
        return name in self._bodies

    def body_names(self) -> list[str]:
        return list(self._bodies)

    def held_body(self) -> Body | None:
        """The grasped body, or of several the one nearest the fingertips."""
        held = [body for body in self._bodies.values() if body.is_grasped()]
        tips = self.robot().ee_position
        return min(held, key=lambda body: float(np.linalg.norm(body.position - tips)), default=None)

    def robot(self) -> Robot:
        if self._robot is None:
            raise PipelineError("The world has no robot.")
        return self._robot

    def to_data(self) -> dict[str, Any]:
        """Lists, dicts, numbers and text, which suit JSON and `gap_codec`."""
        return {
            "version": FORMAT_VERSION,
            "time_s": self.time_s,
            "bodies": [_fields(body) for body in self._bodies.values()],
            "robot": self._robot and _fields(self._robot),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> World:
        if data.get("version") not in (1, FORMAT_VERSION):
            raise PipelineError(
                f"This world is in format {data.get('version')!r}, and this release reads up to {FORMAT_VERSION}."
            )
        robot = data["robot"] and Robot(**data["robot"])
        return cls((Body(**body) for body in data["bodies"]), robot, data["time_s"])


def _fields(record: Body | Robot) -> dict[str, Any]:
    fields = attrs.asdict(record, recurse=False, filter=lambda field, _: field.name != "_world")
    return {
        name: dict(value) if isinstance(value, dict) else np.asarray(value).tolist()
        for name, value in fields.items()
    }
