"""Teaching an item, and then its parts, from marks in frames of a scene that stands still."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np
from scipy.spatial import KDTree  # type: ignore[import-untyped]
from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

from gap_catalogue import fusing
from gap_catalogue.items import Item, Joint, Part, Vector
from gap_catalogue.kernels import COLOUR, NORMAL, POINT, Array
from gap_catalogue.marks import Block, Click, Mark, Outline
from gap_catalogue.search import Match, search
from gap_catalogue.views import Scene, View, cells_of, moved, views_of
from gap_core.errors import BadInput
from gap_core.types import CameraFrame

__all__ = [
    "Block",
    "Click",
    "Outline",
    "Slides",
    "Turns",
    "add_views",
    "erase",
    "marked_point",
    "teach_item",
    "teach_part",
]

Direction: TypeAlias = Sequence[float]

_REACH_M = 0.6
"""An item lies within this of its first mark."""
_GAP_M = 0.008
"""Things that are further apart than this do not touch."""
_FEWEST_POINTS = 30


@attrs.frozen
class Slides:
    """A part slides out by up to `travel_m`, and was `now_m` out when the item was taught."""

    along: Direction
    travel_m: float
    now_m: float = 0


@attrs.frozen
class Turns:
    """A part opens anticlockwise `about` an axis, which goes `through` a point or else the part's middle."""

    about: Direction
    travel_rad: float
    now_rad: float = 0
    through: Direction | None = None


def teach_item(frames: Sequence[CameraFrame], marks: Sequence[Mark], *, is_round: bool = False) -> Item:
    """Learn the thing that is marked, from all the frames. It must stand on a level surface.

    It is all that is joined to the marks above that surface, and lies inside every outline.
    One that `is_round` looks the same from all sides, so that what was not seen of it can be filled in.
    """
    views = views_of(frames)
    rows, base_z = _taken(views, marks)
    rows, spacing_m = fusing.fused(rows)
    pose = _own_frame(rows, base_z, is_round)
    rows = _moved_rows(rows, np.linalg.inv(pose))
    if is_round:
        rows, spacing_m = fusing.fused(fusing.spun(rows))
    edges, beyond = fusing.edges_of(rows, pose, views)
    return Item(rows[:, POINT], rows[:, NORMAL], rows[:, COLOUR], edges, beyond, spacing_m, is_round)


def add_views(item: Item, frames: Sequence[CameraFrame], marks: Sequence[Mark]) -> Item:
    """The item with what these frames show of it anew. It may stand elsewhere, but must be found there."""
    views = views_of(frames)
    rows = fusing.thinned(_taken(views, marks)[0], item.spacing_m)
    match = _instance_at(item, views, rows[:, POINT])
    rows = _moved_rows(rows, np.linalg.inv(match.pose))
    distances, nearest = KDTree(match.surface[:, POINT]).query(rows[:, POINT])
    rows, nearest, distances = (each[distances > item.spacing_m] for each in (rows, nearest, distances))
    edges, beyond = fusing.edges_of(np.vstack([match.surface[:, :9], rows]), match.pose, views)
    parts, known = dict(item.parts), len(item.points)
    for name, joint in item.joints.items():
        joins = np.flatnonzero(np.isin(nearest, parts[name].members) & (distances < 2 * item.spacing_m))
        rows[joins] = _moved_rows(rows[joins], joint.pose(-match.openings[name]))
        parts[name] = attrs.evolve(parts[name], members=np.append(parts[name].members, known + joins))
    rows = np.vstack([np.hstack([item.points, item.normals, item.colours]), rows])
    edges, beyond = (
        np.append(item.edges, edges[edges >= known]),
        np.vstack([item.beyond, beyond[edges >= known]]),
    )
    surface = rows[:, POINT], rows[:, NORMAL], rows[:, COLOUR]
    return _centred(Item(*surface, edges, beyond, item.spacing_m, item.is_round, parts))


def _moved_rows(rows: Array, pose: Array) -> Array:
    return np.hstack([moved(rows[:, POINT], pose), rows[:, NORMAL] @ pose[:3, :3].T, rows[:, COLOUR]])


def marked_point(frames: Sequence[CameraFrame], mark: Click | Outline) -> Array:
    """The world point under a click, or amid an outline: somewhere to aim a camera for more views."""
    point: Array = np.median(_under(views_of(frames), mark), axis=0)
    return point


def _view_of(views: Sequence[View], mark: Click | Outline) -> View:
    if not 0 <= mark.view < len(views):
        raise BadInput(f"There is no view {mark.view}. Mark one of the views 0 to {len(views) - 1}.")
    return views[mark.view]


def _under(views: Sequence[View], mark: Click | Outline) -> Array:
    """The world points of the marked pixels."""
    view = _view_of(views, mark)
    surfaces = view.surfaces().reshape(-1, 10)
    pixels = np.indices(view.depth.shape)[::-1].reshape(2, -1).T
    marked = (
        mark.holds(pixels)
        if isinstance(mark, Outline)
        else (abs(pixels - (mark.x, mark.y)) <= 0.5).all(axis=1)
    )
    points: Array = surfaces[marked & surfaces[:, NORMAL].any(axis=1), POINT]
    if not len(points):
        height, width = view.depth.shape
        raise BadInput(f"{mark} has no depth under it. Mark a surface, within the {width} x {height} pixels.")
    return points


def _taken(views: Sequence[View], given: Sequence[Mark]) -> tuple[Array, float]:
    """The rows of all views that belong to the marked item, and the height of what it stands on."""
    marks = [mark for mark in given if not isinstance(mark, Block)]
    if not marks or len(marks) < len(given):
        raise BadInput("Mark an item in a view, with a click or an outline.")
    marked = [_under(views, mark) for mark in marks]
    rows = np.vstack([_rows_near(view, np.median(marked[0], axis=0)) for view in views])
    base_z, roughness_m = _support(rows, np.vstack(marked))
    # Noise lifts some of the support, but that still faces up.
    rows = rows[rows[:, 2] > base_z + 0.002 + roughness_m * np.where(rows[:, 5] > 0.7, 5, 2)]
    for outline in (mark for mark in marks if isinstance(mark, Outline)):
        pixels, behind = views[outline.view].project(rows[:, POINT])
        rows = rows[np.isnan(behind) | outline.holds(pixels)]
    _, first, cell_of = np.unique(
        cells_of(rows[:, POINT], _GAP_M / 2), return_index=True, return_inverse=True
    )
    labels, tree = fusing.clusters(rows[first, POINT], _GAP_M), KDTree(rows[first, POINT])
    chosen = []
    for mark, points in zip(marks, marked, strict=True):
        distances, nearest = tree.query(points, distance_upper_bound=_GAP_M)
        if not np.isfinite(distances).any():
            raise BadInput(f"{mark} is on nothing that stands above the table. Mark the item itself.")
        chosen.append(np.bincount(labels[nearest[np.isfinite(distances)]]).argmax())
    taken = np.isin(labels, chosen)
    if taken.sum() < _FEWEST_POINTS:
        raise BadInput("The marks take too little to know an item by. Give closer views, or mark more of it.")
    return rows[taken[cell_of]].astype(float), base_z


def _rows_near(view: View, point: Array) -> Array:
    rows = view.surfaces().reshape(-1, 10)[:, :9]
    rays = view.pose[:3, 3] - rows[:, POINT]
    # Neither the normal nor the colour is sure where a ray grazes a surface.
    faces = (rays * rows[:, NORMAL]).sum(axis=1) > 0.25 * np.linalg.norm(rays, axis=1)
    near: Array = rows[faces & (np.linalg.norm(rows[:, POINT] - point, axis=1) < _REACH_M)]
    return near


def _support(rows: Array, marked: Array) -> tuple[float, float]:
    """The height and roughness of the widest level surface that is not above the marks."""
    level = rows[(rows[:, 5] > 0.95) & (rows[:, 2] < marked[:, 2].max() + 0.01), POINT]
    if len(level) < _FEWEST_POINTS:
        raise BadInput("The views show no level surface under the mark. Stand the item on a table, in view.")
    heights = level[np.unique(cells_of(level, 0.01), return_index=True)[1], 2]
    bands, counts = np.unique(np.rint(heights / 0.005), return_counts=True)
    heights = level[abs(level[:, 2] - 0.005 * bands[counts.argmax()]) < 0.008, 2]
    return float(np.median(heights)), 1.5 * float(np.median(abs(heights - np.median(heights))))


def _own_frame(rows: Array, base_z: float, is_round: bool) -> Array:
    pose = np.eye(4)
    if is_round:
        pose[:2, 3] = fusing.upright_axis(rows)
    else:
        pose[:3, :3] = Rotation.from_rotvec((0, 0, fusing.squared_yaw(rows[:, NORMAL]))).as_matrix()
        pose[:3, 3] = _middle_of_base(rows[:, POINT], pose[:3, :3])
    pose[2, 3] = base_z
    return pose


def _middle_of_base(points: Array, axes: Array) -> Array:
    """From the lower part alone, so that a handle or a spout does not count."""
    heights = points[:, 2] - points[:, 2].min()
    middle: Array = _middle(points[heights <= max(0.015, 0.2 * heights.max())], axes) * (1, 1, 0)
    return middle


def _centred(item: Item) -> Item:
    """With its origin in the middle of its base again, after a change to what that is."""
    if item.is_round:
        return item
    shift, parts = np.eye(4), {}
    shift[:3, 3] = -_middle_of_base(item.points[item.is_fixed], np.eye(3))
    for name, part in item.parts.items():
        joint = part.joint and attrs.evolve(part.joint, pivot=_vector(part.joint.pivot + shift[:3, 3]))
        parts[name] = attrs.evolve(part, pose=shift @ part.pose, joint=joint)
    return attrs.evolve(item, points=moved(item.points, shift), parts=parts)


def _middle(points: Array, axes: Array) -> Array:
    middle: Array = axes @ np.percentile(points @ axes, (0.5, 99.5), axis=0).mean(axis=0)
    return middle


def teach_part(
    item: Item,
    name: str,
    marks: Sequence[Mark],
    frames: Sequence[CameraFrame] = (),
    *,
    direction: Direction | None = None,
    moves: Slides | Turns | None = None,
    on: str | None = None,
) -> Item:
    """The item with a part, which is all that the marks take. Marks in views need the `frames`.

    Directions and points are in the item's frame. `direction` is the part's z axis, by default the way that it
    faces. A part that is `on` a moving part is taken from that one's points, and moves with it.
    It replaces any part of that name.
    """
    carried = {each: part for each, part in item.parts.items() if part.on == name}
    if name in item.joints:
        if moves and _joint(moves, np.zeros(3))[1]:
            raise BadInput(
                f"{name!r} is already stored shut. Leave out how far it was open, or teach the item again first."
            )
        if carried and not moves:
            raise BadInput(f"{name!r} carries {list(carried)}, so it must slide or turn.")
        item = attrs.evolve(item, parts={each: part for each, part in item.parts.items() if each != name})
    if on is not None and (moves or on not in item.joints):
        raise BadInput(
            f"A part can be on one of the moving parts {list(item.joints)}, and then has no joint itself."
        )
    free = item.is_fixed if on is None else np.isin(np.arange(len(item.points)), item.parts[on].members)
    members = np.flatnonzero(_selected(item, marks, frames) & free)
    if len(members) < 3:
        raise BadInput(
            f"The marks take nothing of {'the fixed body' if on is None else repr(on)}. Check them."
        )
    members = np.unique(np.concatenate([members, *(part.members for part in carried.values())]))
    facing = item.normals[members].mean(axis=0) if direction is None else direction
    pose = _part_frame(item.points[members], _unit(facing))
    if moves is None:
        return attrs.evolve(item, parts={**item.parts, name: Part(members, pose, on=on)})
    if free.sum() - len(members) < _FEWEST_POINTS:
        raise BadInput(
            "The marks take all of the item, and leave nothing for the part to move on. Mark less."
        )
    joint, now = _joint(moves, pose[:3, 3])
    item = attrs.evolve(item, parts={**item.parts, name: Part(members, joint.pose(-now) @ pose, joint)})
    points, normals = item.opened({name: -now})
    return _centred(attrs.evolve(item, points=points, normals=normals))


def erase(item: Item, marks: Sequence[Mark], frames: Sequence[CameraFrame] = ()) -> Item:
    """The item without what the marks take, such as something that lay on it."""
    kept = ~_selected(item, marks, frames)
    if (kept & item.is_fixed).sum() < _FEWEST_POINTS or not all(
        kept[p.members].any() for p in item.parts.values()
    ):
        raise BadInput("The marks would erase all of the item, or of one of its parts. Mark less.")
    renumbered = np.cumsum(kept) - 1
    parts = {
        name: attrs.evolve(part, members=renumbered[part.members[kept[part.members]]])
        for name, part in item.parts.items()
    }
    surface = (item.points[kept], item.normals[kept], item.colours[kept])
    edges, beyond = renumbered[item.edges[kept[item.edges]]], item.beyond[kept[item.edges]]
    return _centred(Item(*surface, edges, beyond, item.spacing_m, item.is_round, parts))


def _selected(item: Item, marks: Sequence[Mark], frames: Sequence[CameraFrame]) -> Array:
    """For each of the item's points, whether some mark takes it."""
    selected = np.zeros(len(item.points), bool)
    in_views = [mark for mark in marks if not isinstance(mark, Block)]
    for block in (mark for mark in marks if isinstance(mark, Block)):
        selected |= block.holds(item.points)
    if in_views:
        views = views_of(frames)
        match = _instance_at(item, views, _under(views, in_views[0]))
        points = moved(match.surface[:, POINT], match.pose)
        for mark in in_views:
            if isinstance(mark, Outline):
                pixels, behind = _view_of(views, mark).project(points)
                selected |= mark.holds(pixels) & (behind < 2 * _GAP_M)
            else:
                clicked = np.linalg.norm(points - _under(views, mark)[0], axis=1).argmin()
                selected |= _face(points, match.surface[:, NORMAL], int(clicked), item.spacing_m)
    return selected


def _instance_at(item: Item, views: Sequence[View], marked: Array) -> Match:
    for match in search(Scene(views), item):
        if np.median(KDTree(match.cloud).query(marked)[0]) < 0.03:
            return match
    raise BadInput("The item is not found at the mark. Give views that also show a side that was taught.")


def _face(points: Array, normals: Array, clicked: int, spacing_m: float) -> Array:
    alike = np.flatnonzero(normals @ normals[clicked] > 0.9)
    labels = np.full(len(points), -1)
    labels[alike] = fusing.clusters(points[alike], 2 * spacing_m)
    return np.asarray(labels == labels[clicked])


def _vector(values: Direction | Array) -> Vector:
    if np.shape(values) != (3,) or not np.isfinite(values).all():
        raise BadInput(f"{values} is no point or direction. Give three finite numbers.")
    x, y, z = map(float, values)
    return x, y, z


def _unit(direction: Direction | Array) -> Vector:
    length = np.linalg.norm(_vector(direction))
    if length < 1e-6:
        raise BadInput("A direction cannot be zero. Give one such as 0,0,1.")
    return _vector(np.divide(direction, length))


def _part_frame(points: Array, z: Vector) -> Array:
    """At the middle of the points, with x along their longest side."""
    flat = points - points.mean(axis=0)
    spread = np.cov(flat.T) + 1e-9 * np.eye(3)
    across = np.eye(3) - np.outer(z, z)
    x = np.linalg.eigh(across @ spread @ across)[1][:, -1]
    x *= np.sign(x[np.abs(x).argmax()])
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack([x, np.cross(z, x), z])
    pose[:3, 3] = _middle(points, pose[:3, :3])
    return pose


def _joint(moves: Slides | Turns, middle: Array) -> tuple[Joint, float]:
    """The joint, and how far open it was in the views."""
    if isinstance(moves, Slides):
        joint, now = Joint("slides", _unit(moves.along), _vector(middle), (0, moves.travel_m)), moves.now_m
    else:
        pivot = _vector(middle if moves.through is None else moves.through)
        joint, now = Joint("turns", _unit(moves.about), pivot, (0, moves.travel_rad)), moves.now_rad
    if not 0 <= now <= joint.limits[1]:
        raise BadInput(f"A part cannot be {now:g} open. Give from 0 to its travel, {joint.limits[1]:g}.")
    return joint, now
