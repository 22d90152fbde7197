"""The hooks of this distribution."""

from gap_core import hookimpl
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
