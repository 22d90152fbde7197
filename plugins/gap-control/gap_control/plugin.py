"""The hooks of gap-control."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from gap_control import rules, workflow
from gap_control.monitors import refusing_motions, with_monitors
from gap_control.race import compile_race
from gap_control.retry import Retry, with_retry
from gap_control.timeout import with_timeout
from gap_core import hookimpl
from gap_core.compiler import Compiler
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.findings import Finding
from gap_core.kinds import Action, Field, NodeKind, NodeWrapper
from gap_core.model import Graph, Node
from gap_core.options import Option
from gap_core.tools import Signature
from gap_core.validation import Check, Rule
from gap_core.values.shapes import Shape
from gap_subgraph.routes import EXIT_KEY

_KINDS = ("race", "ask", "workflow")
_KEYS = {
    "timeout_s": Field(
        float, "How long each attempt may take. A simulated step counts as its simulated duration."
    ),
    "retry": Field(
        Retry, "How many attempts to make, after which errors, and how long to wait between them."
    ),
    "monitors": Field(
        list[dict[str, Any]],
        "Tool or script nodes to call before it and at every control step. One that raises fails it.",
        holds="nodes",
    ),
}
_has_no_key = frozenset(_KEYS).isdisjoint
_TEXT = Shape("str", "str")
_RACE = Signature(returns=Shape("record", "a race", fields={"winner": _TEXT, "output": Shape()}))
_ASK = Signature(returns=Shape("record", "a question", fields={"answer": _TEXT}), takes_any=True)


@hookimpl
def gap_node_executors() -> list[NodeKind | NodeWrapper]:
    return [
        NodeWrapper(
            "control",
            ("tool", "script", "subgraph", *_KINDS),
            lambda node: not _has_no_key(node.fields),
            _wrap,
            _KEYS,
            runs=lambda node, graph: node.fields.get("monitors", ()),
            keeps_output=True,
            summary="Gives a node a time limit, more attempts, or monitors.",
            order=30,
        ),
        NodeKind(
            "race",
            compile_race,
            {"branches": Field(list[str], "The nodes to run at once. They need no edges.", required=True)},
            lambda node, graph, setup: _RACE,
            runs=lambda node, graph: node.fields["branches"],
            summary="Runs several nodes, cancels the rest when one finishes, and holds `winner` and `output`.",
        ),
        NodeKind(
            "ask",
            _compile_ask,
            {
                "question": Field(str, "What to ask. The node's inputs are shown under it.", required=True),
                "choices": Field(list[str], "The answers to allow; by default, any text."),
            },
            lambda node, graph, setup: _ASK,
            summary="Asks the operator, and holds the `answer`.",
        ),
        NodeKind(
            "workflow",
            workflow.compile_workflow,
            {"use": Field(str, "A path from this workflow's folder, or PACK/NAME.", True, holds="workflow")},
            workflow.signature,
            route_fields={"exit": EXIT_KEY},
            summary="Runs another workflow, and holds its `outputs`, and as `_exit` the end node that it reached.",
        ),
    ]


def _wrap(action: Action, node: Node, graph: Graph, compiler: Compiler) -> Action:
    fields = node.fields
    if fields.get("monitors"):
        action = with_monitors(action, [graph.nodes[name] for name in fields["monitors"]])
    if "timeout_s" in fields:
        action = with_timeout(action, fields["timeout_s"])
    return with_retry(action, fields["retry"]) if "retry" in fields else action


def _compile_ask(node: Node, graph: Graph, compiler: Compiler) -> Action:
    from gap_control.ask import compile_ask

    return compile_ask(node, graph, compiler)


@hookimpl
def gap_validators() -> list[Rule]:
    return [Rule("control", _faults)]


def _faults(check: Check) -> Iterator[Finding]:
    for node, graph in check.setup.shared[__name__]:
        yield from rules.faults(node, graph, check)


@hookimpl
def gap_extensions() -> list[Extension]:
    ask = Option("ask", "Called as `ask(question, choices)` to answer `ask` nodes, in place of the terminal.")
    return [Extension("control", _attach, (ask,), order=10)]


def _attach(setup: Setup) -> None:
    if not callable(ask := setup.options["ask"] or bool):
        raise BadInput(f"ask is a {type(ask).__name__}. Give a function of the question and its choices.")
    setup.shared[__name__] = ours = [
        (node, graph)
        for graph in setup.workflow.graphs
        for node in graph.nodes.values()
        if node.type in _KINDS or not _has_no_key(node.fields)
    ]
    monitors = frozenset(
        graph.nodes[name].id for node, graph in ours for name in node.fields.get("monitors", ())
    )
    if monitors:
        setup.layers.append(partial(refusing_motions, monitors))
