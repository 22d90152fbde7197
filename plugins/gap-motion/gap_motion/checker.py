"""Whether an arm hits an obstacle or itself, and where."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gap_motion import layout
from gap_motion.arm import HELD, ArmModel, Held, Opening
from gap_motion.arrays import Array, checked
from gap_motion.clouds import Cloud
from gap_motion.scene import Contact, SceneBuilder
from gap_motion.shapes import Solid


@attrs.frozen
class Allowance:
    """Another margin between some links and some obstacles. Of two that apply, the later wins."""

    links: Collection[str] | None = None
    """Names of links, or `HELD`. None is all."""
    obstacles: Collection[str] | None = None
    """Names of obstacles. None is all."""
    margin_m: float = -math.inf
    """A negative margin lets the spheres sink in that far. By default the pair is not checked at all."""


@attrs.frozen(eq=False)
class Hit:
    link: str
    """A link's name, or `HELD`."""
    other: str
    """The name of an obstacle or, if `is_self`, of another link."""
    is_self: bool
    position: Array
    """The point of `other` that is nearest to the link."""
    distance_m: float
    """From the link's spheres to that point; negative if they overlap it."""
    joints: Array
    at: float = 0.0
    """How far along the path: 2.5 is halfway from row 2 to row 3."""

    def __str__(self) -> str:
        verb = "hits" if self.distance_m <= 0 else f"comes within {self.distance_m * 1000:.1f} mm of"
        return "{} {} {} at ({:.3f}, {:.3f}, {:.3f})".format(self.link, verb, self.other, *self.position)


class Checker:
    """An arm among obstacles. Joint limits are not its concern, and links that never move meet only other links."""

    def __init__(
        self,
        arm: ArmModel,
        obstacles: Sequence[Solid | Cloud] = (),
        *,
        opening: Opening = 1.0,
        held: Held | None = None,
        margin_m: float = 0.0,
        allowances: Sequence[Allowance] = (),
        step_m: float = 0.005,
        step_rad: float = math.inf,
    ) -> None:
        """`margin_m` is the least distance from the arm's spheres to an obstacle.

        Between two checks along a path, no point of the arm moves more than `step_m`, nor the joints more than
        `step_rad` in Euclidean distance.
        """
        if not (step_m > 0 and step_rad > 0 and min(step_m, step_rad) < math.inf):
            raise ValueError(
                f"step_m is {step_m} and step_rad is {step_rad}. Both must be positive, and one finite."
            )
        self.arm = arm
        self.obstacles = tuple(obstacles)
        body = arm.body(opening, held)
        margins = np.full((len(body.names), len(self.obstacles)), checked("margin_m", margin_m))
        for each in allowances:
            if unknown := set(each.links or ()) - {HELD, *body.names}:
                raise ValueError(f"The arm has no link {min(unknown)!r}. It has {', '.join(body.names)}.")
            rows = _among(body.names, each.links)
            columns = _among([obstacle.name for obstacle in self.obstacles], each.obstacles)
            margins[np.ix_(rows, columns)] = each.margin_m
        self._builder = SceneBuilder(arm, body, self.obstacles, margins, step_m, step_rad)
        self._contacts: tuple[Contact, ...] = ()
        self._scene = self._builder.scene()

    def relaxed_at(
        self,
        joints: ArrayLike,
        *,
        links: Collection[str] | None = None,
        margin_m: float = -math.inf,
        reach_m: float = 0.05,
    ) -> Checker:
        """A checker that lets the arm leave, or arrive at, a place where it is in contact or within the margin.

        Each sphere of `links` that is too near there may stay that near, but come no nearer, while it is within
        `reach_m` of where it is there. Nothing nearer than `margin_m` is forgiven, so 0 forbids touching.
        """
        contact = Contact(
            checked("joints", joints, len(self.arm.chain.names)),
            _among(self._builder.body.names, links),
            margin_m,
            reach_m,
        )
        relaxed = copy.copy(self)
        relaxed._contacts = (*self._contacts, contact)
        relaxed._scene = self._builder.scene(relaxed._contacts)
        return relaxed

    def free(self, rows: ArrayLike) -> NDArray[np.bool_]:
        """Whether the arm is clear at each row of joint positions. The ways between rows are not checked."""
        return np.array([self._first_hit(row[None]) < 0 for row in self._rows(rows)], bool)

    def path_free(self, path: ArrayLike) -> bool:
        """Whether the arm is clear at each row, and on the straight line in joint space from each to the next."""
        return self._first_hit(self._rows(path)) < 0

    def hit(self, path: ArrayLike) -> Hit | None:
        """The first hit along a path, or the hit at one set of joint positions."""
        rows = self._rows(np.atleast_2d(path))
        at = self._first_hit(rows)
        if at < 0:
            return None
        joints = np.array([np.interp(at, np.arange(len(rows)), column) for column in rows.T])
        link, other, is_self, position, distance_m = self._builder.worst(self._scene, joints)
        return Hit(link, other, is_self, position, distance_m, joints, at)

    def scene_for_planning(self, spare_m: float, ends: Array) -> layout.Scene:
        """The scene with `spare_m` added to every margin, except where contacts or `ends` have less to spare."""
        if not spare_m:
            return self._scene
        from gap_motion.kernels.collisions import first_hit

        scene, everything = (
            self._builder.scene(self._contacts, spare_m),
            _among(self._builder.body.names, None),
        )
        tight = [Contact(end, everything) for end in ends if first_hit(scene, end[None]) >= 0]
        return self._builder.scene([*self._contacts, *tight], spare_m) if tight else scene

    def _rows(self, rows: ArrayLike) -> Array:
        return checked("The array of joint positions", rows, -1, len(self.arm.chain.names))

    def _first_hit(self, rows: Array) -> float:
        from gap_motion.kernels.collisions import first_hit

        return float(first_hit(self._scene, rows))


def _among(names: Sequence[str], chosen: Collection[str] | None) -> NDArray[np.bool_]:
    if isinstance(chosen, str):
        chosen = [chosen]
    return np.array([chosen is None or name in chosen for name in names], bool)
