"""The `robot.*` tools on a real arm, whose first motion must be confirmed."""

import os
import reprlib
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from gap_core.context import NodeContext
from gap_core.errors import BadInput
from gap_robot_connector.arm import TICK_S, Arm, Refused
from gap_robot_connector.connector import RobotConnector
from gap_robot_connector.control.driver import Motion
from gap_robot_connector.real.cell import RealCell


class RealArm(Arm, Protocol):
    @property
    def label(self) -> str:
        """Which arm it is, as in "about to move LABEL"."""

    @property
    def caution(self) -> str:
        """A line for the operator, on what is special about this arm."""

    def close(self) -> None: ...


def checked_cell_path(cell: object, yes: object) -> Path | None:
    """Checks the options that every real arm takes, before anything connects."""
    if not isinstance(yes, bool):
        raise BadInput(f"yes is {reprlib.repr(yes)}. Give True or False.")
    if not isinstance(cell, str | os.PathLike | None):
        raise BadInput(f"cell is {reprlib.repr(cell)}. Give the path of a cell file.")
    return None if cell is None else Path(os.path.expanduser(cell))  # noqa: PTH111


class RealConnector(RobotConnector):
    """Connecting moves nothing. The first motion waits for a yes at the terminal, unless `yes` is given."""

    arm: RealArm

    def __init__(self, arm: RealArm, cell: RealCell, yes: bool) -> None:
        super().__init__(arm, cell.avoid)
        self._yes = yes
        self._answer: bool | None = yes or None

    def begin_run(self) -> None:
        super().begin_run()
        self._answer = self._answer or None  # A no holds for the rest of its run, recovery included.

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        self._answer = self._yes or None  # Someone may have gone into the cell since the last yes.

    def close(self) -> None:
        self.stop()
        self.arm.close()

    @contextmanager
    def _motion(self, name: str, ctx: NodeContext | None) -> Iterator[Motion]:
        # Before planning, as the arm may be guided elsewhere while the question waits.
        with super()._motion(name, ctx) as motion:
            if self._answer is None:
                self._answer = self._ask(name, motion)
            if not self._answer:
                raise Refused("Moving the arm was not confirmed, so it has not moved.")
            yield motion

    def _ask(self, tool: str, motion: Motion) -> bool:
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            raise Refused(
                "The first motion must be confirmed, and there is no terminal to ask at. "
                "If the cell is clear, give --yes (yes=True in Python)."
            )
        limits, terminal = self.arm.limits, sys.stdin.fileno()
        box = ", ".join(
            f"{axis} {low:g} to {high:g}" for axis, (low, high) in zip("xyz", limits.workspace, strict=True)
        )
        termios.tcflush(terminal, termios.TCIFLUSH)  # Discard what was typed before the question.
        # Complete lines only, so that a live progress display prints them above itself.
        sys.stderr.write(
            f"\n{tool} is about to move {self.arm.label}.\n"
            f"  Speed: up to {limits.tip_speed_m_s:g} m/s and {limits.joint_speed_rad_s:g} rad/s\n"
            f"  Fingertips: {box} m\n"
            f"  {self.arm.caution}\n"
            "Clear the cell, and keep the emergency stop in your hand.\n"
            "To move, type y and Enter. Anything else refuses.\n"
        )
        while not select.select([terminal], [], [], TICK_S)[0]:
            motion.check()
        return os.read(terminal, 1024).strip().lower() in (b"y", b"yes")
