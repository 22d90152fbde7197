"""Telling the trace of a route, as `motion_note` defines it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gap_core.context import Frame, NodeContext
from gap_core.events import Note
from gap_core.types import PointCloud, matrix_to_pose
from gap_motion import Box, Cylinder
from gap_robot_connector import paths
from gap_robot_connector.arm import as_vec3
from gap_robot_connector.avoidance.clearance import Clearance
from gap_robot_connector.avoidance.motion_note import KIND, MotionNote, NotedRefusal, NotedSolid
from gap_robot_connector.avoidance.refusals import Obstructed
from gap_robot_connector.avoidance.routes import Route
from gap_robot_connector.mapping.depth import Points
from gap_robot_connector.mapping.obstacle_map import ObstacleMap

_MOST_POINTS = 10_000
_MOST_FINGERTIPS = 200
_PLACES = 8
_SAMPLE_RAD = 0.03


def note(
    frame: Frame | None,
    tool: str,
    outcome: Route | Obstructed,
    clearance: Clearance,
    known: ObstacleMap,
    solids: Sequence[Box | Cylinder],
) -> None:
    if not (frame and frame.run.sinks):
        return
    rows = paths.subdivided(outcome.waypoints, _SAMPLE_RAD)
    places = _spread(len(rows), _PLACES)
    shown, refusal = rows[places], None
    if isinstance(outcome, Obstructed):
        index = int(np.searchsorted(places, np.abs(rows - outcome.hit.joints).max(axis=1).argmin()))
        shown = np.insert(shown, index, outcome.hit.joints, axis=0)
        refusal = NotedRefusal(
            message=str(outcome),
            link=outcome.link,
            obstacle=outcome.obstacle,
            position=as_vec3(outcome.hit.position),
            index=index,
        )
    spheres, held = clearance.spheres(shown)
    fingertips = clearance.model.chain.fingertips(rows[_spread(len(rows), _MOST_FINGERTIPS)])[:, :3, 3]
    data = MotionNote(
        tool=tool,
        path=outcome.kind if isinstance(outcome, Route) else "refused",
        seen=_thinned(known.seen),
        hidden=_thinned(known.hidden),
        solids=list(map(_noted, solids)),
        fingertips=fingertips.astype(np.float32),
        spheres=spheres.astype(np.float32),
        held=held,
        refusal=refusal,
    )
    frame.run.emit(Note(frame if isinstance(frame, NodeContext) else None, KIND, dict(data)))


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _thinned(points: Points) -> PointCloud:
    return {"points": points[:: len(points) // _MOST_POINTS + 1]}


def _noted(solid: Box | Cylinder) -> NotedSolid:
    x, y, z, radius, _ = solid.extent
    return {
        "name": solid.name,
        "shape": "box" if isinstance(solid, Box) else "cylinder",
        "pose": matrix_to_pose(solid.pose),
        "extent": as_vec3(np.array([x + radius, y + radius, z])),
    }
