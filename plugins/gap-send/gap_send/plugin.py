"""The hooks of gap-send."""

from __future__ import annotations

from gap_core import hookimpl
from gap_core.kinds import Field, NodeWrapper
from gap_core.validation import Rule
from gap_send import fan_out, targets


@hookimpl
def gap_node_executors() -> list[NodeWrapper]:
    return [
        NodeWrapper(
            "send",
            ("router",),
            lambda node: True,  # Only its script knows whether a router will return a list.
            fan_out.wrap,
            {"sends": Field(list[str], "The nodes that it may send to. They run only as its copies.")},
            hands_to=targets.targets_of,
            summary="Lets a router return a list, and runs a copy of a node for each entry.",
        )
    ]


@hookimpl
def gap_validators() -> list[Rule]:
    return [Rule("sends", targets.faults)]
