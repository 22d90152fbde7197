"""The `robot.*` tools on an arm behind ros2_control."""

import os

from gap_core.errors import BadInput
from gap_robot_connector.arm import Refused
from gap_robot_connector.real.connector import RealConnector, checked_cell_path
from gap_ros2 import RosFault
from gap_ros2.arm.arm import RosArm, assembled
from gap_ros2.arm.cell import read_cell


class RosConnector(RealConnector):
    def __init__(self, cell: str | os.PathLike[str] | None = None, yes: bool = False) -> None:
        if (path := checked_cell_path(cell, yes)) is None:
            raise BadInput("Say which arm, with --cell FILE (cell= in Python). See docs/real-arms.md.")
        settings = read_cell(path)
        try:
            assembly = assembled(settings)
        except Refused as refusal:
            raise BadInput(f"{path}: {refusal}") from None
        try:
            super().__init__(RosArm(settings, assembly), settings, yes)
        except (Refused, RosFault) as fault:
            raise BadInput(str(fault)) from None
