"""The `robot.*` tools on a real Franka. franky loads only on connecting, so listing or replaying needs none."""

import logging
import os
import re
import reprlib
from typing import TYPE_CHECKING

from gap_core.errors import BadInput
from gap_robot_connector.arm import Refused
from gap_robot_connector.franka.cell import Cell
from gap_robot_connector.real.connector import RealConnector, checked_cell_path
from gap_robot_connector.settings import read_settings

if TYPE_CHECKING:
    from gap_robot_connector.franka.arm import FrankaArm

logger = logging.getLogger("gap")


class FrankaConnector(RealConnector):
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
        path = checked_cell_path(cell, yes)
        settings = Cell() if path is None else read_settings(path, Cell)
        try:
            from gap_robot_connector.franka.arm import FrankaArm
        except ImportError as error:
            raise BadInput(
                f"A real Franka needs gap-robot-connector's extra `franka` ({error}). "
                "Install it from plugins/gap-robot-connector in gap's source."
            ) from error
        try:
            super().__init__(FrankaArm(address, settings), settings, yes)
        except Refused as refusal:
            raise BadInput(str(refusal)) from None
        if problem := settings.grip_force_problem:
            logger.warning("%s", problem)
