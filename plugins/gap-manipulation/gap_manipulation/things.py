"""What a skill acts on: an item that the catalogue found, or any cloud."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from scipy.spatial import cKDTree  # type: ignore[import-untyped]

from gap_core.errors import PerceptionFailed
from gap_core.findings import suggest
from gap_core.types import matrix_to_pose, pose_to_matrix
from gap_manipulation.geometry import UP, Array, near, one_per_cell, outline, unit, vector, within

SPACING_M = 0.004
_FEWEST_POINTS = 12
_ON_TABLE_M = 0.02
_GLIMPSE = 0.01


@attrs.frozen(eq=False)
class Joint:
    slides: bool
    opening: float
    travel: float
    axis: Array
    pivot: Array
    points: Array
    """All that it moves."""
    shows: bool
    """Whether the cameras see any of that."""

    def velocities(self, points: Array) -> Array:
        """Of points that it moves, as it opens."""
        return (
            np.tile(self.axis, (len(points), 1)) if self.slides else np.cross(self.axis, points - self.pivot)
        )

    def checked(self, opening: float | None) -> float:
        """By default it opens all the way."""
        if opening is not None and not 0 <= opening <= self.travel:
            unit = "m" if self.slides else "rad"
            raise ValueError(f"The part cannot open by {opening!r}. Give from 0 to {self.travel:g} {unit}.")
        return self.travel if opening is None else opening


@attrs.frozen(eq=False)
class Surface:
    points: Array
    normals: Array
    pose: Array


@attrs.frozen(eq=False)
class Thing:
    """A view of what `manipulation.find` gives."""

    found: Mapping[str, Any]

    def __str__(self) -> str:
        part = self.found.get("part")
        return f"the {self.found['item']}" + (f"'s {part}" if part else "")

    @property
    def whole(self) -> Surface:
        return Surface(self.found["shape"], self.found["normals"], pose_to_matrix(self.found["pose"]))

    @property
    def meant(self) -> Surface:
        """The part that was asked for, or else the whole."""
        if not self.found.get("part"):
            return self.whole
        part = self.found["parts"][self.found["part"]]
        return Surface(part["cloud"], part["normals"], pose_to_matrix(part["pose"]))

    @property
    def graspable(self) -> Surface:
        """With what adjoins the part, as its marks seldom take in all that the fingers would meet."""
        whole, meant = self.whole, self.meant
        chosen = near(whole.points, meant.points, 0.012)
        return Surface(whole.points[chosen], whole.normals[chosen], meant.pose)

    @property
    def position(self) -> Array:
        """The middle of its base."""
        return vector(self.found["pose"]["position"])

    def bears(self, other: Thing) -> bool:
        """Whether the other stands on or in this, or is this."""
        return within(self.meant.points, other.position) and other.position[2] > self.position[2] - SPACING_M

    def encloses(self, position: Array) -> bool:
        """Whether its walls stand round a point, and reach higher. An open door is no wall."""
        walls = self.whole.points
        for part in () if self.found.get("part") else self.found["parts"].values():
            walls = walls[~near(walls, part["cloud"], 0.001)] if "joint" in part else walls
        walls = walls[walls[:, 2] > position[2] + 0.003]
        return len(walls) >= _FEWEST_POINTS and within(walls, position)

    def joint(self) -> Joint:
        """That of the part that was asked for, or of the part that carries it."""
        moving = {name: part for name, part in self.found["parts"].items() if "joint" in part}
        points = self.meant.points
        share = {name: near(points, part["cloud"], 0.02).mean() for name, part in moving.items()}
        name = max(share, key=share.__getitem__, default=None)
        if name is None:
            raise ValueError(f"It is not known how {self} moves. Teach a part that slides or turns.")
        if not (self.found.get("part") and share[name]):
            raise ValueError(f'Give the "part" of the {self.found["item"]} to move. {suggest("", moving)}')
        joint = moving[name]["joint"]
        return Joint(
            joint["motion"] == "slides",
            joint["opening"],
            joint["travel"],
            vector(joint["axis"]),
            vector(joint["pivot"]),
            moving[name]["cloud"],
            any(part["seen"] > _GLIMPSE for part in moving.values() if part["joint"] == joint),
        )


def from_cloud(cloud: Array, table_z: float) -> dict[str, Any]:
    """An unknown object, in the catalogue's form. Its unseen sides are taken to drop straight down."""
    points = np.asarray(cloud, float).reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1)]
    points = points[one_per_cell(points, SPACING_M)]
    if len(points) < _FEWEST_POINTS:
        raise PerceptionFailed(f"The cloud has {len(points)} distinct points, which is too few for a shape.")
    low, high = points.min(axis=0), points.max(axis=0)
    only_top = high[2] - low[2] < 2 * SPACING_M
    base_z = table_z if only_top or low[2] - table_z < _ON_TABLE_M else low[2]
    sides, outward = _sides(points, base_z)
    unseen = ~near(sides, points, 1.5 * SPACING_M)
    pose = np.eye(4)
    pose[:3, 3] = (*(low + high)[:2] / 2, base_z)
    return {
        "item": "object",
        "pose": matrix_to_pose(pose),
        "cloud": points,
        "shape": np.vstack([points, sides[unseen]]),
        "normals": np.vstack([_normals(points, pose[:3, 3]), outward[unseen]]),
        "parts": {},
    }


def _normals(points: Array, inside: Array) -> Array:
    patches = points[cKDTree(points).query(points, _FEWEST_POINTS)[1]]
    patches = patches - patches.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][..., 0]
    return np.asarray(normals * np.where(((points - inside) * normals).sum(axis=1) < 0, -1, 1)[:, None])


def _sides(points: Array, base_z: float) -> tuple[Array, Array]:
    """Points on upright walls under the outline, and their normals."""
    corners, tree = outline(points), cKDTree(points[:, :2])
    sides, normals = [np.empty((0, 3))], [np.empty((0, 3))]
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        count = int(np.linalg.norm(end - start) / SPACING_M) + 1
        for foot in np.linspace(start, end, count, endpoint=False):
            top_z = points[tree.query_ball_point(foot, 1.5 * SPACING_M), 2].max(initial=base_z)
            heights = np.arange(base_z, top_z, SPACING_M)
            sides.append(np.outer(heights, UP) + np.append(foot, 0))
            normals.append(np.tile(unit(np.cross(np.append(end - start, 0), UP)), (len(heights), 1)))
    return np.vstack(sides), np.vstack(normals)
