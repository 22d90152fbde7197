"""The control loop: one motion at a time, which a stop or a cancellation ends within a tick."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import attrs
import numpy as np

from gap_core.context import Frame, Run, current_run
from gap_core.errors import TaskCancelled, ToolError
from gap_core.events import ControlStep
from gap_robot_connector import paths
from gap_robot_connector.arm import TICK_S, Arm, Array, CompliantArm, ForceGripper, Refused
from gap_robot_connector.control.contact import ForceGuard, Hit, describe_force
from gap_robot_connector.control.contact_location import Contact
from gap_robot_connector.control.options import MotionOptions
from gap_robot_connector.control.readings import step_reading
from gap_robot_connector.control.watch import PathWatch

_SETTLE_TICKS = 100
_GRIP_TICKS = 750
_AT_REST_RAD_S = 0.05
_BRAKING_S = 10.0
_IN_THE_WAY = " Something may be in the way."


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
    watch: PathWatch
    check: Callable[[], None]
    """Raises if the arm must stop."""
    on_new_path: Callable[[], None]
    frame: Frame | None
    """Where in a run the call is, if it is in one."""
    simulated: bool
    tool: str

    def wait(self, ticks: float) -> None:
        """Let ticks pass, watching any path that the arm is on, though an earlier call began it."""
        for _ in range(self._steps(ticks)):
            self.step()

    def step(self, tick: Callable[[], None] | None = None) -> None:
        """One control step of the arm, or `tick` in its place."""
        self.check()
        on_a_path = self.arm.following()
        began_at = time.monotonic()
        (tick or self.arm.tick)()
        if self.frame:
            spent_s = time.monotonic() - began_at if self.simulated else None
            self.frame.stepped(self.arm.limits.control_step_s, self._state, spent_s)
        if on_a_path:
            self._check_path()

    def _steps(self, ticks: float) -> int:
        """How many of the arm's control steps it takes for that many ticks to pass."""
        return math.ceil(int(ticks) * (TICK_S / self.arm.limits.control_step_s) - 1e-9)

    def _state(self) -> dict[str, Any]:
        return step_reading(self.arm)

    def grip(self, fraction: float, force_n: float = 0) -> None:
        """A force, if one is given, is for closing."""
        self.check()
        if not force_n:
            self.arm.grip(fraction)
        elif isinstance(self.arm, ForceGripper):
            self.arm.squeeze(force_n)
        else:
            raise Refused("This gripper's force cannot be chosen. Leave out force_n.")
        self.watch.grip_goal = fraction
        self.check()

    def finish_gripping(self) -> None:
        self._wait_while(self.arm.gripping, _GRIP_TICKS, "The gripper")

    def start(self, path: Array, options: MotionOptions) -> int:
        """Set off along a path that is timed for full speed. Returns the ticks that it will take."""
        path = paths.slowed(self.arm, path, options.speed)
        if 0 < options.max_ticks < len(path):
            raise Refused(
                f"The motion takes {len(path)} steps, and only {options.max_ticks:.0f} are allowed."
            )
        self.check()
        self.watch.force_guard = ForceGuard.starting_now(self.arm, options.max_force_n)
        self.watch.compliance = options.compliance
        self.on_new_path()
        if not options.compliance:
            self.arm.follow(path)
        elif isinstance(self.arm, CompliantArm):
            self.arm.follow_compliantly(path, options.compliance.stiffness)
        else:
            raise Refused("This arm has no compliant mode.")
        # A stop since the last check held the arm too early.
        self.check()
        return len(path)

    def follow(self, path: Array, options: MotionOptions, until: Callable[[], bool] = lambda: False) -> int:
        ticks = self.start(path, options)
        self._wait_while(
            lambda: not until() and self.arm.following(), 2 * ticks + _SETTLE_TICKS, "The motion"
        )
        return ticks

    def reach(
        self, path: Array, options: MotionOptions, shortfall: Callable[[Array], str | None]
    ) -> Contact | None:
        """Follow `path`, and wait until the arm is at rest where `shortfall` finds nothing to say.

        A held object that meets a surface just short of the end is placed, and that contact is returned.
        """
        try:
            ticks = self.follow(path, options)
            most = int(options.max_ticks - ticks) if options.max_ticks else _SETTLE_TICKS
            self._settle(most, shortfall, watched=True)
        except Hit as hit:
            if not self.watch.is_placing(hit.contact, path[-1]) or (
                options.tolerance and shortfall(self.arm.joints())
            ):
                raise
            return hit.contact
        return None

    def brake(self) -> None:
        """Abandon the path that the arm is on, and wait until it is at rest."""
        self.watch.force_guard = None
        self.arm.hold()
        self._wait_while(self.arm.following, int(_BRAKING_S / TICK_S), "Braking")
        self._settle(_SETTLE_TICKS, lambda joints: None, watched=False)

    def _check_path(self) -> None:
        try:
            self.watch.check()
        except Hit:
            self.brake()  # Or the next motion would begin with the arm still driving into what it hit.
            raise

    def _settle(self, most: int, shortfall: Callable[[Array], str | None], *, watched: bool) -> None:
        joints = self.arm.joints()
        for _ in range(self._steps(most)):
            self.step()
            if watched:
                self._check_path()
            before, joints = joints, self.arm.joints()
            if np.abs(
                joints - before
            ).max() < _AT_REST_RAD_S * self.arm.limits.control_step_s and not shortfall(joints):
                return
        if missed := shortfall(joints):
            raise Refused(f"The target was not reached: {missed}.{describe_force(self.arm) or _IN_THE_WAY}")

    def _wait_while(self, busy: Callable[[], bool], most: int, what: str) -> None:
        for _ in range(self._steps(most)):
            if not busy():
                self.check()  # A stop, too, leaves the arm with nothing to do.
                return
            self.step()
        raise Refused(f"{what} did not finish in {most * TICK_S:g} s.")


class Driver:
    """Lends the arm to one tool call at a time, and holds it still when a call ends badly."""

    def __init__(self, arm: Arm, simulated: bool) -> None:
        self._arm, self._simulated = arm, simulated
        self.watch = PathWatch(arm)
        self._turn = threading.Lock()
        self._stopped = False
        self._interruptions = 0
        self._unattended = False
        """Whether the arm's latest path is that of a nonblocking motion."""
        self._watcher: threading.Thread | None = None
        self._unreported: Refused | None = None
        """What ended a nonblocking motion, until a tool or the run's end has raised it."""

    def stop(self) -> None:
        self._stopped, self._watcher = True, None
        self._arm.hold()

    def interrupt(self) -> None:
        """Fail each motion that is under way or waiting its turn. Later ones may move."""
        self._interruptions += 1
        self._arm.hold()

    def resume(self) -> None:
        self._stopped, self._unreported = False, None

    def leave_unattended(self) -> None:
        """The motion just begun is nonblocking. A real arm moves on while no tool runs, so it is watched."""
        self._unattended = True
        if not self._simulated:
            self._watcher = threading.Thread(
                target=self._keep_watch, args=[current_run()], name="gap-arm-watch", daemon=True
            )
            self._watcher.start()

    def _attend(self) -> None:
        self._unattended = False

    def halt_unattended(self) -> None:
        """Bring the arm to rest, if it is still on the path of a nonblocking motion."""
        if self._unattended and not self._stopped:
            self._halt()

    def _halt(self) -> None:
        self._watcher = self._unreported = None  # One failure is enough: a recovery must be free to move.
        self._arm.hold()
        deadline = time.monotonic() + _BRAKING_S
        with suppress(Refused):  # An arm that reports a fault has stopped itself.
            while (self._arm.following() or self._arm.gripping()) and not self._stopped:
                if time.monotonic() > deadline:
                    raise TaskCancelled(
                        f"The arm was still moving {_BRAKING_S:g} s after it was told to halt."
                    )
                time.sleep(TICK_S)

    def end_unattended(self) -> None:
        """End a nonblocking motion, and raise if it had failed. One that a tool is waiting for is that tool's."""
        if self._turn.acquire(blocking=False):
            try:
                self._watcher = None  # What it found from now on would fail the next run.
                if not self._stopped:
                    with refusals_of("robot.go_to_pose"):
                        if self._arm.following():
                            self._arm.hold()
                    self._report("robot.go_to_pose")
            finally:
                self._turn.release()

    @contextmanager
    def motion(self, tool: str, frame: Frame | None) -> Iterator[Motion]:
        interruptions = self._interruptions

        def check() -> None:
            if frame is not None:
                frame.cancel_token.raise_if_set()
            if self._interruptions != interruptions:
                raise ToolError(tool, "robot.stop ended the motion.")
            if self._stopped:
                raise TaskCancelled("The arm was stopped.")
            self._report(tool)

        while not self._turn.acquire(timeout=TICK_S):
            check()
        try:
            check()
            # A real arm moves on until it is told, so it does not wait for the next tick to learn of a cancel.
            at_once = frame.cancel_token.on_cancel(self._arm.hold) if frame and not self._simulated else None
            with refusals_of(tool), at_once or nullcontext():
                yield Motion(self._arm, self.watch, check, self._attend, frame, self._simulated, tool)
        except BaseException:
            self._halt()
            raise
        finally:
            self._turn.release()

    def _keep_watch(self, run: Run | None) -> None:
        this = threading.current_thread()
        try:
            while self._watcher is this and self._arm.following():
                self.watch.check()
                time.sleep(TICK_S)
                if run and not self._turn.locked():  # A tool that has the arm reports its own steps.
                    run.emit(ControlStep(run, TICK_S, False, lambda: step_reading(self._arm)))
        except Refused as refusal:
            if self._watcher is this:
                self._unreported = refusal
                self._arm.hold()

    def _report(self, tool: str) -> None:
        if refusal := self._unreported:
            self._unreported = None
            raise ToolError(tool, f"A nonblocking motion failed. {refusal}")
