"""A Franka's cameras, whose ROS 2 topics come over Zenoh."""

from gap_messages.zenoh_link import ZenohLink, keys_of
from gap_robot_connector.arm import Refused
from gap_robot_connector.franka.cell import Cell
from gap_robot_connector.real.cameras import Cameras


def zenoh_cameras(cell: Cell) -> Cameras:
    try:
        return Cameras(cell, keys_of, lambda: ZenohLink(cell.zenoh))
    except ConnectionError as error:
        raise Refused(f"{error} Start the cameras' router, or correct the cell file.") from error
