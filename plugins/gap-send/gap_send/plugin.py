"""The hooks of gap-send."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gap_core import hookimpl
from gap_core.kinds import Action, Field, NodeWrapper
from gap_core.validation import Rule
from gap_send import targets

if TYPE_CHECKING:
    from gap_core.compiler import Compiler
    from gap_core.model import Graph, Node


@hookimpl
def gap_node_executors() -> list[NodeWrapper]:
    return [
        NodeWrapper(
            "send",
            ("router",),
            lambda node: True,  # Only its script knows whether a router will return a list.
            _wrap,
            {"sends": Field(list[str], "The nodes that it may send to. They run only as its copies.")},
            hands_to=targets.targets_of,
            summary="Lets a router return a list, and runs a copy of a node for each entry.",
            copies_only=lambda node: node.fields.get("sends", ()),
        )
    ]


def _wrap(action: Action, node: Node, graph: Graph, compiler: Compiler) -> Action:
    from gap_send.fan_out import wrap

    return wrap(action, node, graph, compiler)


@hookimpl
def gap_validators() -> list[Rule]:
    return [Rule("sends", targets.faults)]
