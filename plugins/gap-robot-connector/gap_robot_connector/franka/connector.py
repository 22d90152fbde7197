"""The `robot.*` tools on a real Franka. franky loads only on connecting, so listing or replaying needs none."""

import logging
import os
import re
import reprlib
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_core.context import NodeContext
from gap_core.errors import BadInput
from gap_robot_connector.arm import TICK_S, Refused
from gap_robot_connector.connector import RobotConnector
from gap_robot_connector.driver import Motion
from gap_robot_connector.franka.cell import Cell
from gap_robot_connector.settings import read_settings

if TYPE_CHECKING:
    from gap_robot_connector.franka.arm import FrankaArm

logger = logging.getLogger("gap")


class FrankaConnector(RobotConnector):
    """Connecting moves nothing. The first motion waits for a yes at the terminal, unless `yes` is given."""

    arm: "FrankaArm"

    def __init__(
        self, address: str | None = None, cell: str | os.PathLike[str] | None = None, yes: bool = False
    ) -> None:
        if address is None:
            raise BadInput("Say which robot, with --address (address= in Python). There is no default.")
        if not isinstance(address, str) or not re.fullmatch(r"[A-Za-z0-9][\w.-]*", address, re.ASCII):
            raise BadInput(
                f"The address is {reprlib.repr(address)}. Give a host or an IPv4 address, with no port."
            )
        if not isinstance(yes, bool):
            raise BadInput(f"yes is {reprlib.repr(yes)}. Give True or False.")
        if not isinstance(cell, str | os.PathLike | None):
            raise BadInput(f"cell is {reprlib.repr(cell)}. Give the path of a cell file.")
        settings = Cell() if cell is None else read_settings(Path(os.path.expanduser(cell)), Cell)  # noqa: PTH111
        try:
            from gap_robot_connector.franka.arm import FrankaArm
        except ImportError as error:
            raise BadInput(
                f"A real Franka needs gap-robot-connector's extra `franka` ({error}). "
                "Install it from plugins/gap-robot-connector in gap's source."
            ) from error
        try:
            super().__init__(FrankaArm(address, settings), settings.avoid)
        except Refused as refusal:
            raise BadInput(str(refusal)) from None
        if problem := settings.grip_force_problem:
            logger.warning("%s", problem)
        self._address = address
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
            f"\n{tool} is about to move the real Franka at {self._address}.\n"
            f"  Speed: up to {limits.tip_speed_m_s:g} m/s and {limits.joint_speed_rad_s:g} rad/s\n"
            f"  Fingertips: {box} m\n"
            "  Fingers: they grip with 30 N or more, and may finish their stroke after a stop\n"
            "Clear the cell, and keep the emergency stop in your hand.\n"
            "To move, type y and Enter. Anything else refuses.\n"
        )
        while not select.select([terminal], [], [], TICK_S)[0]:
            motion.check()
        return os.read(terminal, 1024).strip().lower() in (b"y", b"yes")
