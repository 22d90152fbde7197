"""Whether the arm can take the hand where a skill wants it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable

import attrs
import numpy as np

from gap_core.context import NodeContext
from gap_core.types import OrientedBoundingBox, matrix_to_pose
from gap_manipulation.geometry import Array, angles_between, backed_off, unit
from gap_manipulation.hand import Hand

APPROACH_M = 0.07
_EMPTY_M = 0.002
_CLOSED_M = 0.001


@attrs.frozen(eq=False)
class Visit:
    line: Array
    """Poses joined by straight lines. The arm takes any way to the first."""
    width_m: float
    touch: list[OrientedBoundingBox]
    """Where the skill has checked the hand itself, more finely than the arm's planner does."""
    index: int
    """Of the candidate that it is for."""
    joints: list[float] = attrs.field(factory=list)
    """At the first pose: those from which the arm can follow the rest."""


def awkwardness(poses: Array, hand: Hand | None = None) -> Array:
    """The cost of pointing the hand other than down, and most of all back at the arm's base."""
    approach, outward = poses[..., :3, 2], unit(poses[..., :3, 3] * (1, 1, 0))
    costs = 2 * (1 + approach[..., 2]) + 2 * np.maximum(-(approach * outward).sum(axis=-1), 0) ** 2
    if hand:
        costs = costs + 0.25 * angles_between(poses, hand.pose) + 1.5 * just_tried(poses, hand)
    return np.asarray(costs)


def just_tried(poses: Array, hand: Hand) -> Array:
    """Which poses are like a failed attempt's: the hand is there, or has backed out or risen from it."""
    turn_rad, ahead = angles_between(poses, hand.pose), backed_off(hand.pose, -APPROACH_M)
    shifts, from_ahead = (poses - hand.pose)[..., :3, 3], (poses - ahead)[..., :3, 3]
    apart_m = np.linalg.norm(shifts[..., :2] if hand.width_m < _EMPTY_M else shifts, axis=-1)
    apart_m = np.minimum(apart_m, np.linalg.norm(from_ahead, axis=-1))
    return np.asarray((apart_m < 0.025) & (np.minimum(turn_rad, np.pi - turn_rad) < 0.2))


def first_reachable(
    ctx: NodeContext,
    visits: Iterable[Visit],
    *,
    most: int = 40,
    also: Callable[[Visit], bool] = bool,
    on_refusal: Callable[[str], object] = str,
) -> Visit | None:
    """Of the first `most` that differ from those that failed. `on_refusal` gets each reason of the planner's."""
    failed: list[Array] = []

    def is_new(visit: Visit) -> bool:
        pose = visit.line[1]
        return all(
            angles_between(pose, each) > 0.3 or np.abs(pose - each)[:3, 3].max() > 0.03 for each in failed
        )

    for visit in itertools.islice(filter(is_new, visits), most):
        line, width_m = [matrix_to_pose(each) for each in visit.line], max(visit.width_m, _CLOSED_M)
        ask = functools.partial(ctx.tool, "motion.reachable", width_m=width_m)
        answer = ask(poses=[line], touch=visit.touch)
        if not (joints := answer["joint_configs"][0]):
            on_refusal(answer["reasons"][0])
        elif ask(poses=line[:1])["reachable"][0] and also(visit):
            return attrs.evolve(visit, joints=joints)
        failed.append(visit.line[1])
    return None
