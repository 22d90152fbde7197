"""For testing scripts, tools, workflows and plugins. Nothing here imports pytest."""

from gap_authoring.testing.connectors import ConnectorContract
from gap_authoring.testing.context import FakeContext, ToolCall
from gap_authoring.testing.graphs import assert_graph_valid
from gap_authoring.testing.observations import make_test_observation
from gap_authoring.testing.sinks import TraceSinkContract
from gap_authoring.testing.transports import ReplayTransportContract

__all__ = [
    "ConnectorContract",
    "FakeContext",
    "ReplayTransportContract",
    "ToolCall",
    "TraceSinkContract",
    "assert_graph_valid",
    "make_test_observation",
]
