"""An arm as spheres on a chain of joints, and the object that it holds."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gap_motion import layout
from gap_motion.arrays import Array, checked, transformed
from gap_motion.chain import Chain
from gap_motion.fitting import cover_points, cover_solid
from gap_motion.shapes import Solid
from gap_motion.sphere_tree import sphere_tree

HELD = "held object"
"""The name of the held object, wherever a link's name goes."""

Opening: TypeAlias = float | Sequence[float]
"""The gripper's opening, from 0 (closed) to 1 (open). With several, the fingers are at all of them at once."""


def _spheres(value: ArrayLike) -> Array:
    spheres = checked("The array of spheres", value, -1, 4)
    if not len(spheres) or spheres[:, 3].min() < 0:
        raise ValueError("Give at least one sphere, as x, y, z and a radius that is not negative.")
    return spheres


@attrs.frozen(eq=False)
class Link:
    name: str
    frame: int
    """The frame of the chain that carries it."""
    spheres: Array = attrs.field(converter=_spheres)
    """Rows of x, y, z and radius, in the link's own coordinates."""
    poses: Array = attrs.field(factory=lambda: np.eye(4)[None])
    """Its pose in that frame: one, or for a finger several, at even steps from closed to open."""

    @functools.cached_property
    def tree(self) -> layout.Table:
        return sphere_tree(self.spheres)

    def pose(self, opening: float) -> Array:
        """Between two of `poses`, each point of the link moves in a straight line."""
        at = min(max(opening, 0), 1) * (len(self.poses) - 1)
        before, after = self.poses[int(at)], self.poses[int(np.ceil(at))]
        pose: Array = before + at % 1 * (after - before)
        return pose


@attrs.frozen(eq=False)
class Held:
    """An object that moves with the hand."""

    spheres: Array = attrs.field(converter=_spheres)
    """Rows of x, y, z and radius, in the frame of the fingertips."""

    @classmethod
    def around(cls, shape: Solid | ArrayLike, tolerance_m: float = 0.004) -> Held:
        """Cover a solid, or the convex hull of (n, 3) points, given in the frame of the fingertips.

        The spheres stand out by about `tolerance_m`, or by more on an object over 10 cm across.
        """
        if isinstance(shape, Solid):
            return cls(cover_solid(shape, tolerance_m))
        return cls(cover_points(checked("The array of points", shape, -1, 3), tolerance_m))

    @functools.cached_property
    def tree(self) -> layout.Table:
        return sphere_tree(self.spheres)


@attrs.frozen(eq=False)
class Body:
    """An arm with its fingers and its load in place, laid out for compiled code."""

    names: tuple[str, ...]
    """One for each row of `links`. A finger has a row for each opening."""
    links: layout.Table
    spheres: layout.Table
    owners: NDArray[np.intp]
    """The row of `links` that each sphere belongs to."""

    def centers(self, frames: Array) -> Array:
        """Where the spheres are, given the pose of each frame."""
        poses = frames[self.links["frame"][self.owners]]
        centers: Array = np.einsum("nij,nj->ni", poses[:, :3, :3], self.spheres["center"]) + poses[:, :3, 3]
        return centers

    @property
    def leaves(self) -> NDArray[np.bool_]:
        """Which spheres are the arm's own. The others only enclose them."""
        leaves: NDArray[np.bool_] = self.spheres["size"] == 1
        return leaves


@attrs.frozen(eq=False)
class ArmModel:
    """`read_arm` makes one from a MuJoCo model."""

    chain: Chain
    links: tuple[Link, ...]
    pairs: tuple[tuple[str, str], ...]
    """The names of the links that could hit each other."""

    @property
    def fingers(self) -> tuple[str, ...]:
        """The names of the links that move as the gripper opens."""
        return tuple(link.name for link in self.links if len(link.poses) > 1)

    @property
    def hand(self) -> tuple[str, ...]:
        """The names of the links beyond the last joint, fingers included."""
        return tuple(link.name for link in self.links if link.frame == len(self.chain.names))

    def spheres(
        self, joints: ArrayLike, opening: Opening = 1.0, held: Held | None = None
    ) -> dict[str, Array]:
        """Each link's spheres in the world, as rows of x, y, z and radius."""
        body = self.body(opening, held)
        rows = np.column_stack([body.centers(self._frames(joints)), body.spheres["radius"]])
        names = np.array(body.names)[body.owners]
        return {name: rows[body.leaves & (names == name)] for name in body.names}

    def covers(
        self,
        points: ArrayLike,
        joints: ArrayLike,
        opening: Opening = 1.0,
        held: Held | None = None,
        margin_m: float = 0.0,
    ) -> NDArray[np.bool_]:
        """Which of (n, 3) points lie within `margin_m` of the arm or of what it holds. NaN points do not."""
        from gap_motion.kernels.collisions import mark_covered

        body, points = self.body(opening, held), layout.points(points)
        spheres = body.spheres.copy()
        spheres["center"] = body.centers(self._frames(joints))
        covered = np.zeros(len(points), bool)
        mark_covered(body.links, spheres, points, float(margin_m), covered)
        return covered

    def body(self, opening: Opening = 1.0, held: Held | None = None) -> Body:
        openings = checked("The opening", np.atleast_1d(opening), -1)
        parts = [
            (link.name, link.frame, link.tree, link.pose(each))
            for link in self.links
            for each in (openings if len(link.poses) > 1 else [1.0])
        ]
        if held:
            parts.insert(0, (HELD, len(self.chain.names), held.tree, self.chain.tip))
        # The hand is the likeliest to hit something, so it is checked first.
        names, frames, trees, poses = zip(*sorted(parts, key=lambda part: -part[1]), strict=True)
        sizes = [len(tree) for tree in trees]
        links = np.zeros(len(names), layout.LINK)
        links["frame"], links["root"] = frames, np.cumsum(sizes) - sizes
        spheres = np.concatenate(trees, dtype=layout.SPHERE)
        spheres["center"] = np.vstack(
            [transformed(pose, tree["center"]) for pose, tree in zip(poses, trees, strict=True)]
        )
        return Body(names, links, spheres, np.repeat(np.arange(len(names)), sizes))

    def _frames(self, joints: ArrayLike) -> Array:
        return self.chain.frames(checked("joints", joints, len(self.chain.names)))
