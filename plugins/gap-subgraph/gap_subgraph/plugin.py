"""The hooks of gap-subgraph."""

from __future__ import annotations

from gap_core import hookimpl
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.kinds import Field, NodeKind
from gap_core.options import Option
from gap_core.validation import Rule
from gap_subgraph import node, routes, rules
from gap_subgraph.shared_outputs import SharedOutputs


@hookimpl
def gap_node_executors() -> list[NodeKind]:
    return [
        NodeKind(
            "subgraph",
            node.compile_call,
            {"ref": Field(str, "The name of the subgraph to run.", required=True)},
            node.call_signature,
            route_fields={"exit": routes.EXIT_KEY},
            top_level_only=True,
            summary="Runs a subgraph in a fresh scope, and holds its bound outputs and `_exit`.",
            reported=False,
        )
    ]


@hookimpl
def gap_validators() -> list[Rule]:
    return rules.RULES


@hookimpl
def gap_extensions() -> list[Extension]:
    hook = Option("subgraph_exit_hook", "Called with a `SubgraphExitEvent` as each subgraph visit ends.")
    return [Extension("subgraph", _attach, (hook,))]


def _attach(setup: Setup) -> None:
    hook = setup.options["subgraph_exit_hook"]
    if hook is not None and not callable(hook):
        raise BadInput(
            f"subgraph_exit_hook is a {type(hook).__name__}. Give a function that takes the event."
        )
    if any(each.subgraphs for each in setup.workflow.family):
        setup.starters.append(SharedOutputs.start)
