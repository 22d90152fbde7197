"""What is taught of an item. All is in its own frame, in metres, with its moving parts shut."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, TypeAlias

import attrs
import numpy as np
from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

from gap_catalogue.kernels import Array
from gap_core.errors import BadInput

Vector: TypeAlias = tuple[float, float, float]

_MOST_TRAVEL = {"slides": (1.0, "metres"), "turns": (2 * math.pi, "radians")}


@attrs.frozen
class Joint:
    motion: Literal["slides", "turns"]
    axis: Vector
    """It opens along this unit vector, or anticlockwise round it."""
    pivot: Vector
    limits: tuple[float, float]
    """In metres or radians from shut."""

    def __attrs_post_init__(self) -> None:
        most, unit = _MOST_TRAVEL[self.motion]
        if not (self.limits[0] == 0 < self.limits[1] <= most):
            raise BadInput(
                f"A part cannot open from {self.limits[0]} to {self.limits[1]}. Give {unit}, from 0 to at "
                f"most {most:.3g}, and reverse the axis if it opens the other way."
            )
        if (
            not all(abs(each) < 10 for each in (*self.axis, *self.pivot))
            or abs(math.hypot(*self.axis) - 1) > 0.01
        ):
            raise BadInput("A joint needs an axis of length 1, and a pivot near the item, in metres.")

    def poses(self, openings: Array) -> Array:
        """What each opening does to the part's points."""
        poses, steps = np.tile(np.eye(4), (len(openings), 1, 1)), np.outer(openings, self.axis)
        if self.motion == "turns":
            poses[:, :3, :3] = Rotation.from_rotvec(steps).as_matrix()
            steps = self.pivot - poses[:, :3, :3] @ self.pivot
        poses[:, :3, 3] = steps
        return poses

    def pose(self, opening: float) -> Array:
        pose: Array = self.poses(np.array([opening]))[0]
        return pose


@attrs.frozen(eq=False)
class Part:
    members: Array
    """The indices of its points among the item's."""
    pose: Array
    joint: Joint | None = None
    on: str | None = None
    """The moving part that carries it."""


@attrs.frozen(eq=False, slots=False)
class Item:
    points: Array
    normals: Array
    colours: Array
    edges: Array
    """The indices of points at which a surface ends."""
    beyond: Array
    """For each of `edges`, a step along the surface into what was seen to be empty."""
    spacing_m: float
    is_round: bool = False
    parts: Mapping[str, Part] = attrs.field(factory=dict)

    @property
    def joints(self) -> dict[str, Joint]:
        return {name: part.joint for name, part in self.parts.items() if part.joint}

    @cached_property
    def size(self) -> Array:
        size: Array = np.ptp(self.points, axis=0)
        return size

    @property
    def is_fixed(self) -> Array:
        """For each point, whether no joint moves it."""
        fixed = np.ones(len(self.points), bool)
        for name in self.joints:
            fixed[self.parts[name].members] = False
        return fixed

    def opened(self, openings: Mapping[str, float]) -> tuple[Array, Array]:
        """Its points and normals, with its moving parts opened so far."""
        points, normals = self.points.copy(), self.normals.copy()
        for name, opening in openings.items():
            members, pose = self.parts[name].members, self.joints[name].pose(opening)
            points[members] = points[members] @ pose[:3, :3].T + pose[:3, 3]
            normals[members] = normals[members] @ pose[:3, :3].T
        return points, normals
