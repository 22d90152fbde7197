"""How much margin a path must leave: the most in open space, and none where it grasps, places or starts."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from gap_motion import HELD, Allowance, ArmModel, Checker, Cloud, Held, Hit, Solid
from gap_robot_connector.arm import Array
from gap_robot_connector.avoidance.declared import GRASPED, HIDDEN, SEEN, SHADOW, SUPPORT, TABLE
from gap_robot_connector.mapping.depth import NO_POINTS, Flags, Points, moved
from gap_robot_connector.mapping.held import along_fingers, between_fingers, half_gap_m, within_gap
from gap_robot_connector.paths import subdivided

_SAMPLE_RAD = 0.015
_TINY_M, _ROUGHNESS_M = 0.001, 0.004
_POINT_SPACING_M = 0.002
"""With less margin than this, a fingertip could pass between the points of a surface."""
_UPRIGHT_COSINE = 0.999
_DROP_M = 0.1
"""A held object this near above a surface is being set down on it, or dropped into a container."""
_SUPPORT_M = 0.015
"""What is less than this above the lowest point of the held object's spheres is under the object."""

# How far spheres may sink into what their part only touches. They stand out from the part, and readings are noisy.
_FINGERS_IN_SEEN_M = 0.002
_HELD_IN_SEEN_M, _HELD_IN_HIDDEN_M = 0.002, 0.008
_HELD_IN_SUPPORT_M, _HELD_IN_TABLE_M = 0.012, 0.024
"""A target for placing may be a little too low. The force of the contact then ends the motion."""


class Margin(enum.Enum):
    """A share of the clearance."""

    FULL = 1.0
    REDUCED = 0.4


@attrs.frozen(eq=False)
class Layer:
    """Points of the map that are one obstacle."""

    name: str
    points: Points

    @functools.cached_property
    def cloud(self) -> Cloud:
        return Cloud(self.points, self.name)


@attrs.define(eq=False)
class Clearance:
    """The arm among its obstacles, for one motion from `start`."""

    model: ArmModel
    solids: Sequence[Solid]
    layers: Mapping[str, Layer]
    start: Array
    openings: Sequence[float]
    held: Held | None
    clearance_m: float
    table_z: float
    _checkers: dict[Margin, Checker] = attrs.field(factory=dict, init=False)
    _ends: dict[bytes, Callable[..., Checker]] = attrs.field(factory=dict, init=False)

    def checker(self, margin: Margin) -> Checker:
        if margin not in self._checkers:
            self._checkers[margin] = self.new_checker(margin, self.model)
        return self._checkers[margin]

    def new_checker(
        self,
        margin: Margin,
        model: ArmModel,
        more: Sequence[Solid | Cloud] = (),
        allowances: Sequence[Allowance] = (),
        layers: Mapping[str, Layer] | None = None,
    ) -> Checker:
        clouds = [each.cloud for each in (layers or self.layers).values() if len(each.points)]
        # The table's place is known exactly, and fingers work right down on it.
        on_table = [Allowance(self._fingers, [TABLE], _TINY_M)]
        # What turns on the first joint stands on the table, and keeps its height.
        upright = abs(model.chain.origins[0, 2, 2]) > 0.999 and not model.chain.slides[0]
        foot = Allowance([each.name for each in model.links if each.frame == 1 and upright], [TABLE])
        return Checker(
            model,
            [*self.solids, *clouds, *more],
            opening=self.openings,
            held=self.held,
            margin_m=self.clearance_m * margin.value,
            allowances=[foot, *(on_table if margin is Margin.REDUCED else ()), *allowances],
        )

    def leaving(self, margin: Margin) -> Checker:
        """For the first stretch of a path. Whatever the arm is too near at its start, it may leave."""
        checker = self._beside(self.start, margin, leaving=True)
        if not (hit := checker.hit(self.start)):
            return checker
        if margin is Margin.REDUCED and hit.link in self.model.hand:
            # Points make a rough surface, along which the hand cannot slide without coming nearer.
            margin_m = min(max(hit.distance_m, -_ROUGHNESS_M) - _ROUGHNESS_M, 0)
            brushing = Allowance(self.model.hand, (SEEN, HIDDEN), margin_m)
            checker = self._end(self.start, leaving=True)(-math.inf, brushing)
        return checker.relaxed_at(self.start)

    def arriving(self, joints: Array, margin: Margin) -> Checker:
        """For the last stretch of a path to there."""
        return self._beside(joints, margin, leaving=False)

    def hit(self, waypoints: Array, margin: Margin, *, from_start: bool = True) -> Hit | None:
        """The first place where a path lacks `margin`, apart from the stretches at its ends that lack full margin."""
        full = self.checker(Margin.FULL)
        if full.path_free(waypoints):
            return None
        rows = subdivided(waypoints, _SAMPLE_RAD)
        first = next((at for at in range(len(rows)) if full.path_free(rows[at : at + 1])), len(rows))
        hit = None
        if first:
            hit = (self.leaving(margin) if from_start else self.arriving(rows[0], margin)).hit(
                rows[: first + 1]
            )
        if first == len(rows):  # The two stretches meet.
            return hit and self.arriving(rows[-1], margin).hit(rows[int(hit.at) :])
        last = next(at for at in reversed(range(len(rows))) if full.path_free(rows[at : at + 1]))
        hit = hit or self.checker(margin).hit(rows[first : last + 1])
        return hit or (self.arriving(rows[-1], margin).hit(rows[last:]) if last < len(rows) - 1 else None)

    def hit_behind_the_hand(self, waypoints: Array, *, until_contact: bool) -> Hit | None:
        """For a motion that is meant to touch with the hand or its load. `until_contact` ends it where they do."""
        hand = Allowance([*self.model.hand, HELD], None, -math.inf)
        hit = self.new_checker(Margin.REDUCED, self.model, (), [hand]).relaxed_at(self.start).hit(waypoints)
        if not (hit and until_contact):
            return hit
        only_hand = [Allowance(), attrs.evolve(hand, margin_m=-_FINGERS_IN_SEEN_M)]
        contact = (
            self.new_checker(Margin.REDUCED, self.model, (), only_hand).relaxed_at(self.start).hit(waypoints)
        )
        return None if contact and contact.at < hit.at else hit

    def spheres(self, path: Array) -> tuple[Array, int]:
        """Rows x spheres x 4 for the arm along a path, and how many spheres, the last ones, are the held object's."""
        body = self.model.body(self.openings[0], self.held)
        is_held = (np.array(body.names) == HELD)[body.owners]
        order = np.concatenate([np.flatnonzero(body.leaves & each) for each in (~is_held, is_held)])
        placed = [
            np.column_stack([body.centers(frames), body.spheres["radius"]])[order]
            for frames in self.model.chain.frames(path)
        ]
        return np.array(placed), int((body.leaves & is_held).sum())

    @property
    def _fingers(self) -> tuple[str, ...]:
        return self.model.fingers or self.model.hand

    def _is_round_something(self, pose: Array, leaving: bool) -> bool:
        gap_m = half_gap_m(self.model, self.openings[-1])
        # An object that was just let go is known only as hidden.
        layers = [each for name, each in self.layers.items() if leaving or name == SEEN]
        return any(between_fingers(each.points, pose, gap_m).any() for each in layers)

    def _is_over_something(self, centres: Points, bottom_z: float) -> bool:
        points = self.layers[SEEN].points if SEEN in self.layers else NO_POINTS
        below = points[(points[:, 2] > bottom_z - _DROP_M) & (points[:, 2] < bottom_z + _SUPPORT_M)]
        aside_m = np.linalg.norm(below[:, :2] - centres[:, :2].mean(axis=0), axis=1)
        return bool(bottom_z - self.table_z < _DROP_M or (aside_m < _SUPPORT_M).any())

    def _beside(self, joints: Array, margin: Margin, *, leaving: bool) -> Checker:
        """With full margin, the hand comes no nearer to things than the end itself requires."""
        reduced = self.checker(Margin.REDUCED)
        if margin is Margin.FULL and reduced.path_free(joints[None]):
            return reduced
        end = self._end(joints, leaving=leaving)
        least_m = (self.clearance_m * Margin.REDUCED.value, _POINT_SPACING_M) if margin is Margin.FULL else ()
        careful = (each for each in map(end, least_m) if each.path_free(joints[None]))
        return next(careful, None) or end(-math.inf)

    def _end(self, joints: Array, *, leaving: bool) -> Callable[..., Checker]:
        pose = self.model.chain.fingertips([joints])[0]
        if (key := np.append(pose.round(3), leaving).tobytes()) not in self._ends:
            grasping = leaving if self.held else self._is_round_something(pose, leaving)
            self._ends[key] = self._touching(pose, grasping=grasping)
        return self._ends[key]

    def _touching(self, pose: Array, *, grasping: bool) -> Callable[..., Checker]:
        """Checkers of reduced margin that let fingers round an object, and a held object onto its support.

        The arguments are the least margin from the hand and its load to any other surface, and more allowances.
        """
        layers, fingers = dict(self.layers), self._fingers
        beside: list[Allowance] = []
        exempt: list[Allowance] = []
        if self.held:
            centres = moved(pose, self.held.spheres[:, :3].astype(np.float32))
            bottom_z = (centres[:, 2] - self.held.spheres[:, 3]).min()
            over_table_m = np.clip(
                bottom_z - self.table_z - _TINY_M, -_HELD_IN_TABLE_M, self.clearance_m * Margin.REDUCED.value
            )
            layers = _split(
                layers, SUPPORT, [SEEN, HIDDEN], lambda points: points[:, 2] < bottom_z + _SUPPORT_M
            )
            solids = [each.name for each in self.solids]
            # The corners of a held object are not well known, so only setting it down is worth a tight fit.
            placing = self._is_over_something(centres, bottom_z)
            aside_m = _TINY_M if placing else self.clearance_m * Margin.REDUCED.value
            beside += [
                Allowance(fingers, [SEEN], _POINT_SPACING_M),
                Allowance(fingers, [HIDDEN, SUPPORT], 0),
                Allowance([HELD], [SEEN, GRASPED], -_HELD_IN_SEEN_M if grasping else aside_m),
                Allowance([HELD], [HIDDEN, SHADOW], -_HELD_IN_HIDDEN_M),
                Allowance([HELD], solids, -_HELD_IN_SUPPORT_M),
            ]
            exempt += [
                Allowance([HELD], [SUPPORT], -_HELD_IN_SUPPORT_M),
                Allowance([HELD], [TABLE], over_table_m),
            ]
        if grasping:
            # One finger of a grasp is on the object's far side, in its shadow.
            gap_m = half_gap_m(self.model, self.openings[-1])
            layers = _split(layers, SHADOW, [HIDDEN], lambda points: along_fingers(points, pose, gap_m))
            layers = _split(
                layers, GRASPED, [SEEN], lambda points: within_gap(points, pose, gap_m + _FINGERS_IN_SEEN_M)
            )
            beside += [
                Allowance(self.model.hand, None, _POINT_SPACING_M),
                Allowance(fingers, [GRASPED, SUPPORT], -_FINGERS_IN_SEEN_M),
            ]
            exempt += [Allowance(fingers, [SHADOW], -math.inf), Allowance(fingers, [TABLE], _TINY_M)]
        if pose[2, 2] < -_UPRIGHT_COSINE and pose[2, 3] < self.table_z + _SUPPORT_M:
            # The workspace's floor keeps upright fingers off the table, with less to spare than their spheres take.
            exempt.append(Allowance(fingers, [TABLE], -_TINY_M))

        @functools.cache
        def checker(least_m: float, *more: Allowance) -> Checker:
            if not (beside or exempt or more):
                return self.checker(Margin.REDUCED)
            raised = [attrs.evolve(each, margin_m=max(each.margin_m, least_m)) for each in beside]
            return self.new_checker(Margin.REDUCED, self.model, (), [*raised, *exempt, *more], layers)

        return checker


def _split(
    layers: Mapping[str, Layer], name: str, sources: Sequence[str], chosen: Callable[[Points], Flags]
) -> dict[str, Layer]:
    """With the chosen points of some layers moved to a new one."""
    split, taken = dict(layers), [NO_POINTS]
    for source in filter(layers.__contains__, sources):
        points = layers[source].points
        if (flags := chosen(points)).any():
            split[source] = Layer(source, points[~flags])
            taken.append(points[flags])
    return {**split, name: Layer(name, np.vstack(taken))}
