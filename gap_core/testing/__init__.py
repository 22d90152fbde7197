"""For testing scripts, tools, workflows and plugins. Nothing here imports a test runner."""

from gap_core.testing.context import FakeContext, ToolCall
from gap_core.testing.graphs import assert_graph_valid
from gap_core.testing.observations import make_test_observation

__all__ = ["FakeContext", "ToolCall", "assert_graph_valid", "make_test_observation"]
