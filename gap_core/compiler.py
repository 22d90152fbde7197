"""What a node kind can ask for as it compiles a node."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import Any

from gap_core.context import Call, Frame
from gap_core.extensions import Setup
from gap_core.model import Graph
from gap_core.tools import Tool

__all__ = ["Compiler"]


class Compiler:
    setup: Setup

    @abstractmethod
    def plan(self, graph: Graph, failures: Collection[str] = ()) -> Any:
        """The compiled form of a scope, for `run_scope(Scope(ctx, plan, inputs))`. It is made once.

        `failures` are the nodes after which the run can only fail. A route that can only lead to one cancels the rest.
        """

    @abstractmethod
    def reader(self, head: str, *parts: str) -> Callable[[Frame], Any]:
        """A function that reads the reference `head.part.part` in a scope, or raises a `PipelineError`."""

    @abstractmethod
    def tool_call(self, tool: Tool) -> Call:
        """The call that a node consists of, through the layers. Its arguments must already suit the tool."""

    @abstractmethod
    def function_call(self, name: str, function: Callable[..., Any]) -> Call:
        """Calls `function(ctx=ctx, **arguments)`, which is users' code, and awaits its result if it must."""
