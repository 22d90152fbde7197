"""Telling from a workflow's edges whether one call of a subgraph can be a retry of another."""

from __future__ import annotations

from collections import defaultdict

from gap_core.extensions import Setup


def can_retry(setup: Setup, earlier: str, later: str) -> bool:
    """Whether the node `later` is `earlier` again, or follows it only on some of its routes to success.

    A node that every such route visits runs however `earlier` went, so it has work of its own to do.
    """
    if later == earlier:
        return True
    if later not in _reachable(setup, earlier):
        return False
    others = (setup.workflow.nodes[name] for name in _reachable(setup, earlier, avoiding=later))
    return any(node.type == "end" and node.fields["status"] == "success" for node in others)


def _reachable(setup: Setup, start: str, avoiding: str | None = None) -> set[str]:
    workflow = setup.workflow
    successors = defaultdict[str, set[str]](set)
    for source, target in workflow.edges:
        successors[source].add(target)
    for source, edge in workflow.conditional_edges.items():
        successors[source].update(edge.mapping.values())
    for source, node in workflow.nodes.items():
        for target in node.fields.get("sends") or ():
            # After a Send's copies, the run follows the edges of their router too.
            successors[target].update(to for origin, to in workflow.edges if origin == source)
            successors[source].add(target)
    found, pending = set[str](), [start]
    while pending:
        new = {name for name in successors[pending.pop()] - found - {avoiding} if name in workflow.nodes}
        found |= new
        pending += new
    return found
