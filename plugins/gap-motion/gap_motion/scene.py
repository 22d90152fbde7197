"""Laying out an arm and its obstacles for compiled code, and explaining the hits that it finds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from gap_motion import layout
from gap_motion.arm import HELD, ArmModel, Body
from gap_motion.arrays import Array
from gap_motion.clouds import Cloud
from gap_motion.pairs import gaps
from gap_motion.shapes import Solid

_SLACK_M = 0.0003
"""How much nearer than at a contact a sphere may come. A planner is allowed half of it."""
_NUDGE_M = 1e-4


@attrs.frozen(eq=False)
class Contact:
    """The arguments of `Checker.relaxed_at`."""

    joints: Array
    links: NDArray[np.bool_]
    margin_m: float = -math.inf
    reach_m: float = 0.05


class SceneBuilder:
    def __init__(
        self,
        arm: ArmModel,
        body: Body,
        obstacles: Sequence[Solid | Cloud],
        margins: Array,
        step_m: float,
        step_rad: float,
    ) -> None:
        """`margins` has a row for each link of `body`, and a column for each obstacle."""
        if len(body.links) > layout.MAX_LINKS:
            raise ValueError(
                f"The arm has {len(body.links)} links with these openings. The most is {layout.MAX_LINKS}."
            )
        self.body = body
        self._chain = arm.chain
        self._obstacle_names = [each.name for each in obstacles]
        records, cells, present = _laid_out(obstacles)
        checked = (margins > -math.inf) & present & (body.links["frame"] > 0)[:, None]
        self._sources = np.nonzero(checked)[1]
        self._margins = margins[checked]
        records = records[self._sources]
        records["margin"] += self._margins
        links = body.links.copy()
        links["end"] = np.cumsum(checked.sum(axis=1))
        links["first"][1:] = links["end"][:-1]
        joints = arm.chain.records()
        space = np.zeros((4, layout.LANES), np.float32)
        space[layout.STEP_PER_JOINT, : len(joints)] = _levers(arm, body) / step_m
        space[layout.STEP_OVERALL] = 1 / step_rad
        space[layout.LOWER, : len(joints)], space[layout.UPPER, : len(joints)] = (
            arm.chain.lower,
            arm.chain.upper,
        )
        self._step_m = step_m
        reliefs, boxes = np.zeros(0, layout.RELIEF), layout.boxes_around(records)
        self._plain = layout.Scene(
            joints, space, links, body.spheres, reliefs, records, boxes, cells, _pairs(arm, body)
        )

    def scene(self, contacts: Sequence[Contact] = (), spare_m: float = 0.0) -> layout.Scene:
        """With `spare_m` it is stricter everywhere, so that what is free in it is free in the other at any step."""
        if not (contacts or spare_m):
            return self._plain
        obstacles, pairs, spheres = (
            self._plain.obstacles.copy(),
            self._plain.pairs.copy(),
            self.body.spheres.copy(),
        )
        obstacles["margin"] += spare_m
        pairs["margin"] += spare_m
        strict = self._plain._replace(
            obstacles=obstacles, boxes=layout.boxes_around(obstacles), pairs=pairs.copy()
        )
        if not contacts:
            return strict
        reliefs, relieved = [self._plain.reliefs], [np.zeros(0, int)]
        for contact in contacts:
            centers = self._centers(contact.joints)
            leaves, rows, depths = self._too_near(strict, centers)
            distances = self._margins[rows] + spare_m - depths
            forgiven = contact.links[self.body.owners[leaves]] & (distances >= contact.margin_m)
            leaves, rows, depths = leaves[forgiven], rows[forgiven], depths[forgiven]
            relief = np.zeros(len(leaves), layout.RELIEF)
            relief["center"], relief["obstacle"] = centers[leaves], rows
            relief["depth"] = depths + _slack(spare_m - depths, spare_m)
            relief["reach2"] = (
                contact.reach_m - (min(self._step_m, contact.reach_m / 2) if spare_m else 0)
            ) ** 2
            reliefs.append(relief)
            relieved.append(leaves)
            for row, _, _, distance in self._pairs_too_near(strict, centers):
                pair = pairs[row]
                if distance >= contact.margin_m and contact.links[[pair["first"], pair["second"]]].any():
                    pair["margin"] = min(pair["margin"], distance - _slack(distance, spare_m))
        leaves = np.concatenate(relieved)
        spheres["end"] = np.cumsum(np.bincount(leaves, minlength=len(spheres)))
        spheres["first"][1:] = spheres["end"][:-1]
        ordered = np.concatenate(reliefs, dtype=layout.RELIEF)[np.argsort(leaves, kind="stable")]
        return strict._replace(spheres=spheres, reliefs=ordered, pairs=pairs)

    def worst(self, scene: layout.Scene, joints: Array) -> tuple[str, str, bool, Array, float]:
        """The deepest hit that is not forgiven: the link, what it hits, whether that is a link, where, and how near."""
        names, centers, radii = self.body.names, self._centers(joints), scene.spheres["radius"]
        # The compiled check rounds differently, so look a little farther than it does.
        leaves, rows, depths = self._too_near(scene, centers, _NUDGE_M)
        excess = depths - [_relief(scene, *each, centers) for each in zip(leaves, rows, strict=True)]
        pairs = self._pairs_too_near(scene, centers, _NUDGE_M)
        for row, leaf, other, distance in sorted(
            pairs, key=lambda each: each[3] - scene.pairs[each[0]]["margin"]
        )[:1]:
            if scene.pairs[row]["margin"] - distance > excess.max(initial=-math.inf):
                way = centers[leaf] - centers[other]
                position = centers[other] + way * radii[other] / max(np.linalg.norm(way), radii[other])
                return names[self.body.owners[leaf]], names[self.body.owners[other]], True, position, distance
        leaf, row, depth = (each[excess.argmax()] for each in (leaves, rows, depths))
        # The slope of the squared distance is twice the way from the nearest point.
        probes = centers[leaf] + np.vstack([np.eye(3), -np.eye(3)]) * _NUDGE_M
        squared = _squared_distances(scene, np.full(6, row), probes, np.full(6, math.inf))
        way = (squared[:3] - squared[3:]) / (4 * _NUDGE_M)
        grown_m = scene.obstacles[row]["margin"] - self._margins[row]
        position = centers[leaf] - way * max(1 - grown_m / max(np.linalg.norm(way), 1e-9), 0)
        name = self._obstacle_names[self._sources[row]]
        return names[self.body.owners[leaf]], name, False, position, float(self._margins[row] - depth)

    def _centers(self, joints: Array) -> Array:
        return self.body.centers(self._chain.frames(joints))

    def _too_near(
        self, scene: layout.Scene, centers: Array, extra_m: float = 0.0
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], Array]:
        """Each sphere and row of obstacles that are within their margin, and by how much."""

        def within(
            spheres: NDArray[np.intp], rows: NDArray[np.intp]
        ) -> tuple[NDArray[np.intp], NDArray[np.intp], Array]:
            reach = scene.spheres["radius"][spheres] + scene.obstacles["margin"][rows]
            depths = reach - np.sqrt(_squared_distances(scene, rows, centers[spheres], reach + 2 * _NUDGE_M))
            near = depths > -extra_m
            return spheres[near], rows[near], depths[near]

        links = scene.links
        roots, rows, _ = within(
            np.repeat(links["root"], links["end"] - links["first"]), np.arange(len(scene.obstacles))
        )
        leaves = np.flatnonzero(self.body.leaves)
        which, row = np.nonzero(self.body.owners[leaves, None] == self.body.owners[roots])
        return within(leaves[which], rows[row])

    def _pairs_too_near(
        self, scene: layout.Scene, centers: Array, extra_m: float = 0.0
    ) -> list[tuple[int, int, int, float]]:
        """Each row of pairs that is within its margin, its two nearest spheres, and their distance."""
        body, pairs, found = self.body, scene.pairs, []
        spheres = np.column_stack([centers, body.spheres["radius"]])
        bounds = spheres[body.links["root"]]
        for row in np.flatnonzero(
            gaps(bounds, bounds)[pairs["first"], pairs["second"]] < pairs["margin"] + extra_m
        ):
            first, second = (
                np.flatnonzero(body.leaves & (body.owners == pairs[row][key])) for key in ("first", "second")
            )
            distances = gaps(spheres[first], spheres[second])
            i, j = np.unravel_index(distances.argmin(), distances.shape)
            if distances[i, j] < pairs[row]["margin"] + extra_m:
                found.append((int(row), first[i], second[j], float(distances[i, j])))
        return found


def _slack(room_m: Array | float, spare_m: float) -> Array:
    """How much nearer a sphere may come. One that has `room_m` beyond the true margin keeps half of that room."""
    most_m = _SLACK_M / 2 if spare_m else _SLACK_M
    return np.where(room_m > 0, np.minimum(room_m / 2, most_m), most_m)


def _squared_distances(scene: layout.Scene, rows: NDArray[np.intp], centers: Array, reach: Array) -> Array:
    from gap_motion.kernels.collisions import measure

    squared = np.empty(len(rows))
    measure(scene.cells, scene.obstacles, rows, np.column_stack([centers, reach]), squared)
    return squared


def _relief(scene: layout.Scene, leaf: int, row: int, centers: Array) -> float:
    reliefs = scene.reliefs[scene.spheres[leaf]["first"] : scene.spheres[leaf]["end"]]
    within = np.linalg.norm(reliefs["center"] - centers[leaf], axis=1) < np.sqrt(reliefs["reach2"])
    return float(reliefs["depth"][within & (reliefs["obstacle"] == row)].max(initial=0))


def _laid_out(obstacles: Sequence[Solid | Cloud]) -> tuple[layout.Table, layout.Table, NDArray[np.bool_]]:
    """The obstacles' records, the cells of all the clouds, and which obstacles are not empty."""
    records = np.zeros(len(obstacles), layout.OBSTACLE)
    trees: list[layout.Table] = []
    present = np.ones(len(obstacles), bool)
    for index, each in enumerate(obstacles):
        if isinstance(each, Cloud):
            present[index] = len(each.tree)
            for root in each.tree[:1]:
                records[index] = (
                    np.eye(3),
                    root["center"],
                    root["half"],
                    0,
                    each.radius_m,
                    sum(map(len, trees)),
                )
            trees.append(each.tree)
        else:
            *half, rounding, radius = each.extent
            records[index] = each.pose[:3, :3].T, each.pose[:3, 3], half, rounding, radius, -1
    cells = (
        trees[0] if len(trees) == 1 else np.concatenate([np.zeros(0, layout.CELL), *trees], dtype=layout.CELL)
    )
    return records, cells, present


def _pairs(arm: ArmModel, body: Body) -> layout.Table:
    named, last = {frozenset(pair) for pair in arm.pairs}, len(arm.chain.names)
    rows = [
        (first, second, 0)
        for second, (other, frame) in enumerate(zip(body.names, body.links["frame"].tolist(), strict=True))
        for first, name in enumerate(body.names[:second])
        if frozenset((name, other)) in named or (name == HELD and frame < last)
    ]
    return np.array(rows, layout.PAIR)


def _levers(arm: ArmModel, body: Body) -> Array:
    """For each joint, the farthest that the middle of a sphere can move for one unit of it."""
    chain, frames = arm.chain, body.links["frame"][body.owners]
    travel = np.where(chain.slides, np.minimum(np.maximum(-chain.lower, chain.upper), 2 * np.pi), 0)
    levers, beyond = np.ones(len(chain.names)), np.zeros((0, 4))
    for joint in reversed(range(len(levers))):
        # Rows of a point in this joint's frame, and how far from it the spheres that it stands for can be.
        own = body.spheres["center"][frames == joint + 1]
        balls = np.vstack([beyond, np.column_stack([own, np.zeros(len(own))])])
        if not chain.slides[joint]:
            levers[joint] = (np.linalg.norm(balls[:, :2], axis=1) + balls[:, 3]).max(initial=0)
        reach = (np.linalg.norm(balls[:, :3], axis=1) + balls[:, 3]).max(initial=0) + travel[joint]
        beyond = np.array([[*chain.origins[joint, :3, 3], reach]])
    return levers
