"""The hooks of gap-streaming."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gap_core import hookimpl
from gap_core.extensions import Extension, Setup
from gap_core.kinds import Action, Field, NodeWrapper
from gap_core.options import Option
from gap_core.validation import Rule
from gap_streaming import rules

if TYPE_CHECKING:
    from gap_core.compiler import Compiler
    from gap_core.context import Frame, Live
    from gap_core.model import Graph, Node


@hookimpl
def gap_node_executors() -> list[NodeWrapper]:
    return [
        NodeWrapper(
            "streaming",
            ("tool", "script"),
            rules.is_streaming,
            _wrap,
            {
                "streaming": Field(
                    bool, "Whether it runs beside the graph, and publishes until its scope ends."
                )
            },
            needs_way_out=False,
            summary="Runs a node in the background. A reference to it reads what it last published.",
            launch=_launcher,
        )
    ]


def _wrap(action: Action, node: Node, graph: Graph, compiler: Compiler) -> Action:
    from gap_streaming.producer import publishing

    return publishing(action, node, graph, compiler)


def _launcher(node: Node, graph: Graph, compiler: Compiler) -> Callable[[Frame], Live]:
    from gap_streaming.producer import launcher

    return launcher(node, graph, compiler)


@hookimpl
def gap_validators() -> list[Rule]:
    return rules.RULES


@hookimpl
def gap_extensions() -> list[Extension]:
    rate = Option(
        "observation_hz",
        "How often the observation stream polls, unless the workflow or GAP_OBSERVATION_STREAM_HZ says.",
        default=10.0,
        flag="--observation-hz",
        click={"type": float, "metavar": "HZ"},
    )
    return [Extension("streaming", _attach, (rate,))]


def _attach(setup: Setup) -> None:
    rules.checked_rate("observation_hz", setup.options["observation_hz"])
    if any(rules.is_streaming(node) for graph in setup.workflow.graphs for node in graph.nodes.values()):
        from gap_streaming.brake import braking
        from gap_streaming.producer import noting_local_tools

        setup.layers.append(noting_local_tools)
        setup.layers.append(braking)
    observes = setup.shared[rules.OBSERVATIONS] = rules.first_use_of_observations(setup)
    if observes:
        from gap_streaming.observations import provide

        provide(setup)
