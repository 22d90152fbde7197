"""All that is known of what is around the arm and in its hand, brought up to date by each look."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from scipy.spatial.distance import cdist  # type: ignore[import-untyped]

from gap_motion import ArmModel, Held
from gap_robot_connector.arm import Arm, Array, Refused
from gap_robot_connector.mapping.depth import (
    NO_SURFACES,
    Flags,
    Look,
    Points,
    Surfaces,
    View,
    moved,
    read_frame,
    relative_to,
)
from gap_robot_connector.mapping.held import attached, grasped, half_gap_m
from gap_robot_connector.mapping.obstacle_map import ObstacleMap, one_per_cell, shown_empty

_INSIDE_M = -0.004
"""So far within the arm's spheres is within the arm."""
_REACH_SPARE_M = 0.3
_HELD_SHELL_M = 0.006
_OUTLINE_CELL_M = 0.006


@attrs.frozen(eq=False)
class Load:
    """The object in the hand."""

    outline: Points
    """In the frame of the fingertips."""

    @functools.cached_property
    def shape(self) -> Held:
        return Held.around(self.outline)


@attrs.frozen(eq=False)
class Surroundings:
    map: ObstacleMap = attrs.field(factory=ObstacleMap)
    load: Load | None = None

    def after(self, look: Look, arm: Arm, table_z: float, clearance_m: float) -> Surroundings:
        """With what a look shows. Raises `Refused` if there are cameras and all are blind."""
        readings = [each for frame in look.frames if (each := read_frame(frame, table_z))]
        if look.frames and not readings:
            raise Refused(
                f"No camera gives any depth ({', '.join(frame['name'] for frame in look.frames)}), so the arm cannot "
                'see what is in its way. Check the cameras, or move without them by giving touch="anything".'
            )
        views = [view for view, _ in readings]
        body = _Body(arm.kinematics.drawn_spheres, look, arm.kinematics.fingertip(look.joints))
        known = self if look.holding else self._released(look, body.fingertips)
        load = known.load and _trimmed(known.load, body.fingertips, views)
        remembered = known.map.without(
            lambda points: shown_empty(views, points) | body.covers(points, _INSIDE_M)
        )

        surfaces = sum((each for _, each in readings), NO_SURFACES)
        surfaces = surfaces[body.can_reach(surfaces.points)]
        new = remembered.unknown(surfaces[~body.covers(surfaces.points, clearance_m)])
        if load:
            load, new = _grown(load, new, body, remembered.views)
        updated = remembered.plus(new, views, table_z)
        if look.holding and not load:
            outline = grasped(
                updated.seen, body.fingertips, half_gap_m(arm.kinematics.spheres, look.opening), table_z
            )
            load = _load(relative_to(body.fingertips, outline))
            updated = updated.without(functools.partial(body.load_covers, load, margin_m=_HELD_SHELL_M))
        return Surroundings(updated, load)

    def holding(self, points: Points, look: Look, arm: Arm) -> Surroundings:
        """With these points of the world in the hand, in place of what the cameras made of it."""
        body = _Body(arm.kinematics.drawn_spheres, look, arm.kinematics.fingertip(look.joints))
        load = _load(relative_to(body.fingertips, points))
        return Surroundings(
            self.map.without(functools.partial(body.load_covers, load, margin_m=_HELD_SHELL_M)), load
        )

    def swept(self, path: Array, arm: Arm, clearance_m: float) -> Surroundings:
        """What the arm went through on a path has been pushed away, though the arm may hide that from the cameras."""
        model, opening = arm.kinematics.spheres, arm.gripper_fraction()

        def near(points: Points, margin_m: float) -> Flags:
            return np.asarray(
                np.any([model.covers(points, row, opening, margin_m=margin_m) for row in path], axis=0)
            )

        if not near(self.map.seen, _INSIDE_M).any():
            return self
        return attrs.evolve(self, map=self.map.without(functools.partial(near, margin_m=clearance_m)))

    def _released(self, look: Look, fingertips: Array) -> Surroundings:
        """The object is taken to be where it was let go, until a camera shows otherwise."""
        if not self.load:
            return self
        if not look.grip_goal:  # The fingers have closed, so it slipped out somewhere on the way.
            return Surroundings(self.map)
        return Surroundings(self.map.with_hidden(moved(fingertips, self.load.outline)))

    def saved(self) -> dict[str, Any]:
        views = [[view.empty_to_m, view.projection] for view in self.map.views]
        load = self.load and self.load.outline
        return {"seen": self.map.seen, "hidden": self.map.hidden, "views": views, "load": load}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Surroundings:
        known = ObstacleMap(saved["seen"], saved["hidden"], tuple(View(*each) for each in saved["views"]))
        return cls(known, None if saved["load"] is None else Load(saved["load"]))


@attrs.frozen
class _Body:
    """The arm as it was during a look."""

    model: ArmModel
    look: Look
    fingertips: Array

    def covers(self, points: Points, margin_m: float) -> Flags:
        return self.model.covers(points, self.look.joints, self.look.opening, margin_m=margin_m)

    def load_covers(self, load: Load, points: Points, margin_m: float) -> Flags:
        in_hand = relative_to(self.fingertips, points)
        spheres = load.shape.spheres
        near = np.flatnonzero((np.abs(in_hand) < np.abs(spheres).max() * 2 + margin_m).all(axis=1))
        covered = np.zeros(len(points), bool)
        covered[near] = (cdist(in_hand[near], spheres[:, :3]) < spheres[:, 3] + margin_m).any(axis=1)
        return covered

    def can_reach(self, points: Points) -> Flags:
        chain = self.model.chain
        reach_m = np.linalg.norm([*chain.origins[1:, :3, 3], chain.tip[:3, 3]], axis=1).sum() + _REACH_SPARE_M
        reach_m += (chain.upper - chain.lower)[chain.slides].sum()
        within: Flags = (
            np.square(points - chain.origins[0, :3, 3].astype(np.float32)).sum(axis=1) < reach_m**2
        )
        return within


def _load(outline: Points) -> Load:
    return Load(outline[one_per_cell(outline, _OUTLINE_CELL_M)])


def _trimmed(load: Load, fingertips: Array, views: Sequence[View]) -> Load | None:
    """Less the parts that turn out not to have come along. With none left, the object must be found again."""
    empty = shown_empty(views, moved(fingertips, load.outline))
    if empty.mean() < 0.05:  # Covering an outline with spheres takes time.
        return load
    return Load(load.outline[~empty]) if (~empty).sum() > 8 else None


def _grown(load: Load, new: Surfaces, body: _Body, earlier: Sequence[View]) -> tuple[Load, Surfaces]:
    """New surfaces that are joined to the object, where there was nothing before, came there with the hand."""
    new = new[~body.load_covers(load, new.points, _HELD_SHELL_M + new.noise_m.max(initial=0))]
    carried = shown_empty(earlier, new.points)
    if carried.any():
        carried[carried] = attached(new.points[carried], moved(body.fingertips, load.outline))
    if carried.any():
        load = _load(np.vstack([load.outline, relative_to(body.fingertips, new.points[carried])]))
    return load, new[~carried]
