"""The hooks of this distribution."""

from importlib.util import find_spec
from typing import Any

from gap_core import hookimpl
from gap_core.connector import Connector, ConnectorFactory
from gap_core.tools import ToolPack
from gap_messages import SourceKind


@hookimpl
def gap_tools() -> list[ToolPack]:
    return [ToolPack("ros2", "gap_ros2.tools")]


@hookimpl
def gap_stream_sources() -> list[SourceKind]:
    return [
        SourceKind("ros2:", lambda address: address.partition(":")[0] == "ros2", "gap_ros2.source:RosSource")
    ]


@hookimpl
def gap_connectors() -> list[ConnectorFactory]:
    if not find_spec("gap_robot_connector"):  # It comes with the extra `arm`.
        return []
    from gap_robot_connector.real.factory import real_arm

    return [real_arm("ros2", _open_arm, "Any arm behind ros2_control, as its cell file describes it")]


def _open_arm(target: str, **options: Any) -> Connector:
    from gap_ros2.arm.connector import RosConnector

    return RosConnector(**options)
