"""The arm's and the gripper's controllers, each an action with one goal at a time."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.paths import distance_from
from gap_ros2.goals import Goal
from gap_ros2.interfaces import to_message
from gap_ros2.servers import Actions
from gap_ros2.waiting import Deadline

logger = logging.getLogger("gap")

_CATCH_UP_S = 0.2
_ERROR_CODES = {
    -1: "the goal is invalid",
    -2: "the joints are not its own",
    -3: "the stamp is old",
    -4: "the arm strayed from the path",
    -5: "the arm did not reach the end",
}


class Controller:
    """One that is lost with a goal may still be moving, so it sets a `fault` that lasts."""

    type_name: str

    def __init__(self, actions: Actions, name: str, deadline: Deadline, answer_s: float) -> None:
        self.server = actions.find(name, self.type_name, deadline)
        self.fault = ""
        self._actions, self._answer_s = actions, answer_s
        self._goal: Goal | None = None
        self._wanted = False
        """Whether the goal has not been given up, so that its failure is an error."""

    def busy(self) -> bool:
        """Raises if the goal has failed, until `cancel`."""
        goal = self._goal
        if goal is None:
            return False
        if not goal.is_over():
            for pause_s in 0, _CATCH_UP_S:  # It may be this process that has paused.
                if goal.over.wait(pause_s) or time.monotonic() < self._last_heard(goal) + self._answer_s:
                    return True
            goal.cancel()
            self._lose(f"{self.server.name!r} has not answered for {self._answer_s:g} s.")
        elif goal.lost:
            self._lose(goal.failure)
        elif goal.failure and self._wanted and (failure := self._failure_of(goal)):
            raise Refused(failure)
        return False

    def cancel(self) -> None:
        self._wanted = False
        if goal := self._goal:
            goal.cancel()

    def finish(self) -> None:
        """Cancel the goal, and wait for the answer."""
        self.cancel()
        with suppress(Refused):
            while self.busy():
                time.sleep(TICK_S)

    def _send(self, goal: dict[str, Any], on_feedback: Callable[[Any], object] | None = None) -> None:
        message = to_message(self.server.type.Goal, goal, "goal")
        self.cancel()
        if not self._actions.is_ready(self.server):
            raise Refused(
                f"The server of {self.server.name!r} has gone. Check that its controller is active."
            )
        self._goal, self._wanted = Goal(self._actions, self.server, message, on_feedback), True

    def _last_heard(self, goal: Goal) -> float:
        """Since when an answer has been due. A running goal owes none, unless it was cancelled."""
        return goal.cancelled_at if goal.answered.is_set() else goal.sent_at

    def _failure_of(self, goal: Goal) -> str:
        return goal.failure

    def _lose(self, what: str) -> None:
        self._goal, self.fault = None, f"{what} It may still be moving: check the arm, and connect again."
        if not self._wanted:  # No tool may be left to say so.
            logger.error("%s", self.fault)
        raise Refused(self.fault)


@attrs.define(eq=False)
class Progress:
    """Along one path, by the controller's feedback. Its clock may be slowed, as by a pendant's speed slider."""

    path: Array
    desired: Array
    behind: Array | float = 0
    heard_at: float = 0


class TrajectoryController(Controller):
    type_name = "control_msgs/action/FollowJointTrajectory"
    _progress: Progress | None = None

    def follow(self, names: Sequence[str], path: Array) -> None:
        progress = Progress(path, path[0])

        def note(feedback: Any) -> None:
            progress.heard_at = time.monotonic()
            given, desired, actual = (
                feedback.joint_names,
                feedback.desired.positions,
                feedback.actual.positions,
            )
            if set(names) <= set(given) and len(given) == len(desired) == len(actual):
                order = [given.index(name) for name in names]
                progress.desired = np.take(desired, order)
                progress.behind = np.abs(progress.desired - np.take(actual, order))

        # The stamp is left at zero, which means now. The velocities make the controller's splines smooth.
        velocities = np.zeros_like(path)
        velocities[1:-1] = (path[2:] - path[:-2]) / (2 * TICK_S)
        points = [
            {"positions": row, "velocities": velocity, "time_from_start": _duration(tick * TICK_S)}
            for tick, (row, velocity) in enumerate(zip(path, velocities, strict=True), 1)
        ]
        self._send({"trajectory": {"joint_names": list(names), "points": points}}, note)
        self._progress = progress

    def command(self, joints: Array) -> Array:
        """A controller whose goal ends early holds the joints where they are."""
        goal, progress = self._goal, self._progress
        if not (goal and progress) or goal.failure:
            return joints
        last: Array = progress.path[-1]
        return last if goal.over.is_set() else progress.desired

    def lag(self, joints: Array) -> Array:
        goal, progress = self._goal, self._progress
        if not (goal and progress) or goal.over.is_set():
            return np.abs(self.command(joints) - joints)
        return np.maximum(progress.behind, distance_from(progress.path, joints))

    def _last_heard(self, goal: Goal) -> float:
        if goal.answered.is_set() and self._progress:
            return min(max(goal.accepted_at, self._progress.heard_at), goal.cancelled_at)
        return goal.sent_at

    def _failure_of(self, goal: Goal) -> str:
        if meaning := _ERROR_CODES.get(goal.result.get("error_code", 0)):
            return f"{goal.failure} That code means that {meaning}."
        if not goal.result:
            return f"{goal.failure} Check that the controller is active, and has just the model's joints."
        return goal.failure


class GripperController(Controller):
    type_name = "control_msgs/action/GripperCommand"

    def move(self, position: float, effort: float) -> None:
        self._send({"command": {"position": position, "max_effort": effort}})

    def _failure_of(self, goal: Goal) -> str:
        """Fingers that meet an object stall, for which ros2_control aborts the goal unless `allow_stalling` is set."""
        return "" if goal.result.get("stalled") else goal.failure


def _duration(seconds: float) -> dict[str, int]:
    return dict(zip(("sec", "nanosec"), divmod(round(seconds * 1e9), 10**9), strict=True))
