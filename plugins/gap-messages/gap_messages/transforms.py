"""The tree of coordinate frames that `/tf` and `/tf_static` describe, over its last few seconds."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gap_core.errors import describe
from gap_core.findings import suggest
from gap_core.types import Se3Pose, make_pose, matrix_to_pose, pose_to_matrix
from gap_messages import TF_STATIC
from gap_messages.message import Message, Unreadable, cannot_decode, header_stamp

HISTORY_S = 10.0
MAX_GAP_S = 0.25
"""A link that moved while it was silent for longer may have been anywhere in between."""
_MAX_SAMPLES = 20_000
_RESTART_S = 1.0
"""A stamp this far before a link's newest means that its clock has restarted."""
_stamp_of = attrgetter("stamp")


class NoTransform(Exception):
    """A pose cannot be given. The text names the link that is at fault."""


class _Sample(NamedTuple):
    stamp: float
    """Minus infinity for a static link."""
    parent: str
    position: tuple[float, ...]
    rotation: tuple[float, ...]
    """A unit quaternion: w, x, y, z."""


class TransformTree:
    """One thread at a time may use it."""

    def __init__(self) -> None:
        self._links: dict[str, list[_Sample]] = {}
        """Each frame's poses in its parent, in order of stamp."""
        self._ignored = ""

    def add(self, message: Message) -> None:
        """Take a decoded `TFMessage`, or Foxglove's `FrameTransform` or `FrameTransforms`."""
        if isinstance(message.value, Unreadable):
            self._ignored = f" {cannot_decode(message)}"
        elif isinstance(message.value, Mapping):
            try:
                for transform in message.value.get("transforms", [message.value]):
                    self._add(transform, static=message.stream == TF_STATIC)
            except (AttributeError, LookupError, TypeError, ValueError) as fault:
                self._ignored = f" A message on {message.stream!r} holds no transforms ({describe(fault)})."

    def pose(self, frame: str, base: str, stamp: float, max_gap_s: float = MAX_GAP_S) -> Se3Pose:
        """The pose of `frame` in `base` at a header stamp. Each link is interpolated, and never extrapolated."""
        in_ancestor = []
        for branch in self._branches(frame, base, stamp):
            matrix = np.eye(4)
            for child in branch:
                matrix = self._link_at(child, stamp, max_gap_s) @ matrix
            in_ancestor.append(matrix)
        return matrix_to_pose(np.linalg.solve(in_ancestor[1], in_ancestor[0]))

    def newest_stamp(self, frame: str, base: str) -> float:
        """The latest stamp that every link between two frames has reached, or infinity if none moves."""
        up, down = self._branches(frame, base, math.inf)
        stamps = [self._links[child][-1].stamp for child in (*up, *down)]
        return min(filter(math.isfinite, stamps), default=math.inf)

    def _add(self, transform: Mapping[str, Any], *, static: bool) -> None:
        child = _frame_name(transform["child_frame_id"])
        parent = transform["header"]["frame_id"] if "header" in transform else transform["parent_frame_id"]
        given = transform.get("position") or transform["translation"]
        position = tuple(float(given[axis]) for axis in "xyz")
        rotation = [float(transform["rotation"][axis]) for axis in "wxyz"]
        length = math.hypot(*rotation)
        if not (math.isfinite(sum(position)) and abs(length - 1) < 0.1):
            self._ignored = (
                f" A transform of {child!r} was ignored: it needs finite numbers and a unit quaternion."
            )
            return
        stamp = -math.inf if static else header_stamp(transform) or 0.0
        sample = _Sample(stamp, _frame_name(parent), position, tuple(part / length for part in rotation))
        history = self._links.get(child)
        if not history or static or not -math.inf < history[-1].stamp <= stamp + _RESTART_S:
            self._links[child] = [sample]
            return
        history.insert(bisect_right(history, stamp, key=_stamp_of), sample)
        while len(history) > _MAX_SAMPLES or history[1].stamp < stamp - HISTORY_S:
            del history[0]

    def _branches(self, frame: str, base: str, stamp: float) -> tuple[list[str], list[str]]:
        """The frames from each of the two up to, but without, their common ancestor."""
        up, down = self._ancestry(_frame_name(frame), stamp), self._ancestry(_frame_name(base), stamp)
        if up[-1] != down[-1]:
            raise NoTransform(self._missing_link(up, down) + self._ignored)
        while up and down and up[-1] == down[-1]:
            del up[-1], down[-1]
        return up, down

    def _ancestry(self, frame: str, stamp: float) -> list[str]:
        frames = {frame: None}
        while history := self._links.get(frame):
            frame = history[max(bisect_right(history, stamp, key=_stamp_of) - 1, 0)].parent
            if frame in frames:
                loop = " -> ".join([*frames, frame])
                raise NoTransform(f"The frames' parents form a loop: {loop}. Publish each link one way only.")
            frames[frame] = None
        return list(frames)

    def _missing_link(self, up: list[str], down: list[str]) -> str:
        known = {*self._links, *(history[-1].parent for history in self._links.values())}
        if not known:
            return "No transform has come on '/tf' or '/tf_static'."
        for name in (up[0], down[0]):
            if name not in known:
                return f"No transform names the frame {name!r}. {suggest(name, sorted(known))}"
        return (
            f"No transform links {up[-1]!r} to the tree of {down[0]!r}. "
            f"The frames' parents are {' -> '.join(up)}, and {' -> '.join(down)}."
        )

    def _link_at(self, child: str, stamp: float, max_gap_s: float) -> NDArray[np.float64]:
        history = self._links[child]
        index = bisect_right(history, stamp, key=_stamp_of)
        before = history[max(index - 1, 0)]
        if before.stamp in (stamp, -math.inf):
            return pose_to_matrix(make_pose(before.position, before.rotation))
        link = f"The transform from {before.parent!r} to {child!r}"
        if not index:
            raise NoTransform(f"{link} begins {before.stamp - stamp:.3g} s after the stamp {stamp:.3f}.")
        if index == len(history):
            raise NoTransform(f"{link} ends {stamp - before.stamp:.3g} s before the stamp {stamp:.3f}.")
        after = history[index]
        gap_s = after.stamp - before.stamp
        if after.parent != before.parent:
            raise NoTransform(f"{link} changes its parent to {after.parent!r} around the stamp {stamp:.3f}.")
        if gap_s > max_gap_s + 2 * math.ulp(stamp) and before[1:] != after[1:]:
            raise NoTransform(
                f"{link} has a gap of {gap_s:.3g} s around the stamp {stamp:.3f}, "
                f"and the longest that is interpolated is {max_gap_s:g} s."
            )
        return pose_to_matrix(_between(before, after, (stamp - before.stamp) / gap_s))


def _frame_name(name: str) -> str:
    return name.removeprefix("/")  # ROS 1 allows a slash, which tf2 ignores.


def _between(before: _Sample, after: _Sample, fraction: float) -> Se3Pose:
    """Along a straight line, and turning at a steady rate the shorter way round."""
    position = np.add(before.position, fraction * np.subtract(after.position, before.position))
    cosine = float(np.dot(before.rotation, after.rotation))
    angle = max(math.acos(min(abs(cosine), 1.0)), 1e-9)
    weights = math.sin((1 - fraction) * angle), math.copysign(math.sin(fraction * angle), cosine)
    return make_pose(position, np.dot(weights, [before.rotation, after.rotation]))
