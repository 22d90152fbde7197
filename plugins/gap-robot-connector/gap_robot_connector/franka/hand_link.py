"""The connection to a Franka Hand."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from contextlib import suppress

import franky  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import CLOSED, TICK_S, Refused
from gap_robot_connector.franka.cell import Cell, check_grip_force
from gap_robot_connector.franka.faults import Faults, connecting

_SPEED_M_S = 0.05
_STROKE_S = 3.0
"""Longer than the fingers take from open to closed."""


class HandLink:
    """Commands and readings run on threads of their own, as the hand's calls block.

    franky's asynchronous commands are no use here, because its `stop` waits for them to finish.
    """

    def __init__(self, address: str, cell: Cell, faults: Faults) -> None:
        self._faults = faults
        self._cell = cell
        self._lock = threading.RLock()
        self._command: threading.Thread | None = None
        self._stopper: threading.Thread | None = None
        self._sending = False
        """Whether a command awaits the hand's answer."""
        self._reading = threading.Lock()
        self._read_error: str | None = None
        self._closed = threading.Event()
        with connecting(f"the Franka Hand at {address}"):
            self._connection = franky.Gripper(address)
            self._hand = weakref.proxy(self._connection)
            self._state = self._hand.state
        self.max_width_m = self._state.max_width
        if not self.max_width_m > 0.01:
            self._connection = None
            raise Refused("The Franka Hand does not know its width. Home it in Desk.")
        self._reader = threading.Thread(target=self._keep_reading, name="gap-hand-state", daemon=True)
        self._reader.start()
        atexit.register(self.close)  # A thread that is inside franky when Python exits aborts the process.

    def fraction(self) -> float:
        """The opening in the hand's latest report. It does not wait for the next, which can take 0.1 s."""
        if error := CLOSED if self._closed.is_set() else self._read_error:
            raise Refused(error)
        return float(np.clip(self._state.width / self.max_width_m, 0, 1))

    def grip(self, fraction: float, force_n: float = 0) -> None:
        """A grasp has the cell's force, unless it is given another."""
        self._faults.check()
        if force_n:
            check_grip_force(force_n)
        elif not fraction and (problem := self._cell.grip_force_problem):
            raise Refused(problem)
        with self._lock:
            self._command = threading.Thread(
                target=self._run_command,
                args=(fraction, force_n, self._stopper),
                name="gap-hand",
                daemon=True,
            )
            self._command.start()

    def busy(self) -> bool:
        """Whether the fingers may be moving. They may be after a stop too, which the hand can ignore."""
        with self._lock:
            running = any(thread and thread.is_alive() for thread in (self._command, self._stopper))
        self._faults.check()
        return running

    def stop(self) -> None:
        """Tell moving fingers to stop. A finished grasp is left alone, as stopping would release it."""
        with self._lock:
            command, self._command = self._command, None
            if command and command.is_alive():
                self._stopper = threading.Thread(target=self._halt, args=(command,), daemon=True)
                self._stopper.start()

    def close(self) -> None:
        atexit.unregister(self.close)
        self.stop()
        if stopper := self._stopper:
            stopper.join(_STROKE_S)
        self._closed.set()
        self._reader.join()
        self._connection = None

    def _keep_reading(self) -> None:
        while not self._closed.wait(TICK_S):
            self._read()

    def _read(self) -> None:
        try:
            with self._reading, self._faults.recording():
                self._state, self._read_error = self._hand.state, None
        except Refused as refusal:
            self._read_error = str(refusal)

    def _run_command(self, fraction: float, force_n: float, earlier_stop: threading.Thread | None) -> None:
        _pin_to_one_core()
        if earlier_stop:
            earlier_stop.join(_STROKE_S)
        this = threading.current_thread()
        with suppress(Refused), self._faults.recording():
            self._faults.check()
            try:
                self._sending = True
                if self._command is this:
                    self._send(fraction, force_n)
            except franky.CommandException:
                if self._command is this:  # Otherwise it was stopped.
                    raise
            finally:
                self._sending = False
        self._read()  # So that the tool gives the opening at which the fingers ended.

    def _send(self, fraction: float, force_n: float) -> None:
        width_m = self.max_width_m
        if fraction:
            self._hand.move(fraction * width_m, _SPEED_M_S)
        elif force_n or not self._state.is_grasped:
            # The hand lets go of a grasp that ends outside these tolerances, so they allow any width.
            self._hand.grasp(0, _SPEED_M_S, force_n or self._cell.grip_force_n, width_m, width_m)

    def _halt(self, command: threading.Thread) -> None:
        _pin_to_one_core()
        # Twice, in case the first overtook the command.
        for _ in range(2):
            if self._sending:
                with suppress(Refused), self._faults.recording():
                    self._hand.stop()
                command.join(0.1)
        command.join(_STROKE_S)


def _pin_to_one_core() -> None:
    """Bind this thread to the core that the hand's other commands use.

    A command that awaits its answer releases libfranka's socket only for one yield at a time. From another
    core a stop can miss that for a whole stroke of the fingers.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(os.getpid()))})
