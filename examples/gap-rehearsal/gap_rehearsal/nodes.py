"""The `fallback` node: it tries other nodes in turn, until one succeeds."""

from collections.abc import Iterator
from typing import Any

from gap_core.compiler import Compiler
from gap_core.context import NodeContext
from gap_core.errors import NodeExecutionError
from gap_core.findings import Finding, error, suggest
from gap_core.kinds import Action, Field, NodeKind
from gap_core.model import Graph, Node
from gap_core.validation import Check


def _compile(node: Node, graph: Graph, compiler: Compiler) -> Action:
    *earlier, last = node.fields["options"]

    def fall_back(ctx: NodeContext, inputs: dict[str, Any]) -> Any:
        for name in earlier:
            try:
                # `catches` says that a failure is handled here, so that it does not stop the run.
                return ctx.branch(catches=True).run_copy(name)
            except NodeExecutionError as failure:
                ctx.run.catch(failure)
        return ctx.run_copy(last)

    return Action(fall_back, contains_nodes=True)


FALLBACK = NodeKind(
    "fallback",
    _compile,
    {"options": Field(list[str], "The nodes to try, in order.", required=True)},
    runs=lambda node, graph: node.fields["options"],
)


def check_options(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for node in (node for node in graph.nodes.values() if node.type == "fallback"):
            path, others = (*node.path, "options"), graph.nodes.keys() - {node.name}
            if not node.fields["options"]:
                yield error("bad-option", path, "There is nothing to try.", "Name a node.")
            for name in set(node.fields["options"]) - others:
                yield error("bad-option", path, f"There is no other node {name!r}.", suggest(name, others))
