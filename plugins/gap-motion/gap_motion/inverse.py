"""Joint positions that put the fingertips at a pose."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gap_motion import layout
from gap_motion.arrays import LARGEST, Array, checked, checked_pose
from gap_motion.chain import Chain
from gap_motion.layout import LANES

_CLOSE_M = 1e-4
_BLOCKS = 40
"""A pose is out of reach if this many blocks of guesses all miss it."""
_PULLS, _PULL = 20, 0.7
_DIFFERENT_RAD = 0.2
_NEAR_RAD = 1.0
"""Random guesses do not improve on a solution that is this near."""
_SPREADS = np.linspace(0, 1, LANES) ** 0.5
"""How far each of the first guesses is from the given joint positions, as a part of the way to a random one."""

_KNOT_M, _KNOT_RAD = 0.025, 0.15
"""The widest spacing of solutions along a line."""
_JUMP_RAD = 0.6
"""A joint that turns more than this in that distance is passing a singularity."""
_STRAY_M, _STRAY_RAD = 2e-4, 5e-3
_LINE_PULLS = np.array([0.05, 0, 0.2, *np.linspace(0.1, 0.5, LANES - 3)])


class InverseKinematics:
    """Solutions are within the limits, and within 0.1 mm. Obstacles are not its concern: filter with a checker."""

    def __init__(
        self, chain: Chain, posture: ArrayLike | None = None, *, tolerance_rad: float = 1e-3
    ) -> None:
        """Along a line, an arm with joints to spare leans towards `posture`: by default, the middle of its limits.

        An arm of fewer than six joints cannot take every rotation. It reaches the position with the nearest rotation
        that it can, which counts as a solution if it is within `tolerance_rad`.
        """
        self.chain = chain
        self._middle = np.mean(chain.bounds(), axis=0)
        self._posture = self._middle if posture is None else checked("posture", posture, len(chain.names))
        self._tolerance_rad = tolerance_rad
        self._is_short = len(chain.names) < 6
        self._joints, self._tip = chain.records(), layout.placed(chain.tip[None])
        self._periods = np.where(chain.slides, 0, 2 * np.pi)

    def solve(self, target: ArrayLike, near: ArrayLike, *, seed: int = 0) -> Array | None:
        """The solution nearest to the joint positions `near`, or None if the pose is out of reach."""
        rows = self.solutions(target, near, count=1, seed=seed)
        return rows[0] if len(rows) else None

    def solutions(self, target: ArrayLike, near: ArrayLike, *, count: int = 8, seed: int = 0) -> Array:
        """Up to `count` different solutions as rows, the nearest first. `seed` chooses the random guesses."""
        near = checked("near", _capped(near), len(self._middle))
        targets = layout.placed(checked_pose(_capped(target))[None])
        blocks = self._attempts(targets, near, seed, spread=count > 1)
        rows = next(blocks)
        if count > 1 or not (((rows - near) ** 2).sum(axis=1) < _NEAR_RAD**2).any():
            rows = np.vstack([rows, *itertools.islice(blocks, 1 + count // 4)])
        if not len(rows):
            rows = next((each for each in blocks if len(each)), rows)
        rows = self._turned_nearest(rows, near)
        rows = rows[np.argsort(((rows - near) ** 2).sum(axis=1), kind="stable")]
        chosen: list[Array] = []
        while len(rows):
            chosen.append(rows[0])
            if len(chosen) == count:
                break
            apart = rows - rows[0]
            rows = rows[np.abs(apart - self._whole_turns(apart)).max(axis=1) > _DIFFERENT_RAD]
        return np.reshape(chosen, (-1, len(near)))

    def line(self, target: ArrayLike, start: ArrayLike) -> Array | None:
        """Rows of joint positions, after `start`, that take the fingertips straight to `target`, turning evenly.

        Between rows they stray by at most 0.2 mm. An arm of fewer than six joints keeps only the position on the way.
        None if a limit or a singularity is in the way.
        """
        start, target = checked("start", start, len(self._middle)), checked_pose(_capped(target))
        here = self.chain.fingertips(start[None])[0]
        axis, angle = _axis_and_angle(here[:3, :3].T @ target[:3, :3])
        span = max(np.linalg.norm(target[:3, 3] - here[:3, 3]) / _KNOT_M, angle / _KNOT_RAD)
        if span > 1000:
            return None
        knots = int(span) + 1
        # Each lane spends the spare joints in its own way, in case the first way runs into a limit.
        anchors = self._guesses(start, 0, 1)
        anchors[:3] = self._posture, self._posture, self._middle
        for parts in (1, 2, 4, 16, 64):
            poses = _between(here, target, axis, angle, 2 * knots * parts)
            pull, pulls = (0, _PULLS) if self._is_short else (_LINE_PULLS * span / (knots * parts), 1)
            guesses = np.tile(start, (LANES, 1))
            found, reached = self._descend(layout.placed(poses[2::2]), guesses, anchors, pull, pulls)
            paths = np.concatenate([np.broadcast_to(start, (1, *found.shape[1:])), found]).swapaxes(0, 1)
            turns = np.abs(np.diff(paths[:, ::parts], axis=1))
            usable = np.flatnonzero(reached.all(axis=0) & (turns.max(axis=(1, 2)) <= _JUMP_RAD))
            if not len(usable) and parts > 2:
                break
            if len(usable):
                best = usable[np.linalg.norm(turns[usable], axis=2).sum(axis=1).argmin()] if usable[0] else 0
                path: Array = paths[best]
                if self._is_straight(path, poses[1::2]):
                    return path[1:]
        return None

    def _attempts(self, targets: layout.Table, near: Array, seed: int, spread: bool) -> Iterator[Array]:
        """The solutions from one block of guesses after another."""
        anchors = np.broadcast_to(near, (LANES, len(near)))
        for block in range(_BLOCKS):
            guesses = self._guesses(near, seed, block)
            if not block:
                guesses = near + (guesses - near) * _SPREADS[:, None]
                guesses[-1] = self._posture
            # Without the pull, spare joints end up anywhere, which is what a planner wants.
            pull = 0 if spread and block > 1 else _PULL
            found, reached = self._descend(targets, guesses, anchors, pull, _PULLS)
            yield found[reached]

    def _guesses(self, near: Array, seed: int, block: int) -> Array:
        lower, upper = self.chain.bounds(near)
        guesses: Array = lower + (upper - lower) * _random(seed)[block, :, : len(near)]
        return guesses

    def _descend(
        self, targets: layout.Table, guesses: Array, anchors: Array, pull: ArrayLike, pulls: int
    ) -> tuple[Array, NDArray[np.bool_]]:
        """For each target and guess, the joint positions that it came to, and whether they will do."""
        from gap_motion.kernels.descent import descend

        count = len(self._middle)
        pulled = np.empty((count + 1, LANES), np.float32)
        pulled[:-1], pulled[-1] = anchors.T, pull
        found = np.empty((len(targets), count + 2, LANES), np.float32)
        block = np.array(guesses.T, np.float32, order="C")
        descend(
            self._joints, self._tip, targets, block, pulled, pulls, 0.01 if self._is_short else 0.3, found
        )
        if self._is_short:
            found[:-1, -1] = 0
        rows = np.minimum(np.maximum(found[:, :count].swapaxes(1, 2), self.chain.lower), self.chain.upper)
        return rows, (found[:, -2] < _CLOSE_M) & (found[:, -1] < self._tolerance_rad)

    def _turned_nearest(self, rows: Array, near: Array) -> Array:
        """Add or take whole turns wherever that brings a hinge nearer within its limits."""
        turned = rows + self._whole_turns(near - rows)
        return np.where((self.chain.lower <= turned) & (turned <= self.chain.upper), turned, rows)

    def _whole_turns(self, moves: Array) -> Array:
        turns: Array = np.round(moves / (2 * np.pi)) * self._periods
        return turns

    def _is_straight(self, path: Array, halfway: Array) -> bool:
        error = self.chain.fingertips((path[1:] + path[:-1]) / 2) - halfway
        turned_rad = np.linalg.norm(error[:, :3, :3], axis=(1, 2)).max() / np.sqrt(2)
        strayed_m = np.linalg.norm(error[:, :3, 3], axis=1).max()
        return bool(strayed_m < _STRAY_M and (self._is_short or turned_rad < _STRAY_RAD))


def _capped(value: ArrayLike) -> Array:
    """What is absurdly far is out of reach, which is an answer and no mistake."""
    capped: Array = np.minimum(np.maximum(value, -LARGEST), LARGEST)
    return capped


@functools.lru_cache(maxsize=16)
def _random(seed: int) -> Array:
    return np.random.default_rng(seed).random((_BLOCKS, LANES, LANES))


def _axis_and_angle(rotation: Array) -> tuple[Array, float]:
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, rotation.ravel())
    sine = float(np.linalg.norm(quaternion[1:]))
    angle = 2 * np.arctan2(sine, abs(quaternion[0]))
    return quaternion[1:] * np.copysign(1 / (sine or 1), quaternion[0]), angle


def _between(start: Array, end: Array, axis: Array, angle: float, steps: int) -> Array:
    """Evenly spaced poses, with both ends, for a turn about `axis` in the start's frame."""
    parts = np.linspace(0, 1, steps + 1)[:, None, None]
    poses: Array = start + parts * (end - start)
    skew = np.cross(np.eye(3), axis)
    turns = np.eye(3) + np.sin(parts * angle) * skew + (1 - np.cos(parts * angle)) * (skew @ skew)
    poses[:, :3, :3] = start[:3, :3] @ turns
    return poses
