"""Telling from a workflow's edges whether one call of a subgraph can be a retry of another."""

from __future__ import annotations

from collections import defaultdict

from gap_core.extensions import Setup
from gap_core.model import Graph, Node


def can_retry(setup: Setup, earlier: tuple[Node, ...], later: tuple[Node, ...]) -> bool:
    """Whether `later` is `earlier` again, or follows it only on some of its routes to success.

    A node that every such route visits runs however `earlier` went, so it has work of its own to do.
    Each is a node with those that it lies in, outermost first. They are compared where they part.
    """
    parted = next(
        ((one, other) for one, other in zip(earlier, later, strict=False) if one is not other), None
    )
    if parted is None:
        return True
    first, second = parted
    graph = next(each for each in setup.workflow.graphs if each.nodes.get(first.name) is first)
    if second.name not in _reachable(graph, first.name):
        return False
    others = (graph.nodes[name] for name in _reachable(graph, first.name, avoiding=second.name))
    return any(node.type == "end" and node.fields["status"] == "success" for node in others)


def _reachable(graph: Graph, start: str, avoiding: str | None = None) -> set[str]:
    successors = defaultdict[str, set[str]](set)
    for source, target in graph.edges:
        successors[source].add(target)
    for source, edge in graph.conditional_edges.items():
        successors[source].update(edge.mapping.values())
    for source, node in graph.nodes.items():
        for target in node.fields.get("sends") or ():
            # After a Send's copies, the run follows the edges of their router too.
            successors[target].update(to for origin, to in graph.edges if origin == source)
            successors[source].add(target)
    found, pending = set[str](), [start]
    while pending:
        new = {name for name in successors[pending.pop()] - found - {avoiding} if name in graph.nodes}
        found |= new
        pending += new
    return found
