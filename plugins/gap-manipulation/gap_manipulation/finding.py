"""Finding things with the cameras, from other viewpoints if need be."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gap_core.context import NodeContext
from gap_core.errors import PerceptionFailed, ToolError
from gap_core.findings import suggest
from gap_core.types import CameraFrame, Observation, Se3Pose, matrix_to_pose
from gap_manipulation.geometry import UP, Array, frames, near, shifted, turns, vec3, vector
from gap_manipulation.queries import Query
from gap_manipulation.things import Thing, from_cloud

_VIEWPOINTS = turns(UP, [0, 0.6, -0.6]) @ frames((0.45, 0, 0.42), (0, -1, 0), -UP)
"""The hand looks down ahead of the arm's base, and then to each side."""
_STILL_M = 0.001


def find(ctx: NodeContext, *given: Any, look_around: bool = True) -> list[Thing]:
    """Each is a name, a query, a cloud, or a thing that was found already. The same looks serve them all."""
    known = [_known(ctx, each) for each in given]
    queries = [Query.parse(each) for each, thing in zip(given, known, strict=True) if thing is None]
    found = iter(_search(ctx, queries, look_around) if queries else ())
    return [thing or next(found) for thing in known]


def find_to_move(ctx: NodeContext, item: Any, target: Any) -> tuple[Thing, Thing]:
    """If the item is only named, an instance that is at the target already gives way to one that is not."""
    thing, place = find(ctx, item, target)
    if not (isinstance(item, str) or (isinstance(item, Mapping) and item.keys() <= {"item", "part"})):
        return thing, place
    other, there = thing, []
    with suppress(PerceptionFailed):
        while other.found["same"]["other_than"] and place.bears(other):
            there.append(vec3(other.position))
            (other,) = find(ctx, {**thing.found["same"], "other_than": there}, look_around=False)
        thing = other
    return thing, place


def find_moving(ctx: NodeContext, item: Any) -> Thing:
    """A drawer, door or knob. Where none of it shows, its opening is a guess, so the arm moves to see it."""
    (thing,) = find(ctx, refreshed(ctx, item))
    if thing.joint().shows or "same" not in thing.found:
        return thing
    query = Query.parse(thing.found["same"])
    for seen, look in _views(ctx, look_around=True):
        _furniture(ctx).pop(query.item, None)  # A plain body may have been taken the wrong way round.
        with suppress(PerceptionFailed):
            if (other := _chosen(query, _finder(ctx, seen, [query]), look)).joint().shows:
                return other
    raise PerceptionFailed(f"The cameras do not see {thing}.")


def refreshed(ctx: NodeContext, given: Any) -> Any:
    """What to look for. A thing that was found before the arm last moved may have been moved by it."""
    if not (isinstance(given, Mapping) and given.get("same")):
        return given
    moved_m = np.linalg.norm(
        vector(ctx.tool("robot.get_ee_pose")["pose"]["position"]) - vector(given["hand"])
    )
    return given if moved_m < _STILL_M else given["same"]


def _known(ctx: NodeContext, given: Any) -> Thing | None:
    if isinstance(given, Mapping) and "shape" in given:
        return Thing(given)
    cloud = given.get("points") if isinstance(given, Mapping) else given
    if isinstance(cloud, np.ndarray | list):
        return Thing(from_cloud(np.asarray(cloud), ctx.tool("motion.get_obstacles")["table_z"]))
    return None


def _search(ctx: NodeContext, queries: Sequence[Query], look_around: bool) -> list[Thing]:
    for seen, look in _views(ctx, look_around):  # noqa: B007 - the last look is used below
        instances = _finder(ctx, seen, queries)
        if all(query.choose(instances)[1] for query in queries):
            break
    return [_chosen(query, instances, look) for query in queries]


def _views(ctx: NodeContext, look_around: bool) -> Iterator[tuple[list[CameraFrame], Observation]]:
    """Each look, with all the frames so far."""
    seen: list[CameraFrame] = []
    for look in _looks(ctx, look_around):
        # A fixed camera's earlier frames add nothing.
        seen = [old for old in seen if all(old["pose"] != new["pose"] for new in look["cameras"])]
        seen += look["cameras"]
        yield seen, look


def _furniture(ctx: NodeContext) -> dict[str, list[Se3Pose]]:
    """Where it was found. It stays there, and the arm hides much of it while it works there."""
    return ctx.run.shared(_furniture, dict)


def _chosen(query: Query, instances: Callable[[str], list[Thing]], look: Observation) -> Thing:
    thing, _ = query.choose(instances)
    if thing is None:
        absent = sorted(name for name in query.items() if not instances(name))
        raise PerceptionFailed(f"The cameras do not see {f'any {absent[0]}' if absent else query}.")
    if query.part and query.part not in (parts := thing.found["parts"]):
        raise ValueError(f"{query.item!r} has no part {query.part!r}. {suggest(query.part, parts)}")
    # The others stay where they are, so they single it out wherever it is moved to.
    others = [vec3(each.position) for each in instances(query.item) if each is not thing]
    same = {"item": query.item, "part": query.part, "other_than": others}
    hand = look["arms"][0]["ee_pose"]["position"]
    return Thing({**thing.found, "part": query.part, "same": same, "hand": hand})


def _finder(
    ctx: NodeContext, seen: list[CameraFrame], queries: Sequence[Query]
) -> Callable[[str], list[Thing]]:
    """The instances of each item. Tipped ones take longer to find, so they are sought only for unsettled queries."""
    furniture = _furniture(ctx)

    @functools.cache
    def instances(item: str, thorough: bool = False) -> list[Thing]:
        was_at = None if thorough else furniture.get(item)
        found = ctx.tool("catalogue.find", item=item, frames=seen, tipped=thorough, was_at=was_at)[
            "instances"
        ]
        if not thorough and any("joint" in part for each in found for part in each["parts"].values()):
            furniture[item] = [each["pose"] for each in found]
        return [Thing(each) for each in found if not (thorough and _is_the_arm(ctx, each["cloud"]))]

    in_doubt = {item for query in queries if not query.choose(instances)[1] for item in query.items()}
    return lambda item: instances(item, True) if item in in_doubt else instances(item)


def _is_the_arm(ctx: NodeContext, cloud: Array) -> bool:
    """A plain item, any way up, fits some piece of the arm. The planner's map has all but the arm and the table."""
    known = ctx.tool("motion.get_obstacles")
    aloft = cloud[:, 2] > known["table_z"] + 0.03
    return bool((aloft & ~near(cloud, known["seen"]["points"], 0.02)).mean() > 0.5)


def _looks(ctx: NodeContext, look_around: bool) -> Iterator[Observation]:
    yield ctx.tool("robot.get_observation")
    for viewpoint in _VIEWPOINTS if look_around else ():
        with suppress(ToolError):  # One that is blocked or out of reach is left out.
            over_table = shifted(viewpoint, ctx.tool("motion.get_obstacles")["table_z"] * UP)
            ctx.tool("robot.go_to_pose", pose=matrix_to_pose(over_table), tolerance=0.01)
            yield ctx.tool("robot.get_observation")
