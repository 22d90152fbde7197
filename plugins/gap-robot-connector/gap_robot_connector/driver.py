"""The control loop: one motion at a time, which a stop or a cancellation ends within a tick."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import attrs
import numpy as np

from gap_core.cancel import CancelToken
from gap_core.errors import TaskCancelled, ToolError
from gap_robot_connector.arm import TICK_S, Arm, Array, Refused

_SETTLE_TICKS = 100
_GRIP_TICKS = 750
_AT_REST_RAD_S = 0.05


@contextmanager
def refusals_of(tool: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise ToolError(tool, str(refusal)) from None


@attrs.frozen
class Motion:
    """One tool call's use of the arm."""

    arm: Arm
    check: Callable[[], None]
    """Raises `TaskCancelled` if the arm must stop."""

    def wait(self, ticks: float) -> None:
        for _ in range(int(ticks)):
            self.check()
            self.arm.tick()

    def grip(self, fraction: float) -> None:
        self.check()
        self.arm.grip(fraction)
        self.check()

    def finish_gripping(self) -> None:
        for _ in self._ticks_while(self.arm.gripping, _GRIP_TICKS, "The gripper"):
            pass

    def start(self, path: Array) -> None:
        self.check()
        self.arm.follow(path)
        # A stop between the two lines above held the arm too early.
        self.check()

    def follow(self, path: Array) -> None:
        self.start(path)
        for _ in self._ticks_while(self.arm.following, 2 * len(path) + _SETTLE_TICKS, "The motion"):
            lag = self.arm.lag()
            if not lag.max() <= self.arm.limits.max_lag_rad:
                name = self.arm.kinematics.joint_names[lag.argmax()]
                raise Refused(f"The arm is blocked: {name} fell {lag.max():.2f} rad behind its path.")

    def reach(self, path: Array, max_ticks: float, shortfall: Callable[[Array], str | None]) -> None:
        """Follow `path`, and wait until the arm is at rest where `shortfall` finds nothing to say."""
        if 0 < max_ticks < len(path):
            raise Refused(f"The motion takes {len(path)} steps, and only {max_ticks:.0f} are allowed.")
        self.follow(path)
        joints = self.arm.joints()
        for _ in range(int(max_ticks - len(path)) if max_ticks else _SETTLE_TICKS):
            self.wait(1)
            before, joints = joints, self.arm.joints()
            if np.abs(joints - before).max() < _AT_REST_RAD_S * TICK_S and not shortfall(joints):
                return
        if missed := shortfall(joints):
            raise Refused(f"The target was not reached: {missed}. Something may be in the way.")

    def _ticks_while(self, busy: Callable[[], bool], most: int, what: str) -> Iterator[None]:
        for _ in range(most):
            if not busy():
                self.check()  # A stop, too, leaves the arm with nothing to do.
                return
            self.wait(1)
            yield
        raise Refused(f"{what} did not finish in {most * TICK_S:g} s.")


class Driver:
    """Lends the arm to one tool call at a time, and holds it still when a call ends badly."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._turn = threading.Lock()
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True
        self._arm.hold()

    def resume(self) -> None:
        self._stopped = False

    def end_unattended(self) -> None:
        """End a nonblocking motion. One that a tool is waiting for is that tool's, perhaps in another run."""
        if self._turn.acquire(blocking=False):
            try:
                if not self._stopped:
                    with refusals_of("robot.go_to_pose"):
                        if self._arm.following():
                            self._arm.hold()
            finally:
                self._turn.release()

    @contextmanager
    def motion(self, tool: str, token: CancelToken | None) -> Iterator[Motion]:
        def check() -> None:
            if token is not None:
                token.raise_if_set()
            if self._stopped:
                raise TaskCancelled("The arm was stopped.")

        while not self._turn.acquire(timeout=TICK_S):
            check()
        try:
            check()
            with refusals_of(tool):
                yield Motion(self._arm, check)
        except BaseException:
            self._arm.hold()
            raise
        finally:
            self._turn.release()
