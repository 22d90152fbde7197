"""The connections to a Franka's arm and hand. All that speaks franky is here."""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import franky  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.franka.cell import Cell

_KNOT_TICKS = 5
_ACCELERATION_PART, _JERK_PART = 0.5, 0.1
"""Of the arm's own limits. Paths ask for far less; a stop uses it all."""
_SPEED_HEADROOM = 1.25
_HAND_SPEED_M_S = 0.05
_SILENCE_S = 3.0
"""libfranka itself gives up after 1 s."""
_CLOSING_S = 1.0
_FAULTS = (franky.Exception, RuntimeError)
"""A closed socket comes through as a bare RuntimeError."""


def _reason(error: BaseException) -> str:
    return str(error).removeprefix("libfranka: ").partition("\n")[0].rstrip(".")


class Faults:
    """After any fault of either connection nothing moves again: a person should look at the arm first."""

    def __init__(self) -> None:
        self._first: str | None = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except ReferenceError:
            raise Refused("The connector is closed. Open a new one.") from None
        except _FAULTS as error:
            lost = isinstance(error, franky.NetworkException | RuntimeError)
            what = "The connection to the robot was lost" if lost else "The robot stopped with an error"
            self._first = self._first or f"{what}: {_reason(error)}."
            raise Refused(f"{self._first} Check the arm, and connect again.") from error

    def check(self) -> None:
        if self._first:
            raise Refused(f"Nothing moves after a fault. {self._first} Check the arm, and connect again.")


@contextmanager
def connecting(what: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        fix = "Check the address and the cable, and that FCI is active in Desk."
        if isinstance(error, franky.RealtimeException):
            fix = 'Use a real-time kernel. For a simulator, set "realtime": false in the cell file.'
        elif isinstance(error, franky.IncompatibleVersionException):
            fix = "Install the build of franky that matches the robot's server version."
        raise Refused(f"Cannot connect to {what}: {_reason(error)}. {fix}") from error


class ArmLink:
    """franky runs a whole motion on a thread of its own, so a pause in Python cannot jolt the arm."""

    def __init__(self, address: str, cell: Cell, faults: Faults) -> None:
        self._faults = faults
        self._lock = threading.RLock()  # franky does not promise that a Robot may be shared.
        realtime = franky.RealtimeConfig.Enforce if cell.realtime else franky.RealtimeConfig.Ignore
        dynamics = franky.RelativeDynamicsFactor(1.0, _ACCELERATION_PART, _JERK_PART)
        with connecting(f"a Franka at {address}"):
            self._connection = franky.Robot(address, dynamics, realtime_config=realtime)
            # franky hangs up only when its object goes, so no traceback may be left holding that.
            self._robot = weakref.proxy(self._connection)
            # A second bound on speed, below the planner's.
            self._robot.joint_velocity_limit.set(np.full(7, _SPEED_HEADROOM * cell.joint_speed_rad_s))

    def state(self) -> franky.RobotState:
        with self._using() as robot:
            return robot.state

    def moving(self) -> bool:
        # Not poll_motion, whose answer is the opposite of what its documentation says.
        with self._using() as robot:
            return not robot.join_motion(0)

    def check_ready(self) -> None:
        self.moving()  # This raises what ended a motion that nobody waited for.
        self._faults.check()
        with self._using() as robot:
            if (mode := robot.state.robot_mode) not in (franky.RobotMode.Idle, franky.RobotMode.Move):
                raise Refused(f"The robot is in the mode {mode.name}. Make it ready to move in Desk.")

    def follow(self, path: Array) -> None:
        motion = franky.JointWaypointMotion(waypoints_of(path))
        with self._using() as robot:
            self.check_ready()
            robot.move(motion, asynchronous=True)

    def tick(self) -> None:
        """By the robot's clock, which a simulator runs more slowly than ours."""
        end_s, deadline = self.state().time.to_sec() + TICK_S, time.monotonic() + _SILENCE_S
        while (left_s := end_s - self.state().time.to_sec()) > 1e-6:
            if time.monotonic() > deadline:
                with self._faults.noted():
                    raise RuntimeError("its clock stands still")
            time.sleep(min(left_s, TICK_S))

    def stop(self) -> None:
        with suppress(Refused), self._using() as robot:
            if robot.is_in_control:
                robot.move(franky.JointStopMotion(), asynchronous=True)

    def close(self) -> None:
        with self._lock:
            self.stop()
            with suppress(Refused), self._using() as robot:
                if not robot.join_motion(_CLOSING_S):
                    robot.stop()
                    robot.join_motion(_CLOSING_S)
            self._connection = None

    @contextmanager
    def _using(self) -> Iterator[Any]:
        with self._lock, self._faults.noted():
            yield self._robot


def waypoints_of(path: Array) -> list[franky.JointWaypoint]:
    """Every few rows of a path after its first, each with a speed to pass at and the least time to take."""
    ticks = np.append(np.arange(0, max(len(path) - 1, 1), _KNOT_TICKS), max(len(path) - 1, 1))
    knots, durations_s = path.take(ticks, axis=0, mode="clip"), np.diff(ticks) * TICK_S
    before = np.diff(knots, axis=0) / durations_s[:, None]
    after = np.vstack([before[1:], np.zeros(path.shape[1])])
    # The slower of the two sides, and none where a joint turns back: any more would make it overshoot.
    speeds = np.median([before, after, np.zeros_like(before)], axis=0)
    return [
        franky.JointWaypoint(
            franky.JointState(knot, speed), minimum_time=franky.Duration(round(1000 * time_s))
        )
        for knot, speed, time_s in zip(knots[1:], speeds, durations_s, strict=True)
    ]


def _keep_to_one_core() -> None:
    """Bind this thread to a core that the hand's other threads share.

    A command that awaits its answer lets go of the socket only for one yield at a time. From another core a
    stop can miss that for a whole stroke of the fingers.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(os.getpid()))})


class HandLink:
    """Commands run on threads of ours, since franky's `stop` waits for its own asynchronous ones to finish."""

    def __init__(self, address: str, cell: Cell, faults: Faults) -> None:
        self._faults = faults
        self._force_n = cell.grip_force_n
        self._lock = threading.RLock()
        self._command: threading.Thread | None = None
        self._stopper: threading.Thread | None = None
        with connecting(f"the Franka Hand at {address}"):
            self._connection = franky.Gripper(address)
            self._hand = weakref.proxy(self._connection)
            self._width_m = self._hand.max_width
        if not self._width_m > 0.01:
            self.close()
            raise Refused("The Franka Hand does not know its width. Home it in Desk.")

    def fraction(self) -> float:
        with self._faults.noted():
            return float(np.clip(self._hand.width / self._width_m, 0, 1))

    def grip(self, fraction: float) -> None:
        self._wait_for_stop()
        self._faults.check()
        hand, width_m = self._hand, self._width_m
        with self._faults.noted():
            if fraction:
                self._start(lambda: hand.move(fraction * width_m, _HAND_SPEED_M_S))
            elif not hand.is_grasped:
                # The hand lets go of a grasp that ends outside these tolerances, so they allow any width.
                self._start(lambda: hand.grasp(0, _HAND_SPEED_M_S, self._force_n, width_m, width_m))

    def busy(self) -> bool:
        command = self._command
        running = command is not None and command.is_alive()
        self._faults.check()
        return running

    def stop(self) -> None:
        """Halt fingers that are moving. A finished grasp is left alone, as stopping would release it."""
        with self._lock:
            command, self._command = self._command, None
            if command and command.is_alive():
                self._stopper = threading.Thread(target=self._halt, args=(command,), daemon=True)
                self._stopper.start()

    def close(self) -> None:
        self.stop()
        self._wait_for_stop()
        self._connection = None

    def _start(self, send: Callable[[], object]) -> None:
        def run() -> None:
            _keep_to_one_core()
            with suppress(Refused), self._faults.noted():
                try:
                    send()
                except franky.CommandException:
                    if self._command is threading.current_thread():  # Otherwise we stopped it.
                        raise

        with self._lock:
            self._command = threading.Thread(target=run, name="gap-hand", daemon=True)
            self._command.start()

    def _halt(self, command: threading.Thread) -> None:
        _keep_to_one_core()
        # Twice, in case the first overtook the command.
        for _ in range(2):
            if command.is_alive():
                with suppress(Refused), self._faults.noted():
                    self._hand.stop()
                command.join(0.1)

    def _wait_for_stop(self) -> None:
        if stopper := self._stopper:
            stopper.join(_CLOSING_S)
