"""Finding a free path in joint space, and making it short."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from gap_motion import layout
from gap_motion.arrays import Array, checked
from gap_motion.checker import Checker, Hit

_TRIES = 200
"""Samples between two looks at the clock."""
_FIRST_NODES = 256
_REFINEMENTS = 3
_ON_THE_EDGE = "The start or the goal is on the very edge of an obstacle's margin."


class NoPath(Exception):
    """No path was found. The text says why."""


class Blocked(NoPath):
    """The start, or every goal, is itself not free."""

    def __init__(self, end: str, hit: Hit) -> None:
        super().__init__(end, hit)
        self.end = end
        """"start" or "goal"."""
        self.hit = hit

    def __str__(self) -> str:
        return f"At the {self.end}, {self.hit}."


def plan(
    checker: Checker,
    start: ArrayLike,
    goals: ArrayLike,
    *,
    seed: int = 0,
    timeout_s: float = 2.0,
    poll: Callable[[], object] | None = None,
    spare_m: float = 0.001,
) -> Array:
    """A short free path, as rows of joint positions, from exactly `start` to exactly one of `goals`.

    `goals` is one set of joint positions, or rows of them with the best first. Those that are not free are left out.
    The path is two rows if the straight way is free. The same arguments give the same path.

    The search releases the GIL, and calls `poll` every few milliseconds: to cancel it, raise from there.
    It keeps `spare_m` more than the checker's margins, so that the path also passes checks at other steps.
    Raises `Blocked`, or `NoPath` after `timeout_s`.
    """
    count = len(checker.arm.chain.names)
    ends = np.concatenate(
        [checked("start", start, count)[None], checked("goals", np.atleast_2d(goals), -1, count)]
    )
    if len(ends) == 1:
        raise NoPath("There is no goal.")
    if spare_m:
        free = checker.free(ends)
        if not free.all():
            _check_ends(checker, ends)
            ends = ends[free]
    scene, state = checker.scene_for_planning(spare_m, ends), _state(seed).copy()
    for _ in range(_REFINEMENTS):
        path = _search(checker, scene, ends, state, timeout_s, poll)
        if not spare_m or checker.path_free(path):
            return path
        # Near an end that has little to spare, the path has grazed a margin between two checks.
        space = scene.space.copy()
        space[[layout.STEP_PER_JOINT, layout.STEP_OVERALL]] *= 4
        scene = scene._replace(space=space)
    raise NoPath(_ON_THE_EDGE)


def shorten(checker: Checker, path: ArrayLike, *, spare_m: float = 0.001) -> Array:
    """A path between the same ends that is no longer, and free if `path` is."""
    from gap_motion.kernels import search

    rows = checked("path", path, -1, len(checker.arm.chain.names))
    if len(rows) < 3:
        return rows
    scene = checker.scene_for_planning(spare_m, rows[[0, -1]])
    vectors = _vectors(rows, len(rows) + _FIRST_NODES)
    count = search.shorten(scene, vectors, len(rows))
    return _restored(checker, vectors[:count], rows[0], rows[-1])


def _search(
    checker: Checker,
    scene: layout.Scene,
    ends: Array,
    state: layout.Table,
    timeout_s: float,
    poll: Callable[[], object] | None,
) -> Array:
    from gap_motion.kernels import search

    vectors, count = _vectors(ends, len(ends)), ends.shape[1]
    room = _FIRST_NODES + len(ends) // layout.LANES * layout.LANES
    nodes, sizes = np.empty((room, 2), layout.NODE), np.zeros(3, np.int64)
    columns = np.empty((room // layout.LANES, 2, count, layout.LANES), np.float32)
    deadline = None
    while True:
        path = np.empty((2 * len(nodes), layout.LANES), np.float32)
        rows = search.search(scene, vectors, nodes, columns, sizes, state, _TRIES, path)
        if rows > 0:
            break
        if rows == search.BLOCKED:
            _check_ends(checker, ends)
            raise NoPath(_ON_THE_EDGE)
        if poll:
            poll()
        # The clock starts here because the first call may have had to compile.
        deadline = deadline or time.monotonic() + timeout_s
        if not time.monotonic() < deadline:
            raise NoPath(f"No path was found in {timeout_s:g} s.")
        if rows == search.FULL:
            nodes = np.concatenate([nodes, nodes], dtype=layout.NODE)
            columns = np.concatenate([columns, columns])
    goal = ends[1] if len(ends) == 2 else ends[1 + (vectors[1:] == path[rows - 1]).all(axis=1).argmax()]
    if rows > 2:
        rows = search.shorten(scene, path, rows)
    return _restored(checker, path[:rows], ends[0], goal)


def _check_ends(checker: Checker, ends: Array) -> None:
    if hit := checker.hit(ends[0]):
        raise Blocked("start", hit)
    if not checker.free(ends[1:]).any() and (hit := checker.hit(ends[1])):
        raise Blocked("goal", hit)


def _vectors(rows: Array, room: int) -> layout.Table:
    vectors = np.zeros((room, layout.LANES), np.float32)
    vectors[: len(rows), : rows.shape[1]] = rows
    return vectors


def _restored(checker: Checker, vectors: layout.Table, start: Array, goal: Array) -> Array:
    """Undo the rounding to float32 where it matters: at the ends, and at the joints' limits."""
    chain = checker.arm.chain
    path: Array = np.minimum(np.maximum(vectors[:, : len(start)], chain.lower), chain.upper)
    path[0], path[-1] = start, goal
    return path


@functools.lru_cache(maxsize=16)
def _state(seed: int) -> layout.Table:
    return np.random.default_rng(seed).random(layout.LANES, np.float32)
