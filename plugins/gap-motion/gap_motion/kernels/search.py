"""RRT-Connect and path shortening. Here a vector is one configuration, with a lane for each joint."""

from __future__ import annotations

import math

import numpy as np

from gap_motion.kernels.collisions import checks_needed, hits
from gap_motion.kernels.compiling import helper, inlined, kernel
from gap_motion.kernels.frames import BLOCK
from gap_motion.kernels.vectors import Lanes, lane, lanes, load, stack, store
from gap_motion.layout import LANES, LOWER, UPPER, Scene, Table

SEARCHING, FULL, BLOCKED = 0, -1, -2

_RANGE = 0.49
"""The longest edge of a tree, in radians."""
_WINDOW, _WIDENING = 0.7, 0.002
"""Samples lie this far round the ends' joint positions at first, and this much farther with each try."""
_ROUNDS = 3
_FAR = 1e9
_NO_PARENT = -1
_ORDINALS = np.arange(1, LANES + 1, dtype=np.float32)
_IRRATIONALS = (np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53]) % 1).astype(np.float32)


@inlined
def _length(move: Lanes) -> float:
    return math.sqrt(sum(move * move))


@inlined
def _draw(state: Table) -> Lanes:
    """Numbers from 0 to 1, from a sequence that fills space more evenly than random ones do."""
    numbers = load(state, 0) + load(_IRRATIONALS, 0)
    numbers = numbers - math.floor(numbers)
    store(state, 0, numbers)
    return numbers


@helper
def _free(scene: Scene, start: Lanes, end: Lanes) -> bool:
    """Check an edge, but for its start. Each block spans all of it, so the first finds most hits."""
    move, block = end - start, stack(np.float32(0), BLOCK)
    blocks = (checks_needed(scene.space, move) + LANES - 1) // LANES
    for index in range(blocks):
        parts = (load(_ORDINALS, 0) - index / blocks) * (1 / LANES)
        for joint in range(len(scene.joints)):
            store(block, joint, parts * lane(move, joint) + lane(start, joint))
        if hits(scene, block):
            return False
    return True


@inlined
def _add(nodes: Table, columns: Table, sizes: Table, tree: int, joints: Lanes, parent: int) -> int:
    index: int = sizes[tree]
    sizes[tree] += 1
    node = nodes[index, tree]
    store(node.joints, 0, joints)
    node.parent = parent
    for joint in range(columns.shape[2]):
        if not index % LANES:
            store(columns, (index // LANES * 2 + tree) * columns.shape[2] + joint, lanes(_FAR))
        columns[index // LANES, tree, joint, index % LANES] = lane(joints, joint)
    return index


@inlined
def _nearest(columns: Table, size: int, tree: int, joints: Lanes) -> int:
    """`columns` holds the nodes again, with a lane for each, so that LANES of them are measured at once."""
    least, nearest = np.float32(np.inf), 0
    for group in range((size + LANES - 1) // LANES):
        distances = lanes(0)
        for joint in range(columns.shape[2]):
            apart = load(columns, (group * 2 + tree) * columns.shape[2] + joint) - lane(joints, joint)
            distances = distances + apart * apart
        if distances < least:
            for each in range(LANES):
                if lane(distances, each) < least:
                    least, nearest = lane(distances, each), group * LANES + each
    return nearest


@helper
def _grow(
    scene: Scene, nodes: Table, columns: Table, sizes: Table, tree: int, target: Lanes
) -> tuple[int, bool]:
    """Go from the nearest node towards `target` for as long as that is free. Gives the last node, and if it arrived."""
    at = _nearest(columns, sizes[tree], tree, target)
    near = load(nodes[at, tree].joints, 0)
    steps = int(_length(target - near) / _RANGE) + 1
    move = (target - near) * (1 / steps)
    while steps and sizes[tree] < len(nodes) and _free(scene, near, near + move):
        near, steps = near + move, steps - 1
        at = _add(nodes, columns, sizes, tree, near, at)
    return at, not steps


@kernel
def search(
    scene: Scene,
    ends: Table,
    nodes: Table,
    columns: Table,
    sizes: Table,
    state: Table,
    tries: int,
    path: Table,
) -> int:
    """Grow a tree from the first of `ends` and one from the others, for some more `tries` or until one is full.

    `sizes` holds the two trees' sizes and the tries so far. Returns how many rows of `path` it filled,
    or else one of the constants above.
    """
    start = low = high = load(ends, 0)
    for index in range(len(ends)):
        low, high = min(low, load(ends, index)), max(high, load(ends, index))
    if not sizes[0]:
        for index in range(len(ends)):
            end = load(ends, index)
            if _free(scene, end, end):
                _add(nodes, columns, sizes, min(index, 1), end, _NO_PARENT)
            elif not index:
                return BLOCKED
        if not sizes[1]:
            return BLOCKED
        if _free(scene, start, load(nodes[0, 1].joints, 0)):
            store(path, 0, start)
            store(path, 1, load(nodes[0, 1].joints, 0))
            return 2

    for _ in range(tries):
        if max(sizes[0], sizes[1]) == len(nodes):
            return FULL
        tree = 0 if sizes[0] < sizes[1] else 1
        size, sizes[2] = sizes[tree], sizes[2] + 1
        # Most paths stay near their ends, and a joint that can turn twice round gains nothing by it.
        window = min(lanes(_WINDOW + _WIDENING * sizes[2]), math.pi)
        least, most = (
            max(low - window, load(scene.space, LOWER)),
            min(high + window, load(scene.space, UPPER)),
        )
        added, _ = _grow(scene, nodes, columns, sizes, tree, least + (most - least) * _draw(state))
        if sizes[tree] == size:
            continue
        reached, met = _grow(scene, nodes, columns, sizes, 1 - tree, load(nodes[added, tree].joints, 0))
        if not met:
            continue

        at, onward = (nodes[reached, 0].parent, added) if tree else (added, nodes[reached, 1].parent)
        count, back = 0, at
        while back >= 0:
            count, back = count + 1, nodes[back, 0].parent
        for row in range(count - 1, -1, -1):
            store(path, row, load(nodes[at, 0].joints, 0))
            at = nodes[at, 0].parent
        while onward >= 0:
            store(path, count, load(nodes[onward, 1].joints, 0))
            count, onward = count + 1, nodes[onward, 1].parent
        return count
    return SEARCHING


@kernel
def shorten(scene: Scene, path: Table, count: int) -> int:
    """Shorten the first `count` rows of `path` in place, and return how many there are then."""
    for turn in range(_ROUNDS + 1):
        kept, at = 1, 0
        while at < count - 1:
            to = count - 1
            while to > at + 1 and not _free(scene, load(path, kept - 1), load(path, to)):
                to -= 1
            store(path, kept, load(path, to))
            kept, at = kept + 1, to
        count = kept
        if count == 2 or turn == _ROUNDS:
            break
        row = 1
        while row < count - 1 and count < len(path):
            before, corner, after = load(path, row - 1), load(path, row), load(path, row + 1)
            part = 0.5
            while part > 0.1:
                first, second = corner + (before - corner) * part, corner + (after - corner) * part
                if _length(first - corner) + _length(second - corner) - _length(first - second) < 0.02:
                    break
                if _free(scene, first, second):
                    for each in range(count, row, -1):
                        store(path, each, load(path, each - 1))
                    store(path, row, first)
                    store(path, row + 1, second)
                    count, row = count + 1, row + 1
                    break
                part /= 2
            row += 1
    return count
