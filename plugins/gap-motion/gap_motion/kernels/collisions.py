"""Collision checks of LANES configurations at once. Each returns at the first hit in any lane."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from gap_motion.kernels.compiling import helper, inlined, kernel
from gap_motion.kernels.frames import BLOCK, FRAMES, blank_frame, place_frames, turned
from gap_motion.kernels.vectors import (
    Lanes,
    Pointer,
    Points,
    dot,
    is_less,
    lane,
    lanes,
    load,
    load_columns,
    lowest_bit,
    middle_lane,
    points,
    stack,
    store,
)
from gap_motion.layout import LANES, MAX_LINKS, STEP_OVERALL, STEP_PER_JOINT, Scene, Table

Record: TypeAlias = Any


@inlined
def _distance2(cells: Table, obstacle: Record, center: Points, reach2: Lanes, exact: bool) -> Lanes:
    """The squared distance to an obstacle, where that is under `reach2`. Unless `exact`, one such lane will do."""
    if obstacle.root < 0:
        offset, axes, half = center - obstacle.center, obstacle.axes, obstacle.half
        x = max(abs(dot(offset, axes[0])) - half[0], 0)
        y = max(abs(dot(offset, axes[1])) - half[1], 0)
        z = max(abs(dot(offset, axes[2])) - half[2], 0)
        around2 = x * x + y * y
        if obstacle.rounding:
            around = max(math.sqrt(around2) - obstacle.rounding, 0)
            around2 = around * around
        return around2 + z * z
    at = 0
    while True:
        cell = cells[obstacle.root + at]
        beyond = max(abs(center - cell.center) - cell.half, 0)
        distance2, at = dot(beyond, beyond), cell.skip
        if distance2 < reach2:
            if cell.child:
                at = cell.child
            elif exact:
                reach2 = min(distance2, reach2)
            else:
                return distance2
        if not at:
            return reach2


@inlined
def _overlaps(spheres: Table, root: int, center: Points, radius: float, every_lane: bool) -> int:
    """The lanes in which a ball overlaps a tree of spheres. Unless `every_lane`, one will do."""
    found, at, end = 0, root, root + spheres[root].size
    while at < end and (every_lane or not found):
        sphere = spheres[at]
        offset, reach = center - sphere.center, max(lanes(sphere.radius + radius), 0)
        touching = dot(offset, offset) < reach * reach
        if sphere.size == 1:
            found |= touching
        at += 1 if touching else sphere.size
    return found


@inlined
def _nearby(boxes: Table, first: int, centers: Points, radius: float) -> int:
    """A bit for each of LANES obstacles from `first` on, set if it reaches a ball round the spheres of all lanes."""
    middle = middle_lane(centers)
    reach = (
        load_columns(boxes, 15, 1, first) + radius + math.sqrt(max(dot(centers - middle, centers - middle)))
    )
    offset = middle - load_columns(boxes, 9, 3, first)
    x = dot(offset, load_columns(boxes, 0, 3, first))
    y = dot(offset, load_columns(boxes, 3, 3, first))
    z = dot(offset, load_columns(boxes, 6, 3, first))
    beyond = max(abs(points(x, y, z)) - load_columns(boxes, 12, 3, first), 0)
    bits: int = dot(beyond, beyond) < reach * reach
    return bits


@helper
def hits(scene: Scene, block: Pointer) -> bool:
    """Whether any configuration of a block is in collision."""
    spheres, links = scene.spheres, scene.links
    frames, centers = stack(blank_frame(), FRAMES), stack(points(0, 0, 0), MAX_LINKS)
    place_frames(scene.joints, block, frames)

    for index in range(len(links)):
        link = links[index]
        frame, bound = frames[link.frame], spheres[link.root]
        middle = centers[index] = frame[3] + turned(frame, bound.center)
        first, nearby = link.first - LANES, 0
        while nearby or first + LANES < link.end:
            if not nearby:
                first += LANES
                nearby = _nearby(scene.boxes, first, middle, bound.radius)
                continue
            which, nearby = first + lowest_bit(nearby), nearby & (nearby - 1)
            if which >= link.end:
                break
            obstacle = scene.obstacles[which]
            reach = max(lanes(bound.radius + obstacle.margin), 0)
            if not _distance2(scene.cells, obstacle, middle, reach * reach, False) < reach * reach:
                continue
            at = link.root + (bound.size > 1)
            while at < link.root + bound.size:
                sphere = spheres[at]
                center = frame[3] + turned(frame, sphere.center)
                depth = lanes(0)
                for each in range(sphere.first, sphere.end):
                    relief = scene.reliefs[each]
                    if relief.obstacle == which:
                        moved = center - relief.center
                        depth = max(depth, is_less(dot(moved, moved), relief.reach2) * relief.depth)
                reach = max(sphere.radius + obstacle.margin - depth, 0)
                if not _distance2(scene.cells, obstacle, center, reach * reach, False) < reach * reach:
                    at += sphere.size
                elif sphere.size == 1:
                    return True
                else:
                    at += 1

    for index in range(len(scene.pairs)):
        pair = scene.pairs[index]
        link, other = links[pair.first], links[pair.second]
        apart = centers[pair.first] - centers[pair.second]
        span = spheres[link.root].radius + spheres[other.root].radius + pair.margin
        if not dot(apart, apart) < span * span:
            continue
        frame, base = frames[link.frame], frames[other.frame]
        at = link.root + 0
        while at < link.root + spheres[link.root].size:
            sphere = spheres[at]
            offset = frame[3] - base[3] + turned(frame, sphere.center)
            center = points(dot(offset, base[0]), dot(offset, base[1]), dot(offset, base[2]))
            if not _overlaps(spheres, other.root, center, sphere.radius + pair.margin, False):
                at += sphere.size
            elif sphere.size == 1:
                return True
            else:
                at += 1
    return False


@inlined
def checks_needed(space: Table, move: Lanes) -> int:
    overall = move * load(space, STEP_OVERALL)
    return int(max(sum(abs(move) * load(space, STEP_PER_JOINT)), math.sqrt(sum(overall * overall)))) + 1


@kernel
def first_hit(scene: Scene, path: Table) -> float:
    """How many rows along a path the first hit is, or -1."""
    count = len(scene.joints)
    block, moves, places = stack(np.float32(0), BLOCK), stack(np.float32(0), LANES), stack(0.0, LANES)
    store(moves, 0, lanes(0))
    filled = 0
    for row in range(len(path)):
        for joint in range(count):
            moves[joint] = path[row, joint] - path[max(row - 1, 0), joint]
        steps = checks_needed(scene.space, load(moves, 0))
        for step in range(steps - 1, -1, -1):
            back = step / steps
            places[filled] = row - back
            for joint in range(count):
                position = path[row, joint] - back * moves[joint]
                if not filled:  # The last block may not fill up.
                    store(block, joint, lanes(position))
                block[joint * LANES + filled] = position
            filled += 1
            if filled < LANES and (step or row < len(path) - 1):
                continue
            if hits(scene, block):
                single = stack(np.float32(0), BLOCK)
                for each in range(filled):
                    for joint in range(count):
                        store(single, joint, lanes(block[joint * LANES + each]))
                    if hits(scene, single):
                        return float(places[each])
            filled = 0
    return -1.0


@kernel
def measure(cells: Table, obstacles: Table, which: Table, queries: Table, squared: Table) -> None:
    """For each row of x, y, z and reach, the squared distance to its obstacle, where that is within reach."""
    for index in range(len(queries)):
        center = points(queries[index, 0], queries[index, 1], queries[index, 2])
        reach = lanes(queries[index, 3])
        squared[index] = lane(_distance2(cells, obstacles[which[index]], center, reach * reach, True), 0)


@kernel
def mark_covered(links: Table, spheres: Table, cloud: Table, margin: float, covered: Table) -> None:
    """Mark the points that lie in any sphere. Here the spheres are in the world, and the lanes are points."""
    columns = stack(np.float32(0), BLOCK)
    for first in range(0, len(cloud), LANES):
        count = min(LANES, len(cloud) - first)
        for each in range(LANES):
            for axis in range(3):
                columns[axis * LANES + each] = cloud[first + min(each, count - 1), axis]
        center, found = points(load(columns, 0), load(columns, 1), load(columns, 2)), 0
        for index in range(len(links)):
            found |= _overlaps(spheres, links[index].root, center, margin, True)
        for each in range(count if found else 0):
            covered[first + each] = found >> each & 1
