"""The connection to a Franka's arm."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import franky  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.franka import motions
from gap_robot_connector.franka.cell import Cell
from gap_robot_connector.franka.faults import Faults, connecting
from gap_robot_connector.worker_thread import WorkerThread

_SILENCE_S = 3.0
"""libfranka itself gives up after 1 s."""
_CLOSING_S = 1.0
_REFLEX_LEVER_M = 20 / 30
"""The ratio of franky's own thresholds, for a joint's torque and for the force on the hand."""


class ArmLink:
    """franky runs a whole motion on a thread of its own, so a pause in Python cannot jolt the arm."""

    def __init__(self, address: str, cell: Cell, faults: Faults) -> None:
        self._faults = faults
        self._lock = threading.RLock()  # franky does not promise that a Robot may be shared.
        self._braking = False
        self._spring: motions.Spring | None = None
        """That of a compliant motion, until it is told to stop."""
        # libfranka raises the thread that connects to SCHED_FIFO 99, and franky's 1 kHz control thread has that
        # priority only by inheriting it from the thread that calls `move`. Had the program's own thread connected,
        # all its later threads and child processes would inherit it too, and could starve the control thread.
        self._realtime = WorkerThread("gap-franka")
        try:
            with connecting(f"a Franka at {address}"):
                self._realtime.call(lambda: self._connect(address, cell))
        except BaseException:
            self._realtime.close()
            raise

    def state(self) -> franky.RobotState:
        with self._using() as robot:
            return robot.state

    def moving(self) -> bool:
        # Not poll_motion, whose answer is the opposite of what its documentation says.
        with self._using() as robot:
            # A spring never ends by itself, so it counts only while it has somewhere to go.
            return not robot.join_motion(0) and (self._spring is None or bool(self._spring.poses))

    def check_ready(self) -> None:
        self.moving()  # This raises what ended a motion that nobody waited for.
        self._faults.check()
        if (mode := self.state().robot_mode) not in (franky.RobotMode.Idle, franky.RobotMode.Move):
            raise Refused(f"The robot is in the mode {mode.name}. Make it ready to move in Desk.")

    def follow(self, path: Array) -> None:
        motion = motions.path_motion(path)
        with self._using():
            self.check_ready()
            self._realtime.call(lambda: self._start(motion))

    def follow_compliantly(self, poses: Array, stiffness: Array) -> None:
        with self._using():
            self.check_ready()
            spring = motions.Spring(poses, stiffness, self.state())
            self._realtime.call(lambda: self._start(spring.motion, spring))

    def tick(self) -> None:
        """By the robot's clock, which a simulator runs more slowly than ours."""
        if spring := self._spring:
            spring.advance()
        end_s, deadline = self.state().time.to_sec() + TICK_S, time.monotonic() + _SILENCE_S
        while (left_s := end_s - self.state().time.to_sec()) > 1e-6:
            if time.monotonic() > deadline:
                with self._faults.recording():
                    raise franky.NetworkException("its clock stands still")
            time.sleep(min(left_s, TICK_S))

    def stop(self) -> None:
        with suppress(Refused), self._using():
            self._realtime.call(self._brake)

    def close(self) -> None:
        with self._lock:
            self.stop()
            with suppress(Refused), self._using() as robot:
                if not robot.join_motion(_CLOSING_S):
                    robot.stop()
                    robot.join_motion(_CLOSING_S)
            self._realtime.close()
            self._connection = None

    @contextmanager
    def _using(self) -> Iterator[Any]:
        with self._lock, self._faults.recording():
            yield self._robot

    # The methods below run on the real-time thread.

    def _connect(self, address: str, cell: Cell) -> None:
        realtime = franky.RealtimeConfig.Enforce if cell.realtime else franky.RealtimeConfig.Ignore
        self._connection = franky.Robot(address, realtime_config=realtime)
        # franky disconnects only when its object is freed, so no traceback may hold a reference to that.
        self._robot = robot = weakref.proxy(self._connection)
        robot.joint_velocity_limit.set(np.full(7, motions.SPEED_HEADROOM * cell.joint_speed_rad_s))
        robot.joint_acceleration_limit.set(np.full(7, motions.MAX_ACCELERATION_RAD_S2))
        robot.joint_jerk_limit.set(np.full(7, motions.MAX_JERK_RAD_S3))
        robot.set_collision_behavior(_REFLEX_LEVER_M * cell.reflex_force_n, cell.reflex_force_n)

    def _start(self, motion: Any, spring: motions.Spring | None = None) -> None:
        self._braking, self._spring = False, spring
        self._robot.move(motion, asynchronous=True)

    def _brake(self) -> None:
        if self._robot.is_in_control and not self._braking:
            # franky cannot replace torque control with position control while it runs.
            stop = motions.spring_stop() if self._spring else motions.braking_motion(self._robot.state.dq_d)
            self._start(stop)
            self._braking = True
