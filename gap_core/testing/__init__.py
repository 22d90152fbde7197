"""For testing scripts, tools, workflows and plugins. Nothing here imports pytest."""

from gap_core.testing.connectors import ConnectorContract
from gap_core.testing.context import FakeContext, ToolCall
from gap_core.testing.graphs import assert_graph_valid
from gap_core.testing.observations import make_test_observation
from gap_core.testing.sinks import TraceSinkContract
from gap_core.testing.transports import ReplayTransportContract

__all__ = [
    "ConnectorContract",
    "FakeContext",
    "ReplayTransportContract",
    "ToolCall",
    "TraceSinkContract",
    "assert_graph_valid",
    "make_test_observation",
]
