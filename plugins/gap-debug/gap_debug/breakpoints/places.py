"""Checking breakpoints, since the arm would go straight past one that can match no visit."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gap_core.errors import BadInput
from gap_core.extensions import Setup
from gap_core.findings import suggest
from gap_core.model import Graph, Node, Workflow

_VISIT = re.compile(r"(.+?)(#[0-9]+)?@(0|[1-9][0-9]*)")


def checked_places(given: object, setup: Setup) -> set[str]:
    """The names, ids and addresses in the option `breakpoints`."""
    places = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    graph_of = {node: graph for graph in setup.workflow.graphs for node in graph.nodes.values()}
    names = {name for node in graph_of for name in (node.id, node.name)}
    for place in places:
        if not isinstance(place, str):
            raise BadInput(f"breakpoints has {place!r:.60}. Give the names of nodes, or addresses.")
        if re.sub(r"#\d+$", "", place) in names:
            continue
        if "@" not in place and "/" not in place:
            advice = suggest(place, [node.id for node in graph_of])
            raise BadInput(f"There is no node {place!r} to break at. {advice}")
        if fault := _address_fault(place, graph_of, setup):
            raise BadInput(f"Cannot break at {place!r}: {fault}")
    return set(map(str, places))


def _address_fault(address: str, graph_of: dict[Node, Graph], setup: Setup) -> str | None:
    level, is_retried = dict(setup.workflow.nodes), False
    for part in address.split("/"):
        if not (match := _VISIT.fullmatch(part)):
            return f"{part!r} is not NODE@NUMBER. Write an address such as grasp@0/close@0, or a node's name."
        name, _, number = match.groups()
        if (node := level.get(name)) is None:
            return f"there is no node {name!r} at that level. {suggest(name, level)}"
        flow = setup.flow(graph := graph_of[node])
        may_repeat = is_retried or flow.back_edges or name in flow.handed_to or name in flow.runners
        if number != "0" and not may_repeat:
            return f"{name!r} runs only once there, and visits count from 0. Write {name}@0."
        level, is_retried = _under(node, graph, setup.workflow.owner_of(graph)), "retry" in node.fields
    return None


def _under(node: Node, graph: Graph, owner: Workflow) -> dict[str, Node]:
    """The nodes that a visit can run. One with no scope, such as a race, runs those of its own graph."""
    inner = owner.subgraphs.get(node.fields["ref"]) if node.type == "subgraph" else owner.used.get(node)
    if inner is None:
        return dict(graph.nodes)
    return {**inner.nodes, **{name: graph.nodes[name] for name in node.fields.get("monitors", ())}}
