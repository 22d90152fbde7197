"""Going from a pause into pdb, at the first line of the node's own code."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from gap_control import terminal
from gap_core.context import Call, NodeContext
from gap_core.model import Graph, Node


def graph_of(ctx: NodeContext) -> Graph:
    return next(each for each in ctx.run.setup.workflow.graphs if each.nodes.get(ctx.node.name) is ctx.node)


def function_of(ctx: NodeContext) -> Callable[..., Any] | None:
    """The Python function that the visit will call in this process, if there is one."""
    setup, fields = ctx.run.setup, ctx.node.fields
    function = None
    if "script" in fields:
        function = setup.script(fields["script"], graph_of(ctx)).run
    elif "tool" in fields and (tool := setup.tools.find(fields["tool"])) and not tool.external:
        function = tool.function
    return function if function and hasattr(inspect.unwrap(function), "__code__") else None


def request(ctx: NodeContext) -> None:
    ctx.state[request] = function_of(ctx)


def layer(node: Node, call: Call) -> Call:
    """The innermost visit layer, as a time limit moves the node to another thread, and pdb follows only one."""

    def visit(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        if (function := ctx.state.pop(request, None)) is None:
            return call(ctx, arguments)
        import pdb

        def wait_for_it(frame: FrameType, event: str, argument: object) -> None:
            if event == "call" and frame.f_code is inspect.unwrap(function).__code__:
                sys.setprofile(None)
                pdb.Pdb(nosigint=True).set_trace(frame)

        with terminal.taken(ctx):
            tracer = sys.gettrace()
            sys.setprofile(wait_for_it)
            try:
                return call(ctx, arguments)
            finally:
                sys.setprofile(None)
                sys.settrace(tracer)

    return visit
