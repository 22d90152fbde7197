"""Checking breakpoints, since the arm would go straight past one that can match no visit."""

from __future__ import annotations

import re

from gap_core.errors import BadInput
from gap_core.findings import suggest
from gap_core.model import Graph, Node, Workflow

_VISIT = re.compile(r"(.+?)(#\d+)?@\d+")


def check_place(place: str, workflow: Workflow) -> None:
    nodes = {node: graph for graph in workflow.graphs for node in graph.nodes.values()}
    if any(re.sub(r"#\d+$", "", place) in (node.id, node.name) for node in nodes):
        return
    if "@" not in place and "/" not in place:
        raise BadInput(f"There is no node {place!r} to break at. {suggest(place, [n.id for n in nodes])}")
    reached: dict[str, Node] = dict(workflow.nodes)
    for part in place.split("/"):
        if not (match := _VISIT.fullmatch(part)):
            raise BadInput(
                f"{place!r} is no address to break at: {part!r} is not NODE@NUMBER. "
                "Write one such as grasp@0/close@0, or give the node's name alone."
            )
        if (node := reached.get(match[1])) is None:
            raise BadInput(
                f"{place!r} is no address to break at: there is no node {match[1]!r} at that level. "
                + suggest(match[1], reached)
            )
        reached = _under(node, nodes[node], workflow.owner_of(nodes[node]))


def _under(node: Node, graph: Graph, owner: Workflow) -> dict[str, Node]:
    """The nodes that a visit can run. One with no scope, such as a race, runs those of its own graph."""
    inner = owner.subgraphs.get(node.fields["ref"]) if node.type == "subgraph" else owner.used.get(node)
    if inner is None:
        return dict(graph.nodes)
    return {**inner.nodes, **{name: graph.nodes[name] for name in node.fields.get("monitors", ())}}
