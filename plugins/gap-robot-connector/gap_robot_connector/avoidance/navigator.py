"""One arm's knowledge of its surroundings, and the routes through them."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import attrs

from gap_core.context import Frame, current_run
from gap_core.findings import suggest
from gap_motion import Box, Cylinder
from gap_robot_connector.arm import Arm, Array, Refused
from gap_robot_connector.avoidance import tracing
from gap_robot_connector.avoidance.clearance import Clearance, Layer
from gap_robot_connector.avoidance.declared import HIDDEN, SEEN, TABLE, Avoid, Obstacle
from gap_robot_connector.avoidance.detours import Detours
from gap_robot_connector.avoidance.refusals import CamerasFailed, Obstructed
from gap_robot_connector.avoidance.request import Request
from gap_robot_connector.avoidance.routes import Route, Router
from gap_robot_connector.avoidance.touch import Region, Touchable
from gap_robot_connector.control.watch import PathWatch
from gap_robot_connector.mapping.depth import Look, Points
from gap_robot_connector.mapping.frames import DepthSource
from gap_robot_connector.mapping.obstacle_map import ObstacleMap
from gap_robot_connector.mapping.surroundings import Surroundings
from gap_robot_connector.paths import subdivided
from gap_robot_connector.planners import DEFAULT, Planner

_SIMULATED_CLEARANCE_M, _REAL_CLEARANCE_M = 0.012, 0.025
_WORKSPACE_OVER_TABLE_M = 0.01
_STILL_OPENING = 0.03
_SWEEP_RAD = 0.02
_TABLE_SIZE_M = (20, 20, 1)
_AROUND_SEEN_M, _AROUND_HIDDEN_M = 0.015, 0.04
"""How far outside a box that may be touched a point still belongs to the thing in it."""

T = TypeVar("T")


class Navigator:
    """Any thread may call any method."""

    def __init__(self, arm: Arm, avoid: Avoid, watch: PathWatch, simulated: bool) -> None:
        self.arm, self._avoid, self._simulated = arm, avoid, simulated
        self.depth_source = DepthSource(arm, watch, simulated, reuses_frames=avoid.look == "when_blocked")
        self._clearance_m = avoid.clearance_m or (_SIMULATED_CLEARANCE_M if simulated else _REAL_CLEARANCE_M)
        self._lock = threading.RLock()
        self._layers: dict[str, Layer] = {}
        self.pushing: Array | None = None
        """The waypoints of the motion under way, if it is allowed to touch things."""
        self.reset()

    def reset(self) -> None:
        """Go back to knowing only what the scene file or the cell file says."""
        with self._lock:
            self.known = Surroundings()
            self._is_stale = False
            """Whether the map is from a recording of a real cell, which may have changed since."""
            self.declared = {each.name: each for each in self._avoid.obstacles}
            self.depth_source.forget()

    def forget_map(self) -> None:
        with self._lock:
            self.known = attrs.evolve(self.known, map=ObstacleMap())
            self.depth_source.forget()

    def hold(self, points: Points) -> None:
        with self._lock:
            self._learn(self.depth_source.unread())
            if not (look := self.depth_source.read_arm_only()).holding:
                raise Refused("The fingers hold nothing. Close them on the object first.")
            self.known = self.known.holding(points, look, self.arm)

    def declare(self, obstacle: Obstacle) -> None:
        with self._lock:
            self.declared = {**self.declared, obstacle.name: obstacle}

    def withdraw(self, name: Any) -> None:
        with self._lock:
            if not isinstance(name, str) or name not in self.declared:
                raise Refused(f"There is no obstacle {name!r:.60}. {suggest(str(name), self.declared)}")
            self.declared = {key: each for key, each in self.declared.items() if key != name}

    def save(self) -> dict[str, Any]:
        """It leaves out the file's obstacles, so that a resumed run goes by the file as it is then."""
        in_file = self._avoid.obstacles
        with self._lock:
            self._learn(self.depth_source.unread())
            return {
                **self.known.saved(),
                "declared": [attrs.asdict(each) for each in self.declared.values() if each not in in_file],
                "withdrawn": [each.name for each in in_file if each.name not in self.declared],
            }

    def restore(self, saved: dict[str, Any]) -> None:
        with self._lock:
            self.reset()
            self.known = Surroundings.restored(saved)
            self._is_stale = not self._simulated
            kept = {name: each for name, each in self.declared.items() if name not in saved["withdrawn"]}
            self.declared = kept | {
                each["name"]: Obstacle.of(each["name"], each, each["shape"]) for each in saved["declared"]
            }

    @property
    def table_z(self) -> float:
        if self._avoid.table_z is not None:
            return self._avoid.table_z
        return min(self.arm.kinematics.base_z, self.arm.limits.workspace[2][0] - _WORKSPACE_OVER_TABLE_M)

    def look(self, *, skip_cameras: bool = False) -> tuple[Surroundings, Look]:
        """Bring what is known up to date. With `skip_cameras` it takes no frames of its own."""
        with self._lock:
            unread = self.depth_source.unread()
            if not skip_cameras or (unread and self._avoid.look == "when_blocked"):
                self._learn(unread)
            look = (
                self.depth_source.read_arm_only()
                if skip_cameras or self.depth_source.is_fresh()
                else self.depth_source.look()
            )
            self._learn(look)
            self._is_stale &= skip_cameras
            return self.known, look

    def answer(self, question: Callable[[Router], T], request: Request) -> T:
        """Put a question to a router, which looks at most once, and only if the question is within the limits."""
        touchable, run = Touchable.checked(request.touch, self.declared), current_run()
        planner = run.setup.shared.get(Planner, DEFAULT) if run else DEFAULT
        detours = Detours(self.arm, planner, self._avoid.timeout_s, request.poll)

        def router(skip_cameras: bool) -> Router:
            clearance = functools.partial(self._clearance, request, touchable, skip_cameras)
            return Router(self.arm, request.start, functools.cache(clearance), detours)

        has_map = self.known.map.views and not self._is_stale
        if self._avoid.look == "when_blocked" and has_map and not touchable.anything:
            with suppress(Obstructed):
                return question(router(skip_cameras=True))
        return question(router(skip_cameras=touchable.anything))

    def route(
        self, tool: str, choose: Callable[[Router], Route], request: Request, frame: Frame | None
    ) -> Route:
        """Choose a route, and tell the trace of it, or of what was in its way."""
        asked: list[Router] = []

        def question(router: Router) -> Route:
            asked.append(router)
            return choose(router)

        try:
            route = self.answer(question, request)
        except Obstructed as refusal:
            tracing.note(frame, tool, refusal, asked[-1].clearance(), self.known.map, self._solids())
            raise
        tracing.note(frame, tool, route, asked[-1].clearance(), self.known.map, self._solids())
        return route

    def motion_ended(self) -> None:
        self.depth_source.time_passed()
        waypoints, self.pushing = self.pushing, None
        if waypoints is not None and len(self.known.map.seen):
            with self._lock, suppress(Refused):  # An arm with a fault may not say where it is.
                rows = subdivided(waypoints, _SWEEP_RAD)
                reached = int(abs(rows - self.arm.joints()).max(axis=1).argmin())
                self.known = self.known.swept(rows[: reached + 1], self.arm, self._clearance_m)

    def _learn(self, look: Look | None) -> None:
        if look:
            self.known = self.known.after(look, self.arm, self.table_z, self._clearance_m)

    def _clearance(self, request: Request, touchable: Touchable, skip_cameras: bool) -> Clearance:
        try:
            known, look = self.look(skip_cameras=skip_cameras)
        except Refused as refusal:
            raise CamerasFailed(str(refusal)) from None
        solids, layers = [], {}
        if not touchable.anything:
            solids = [each for each in self._solids() if each.name not in touchable.names]
            layers[SEEN] = self._layer(SEEN, known.map.seen, touchable, _AROUND_SEEN_M)
            layers[HIDDEN] = self._layer(HIDDEN, known.map.hidden, touchable, _AROUND_HIDDEN_M)
        # Fingers that are still opening will go on doing so.
        goal = look.grip_goal or 0
        openings = [look.opening, goal] if goal > look.opening + _STILL_OPENING else [look.opening]
        openings = openings if request.opening is None else [request.opening]
        held = known.load.shape if known.load else None
        return Clearance(
            self.arm.kinematics.spheres,
            solids,
            layers,
            request.start,
            openings,
            held,
            self._clearance_m,
            self.table_z,
        )

    def _layer(self, name: str, points: Points, touchable: Touchable, around_m: float) -> Layer:
        for region in touchable.regions:
            points = points[~region.holds(points, around_m)]
        layer = self._layers.get(name)
        if layer is None or layer.points is not points:
            layer = self._layers[name] = Layer(name, points)
        return layer

    def _solids(self) -> list[Box | Cylinder]:
        table = Box((0, 0, self.table_z - _TABLE_SIZE_M[2] / 2), _TABLE_SIZE_M, TABLE)
        return [table, *map(_solid, self.declared.values())]


def _solid(obstacle: Obstacle) -> Box | Cylinder:
    fields = attrs.asdict(obstacle)
    region = Region.checked(obstacle.name, {key: fields[key] for key in ("center", "extent", "orientation")})
    x, y, z = region.half_size
    if obstacle.shape == "cylinder":
        return Cylinder(region.pose, max(x, y), 2 * z, obstacle.name)
    return Box(region.pose, 2 * region.half_size, obstacle.name)
