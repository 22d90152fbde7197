"""The `retry` and `timeout` nodes."""

from collections.abc import Iterator
from typing import Any

from gap_core.compiler import Compiler
from gap_core.context import NodeContext
from gap_core.errors import NodeExecutionError
from gap_core.findings import Finding, error, suggest
from gap_core.kinds import Action, Field, NodeKind
from gap_core.model import Graph, Node
from gap_core.validation import Check


def _compile_retry(node: Node, graph: Graph, compiler: Compiler) -> Action:
    target, last = node.fields["target"], node.fields.get("times", 3) - 1

    def retry(ctx: NodeContext, inputs: dict[str, Any]) -> Any:
        for attempt in range(last):
            try:
                # `catches` says that a failure is handled here, so that it does not stop the run.
                return ctx.branch(catches=True).run_copy(target, inputs, attempt)
            except NodeExecutionError as failure:
                ctx.run.catch(failure)
        return ctx.run_copy(target, inputs, last)

    return Action(retry, contains_nodes=True)


def _compile_timeout(node: Node, graph: Graph, compiler: Compiler) -> Action:
    target, seconds = node.fields["target"], node.fields["seconds"]

    def within_time(ctx: NodeContext, inputs: dict[str, Any]) -> Any:
        (output,) = ctx.branch().gather([lambda branch: branch.run_copy(target, inputs)], seconds)
        return output

    return Action(within_time, contains_nodes=True)


def _target(node: Node, graph: Graph) -> list[str]:
    return [node.fields["target"]]


_TARGET = {"target": Field(str, "The node to run.", required=True)}
RETRY = NodeKind(
    "retry", _compile_retry, {**_TARGET, "times": Field(int, "The most attempts; 3.")}, hands_to=_target
)
TIMEOUT = NodeKind(
    "timeout",
    _compile_timeout,
    {**_TARGET, "seconds": Field(float, "The limit.", required=True)},
    hands_to=_target,
)


def check_targets(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for node in (node for node in graph.nodes.values() if node.type in ("retry", "timeout")):
            target = node.fields["target"]
            if target not in graph.nodes or target == node.name:
                fix = suggest(target, graph.nodes.keys() - {node.name})
                yield error("bad-target", (*node.path, "target"), f"There is no other node {target!r}.", fix)
            for key in ("times", "seconds"):
                if not node.fields.get(key, 1) > 0:
                    yield error("bad-limit", (*node.path, key), "This is not above zero.", "Raise it.")
