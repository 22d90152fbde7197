"""Which nodes a router may send to, as far as that can be told before a run."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from weakref import WeakKeyDictionary

from gap_core.findings import Finding, error, listing, suggest, warning
from gap_core.model import Graph, Node
from gap_core.validation import Check

MAX_GUESSES = 100_000
"""Routers times loose nodes, in one scope. Past it nothing is guessed, so those nodes cannot be reached."""

# Worked out once for each scope, so that a graph of many routers is checked in linear time.
_GUESSES: WeakKeyDictionary[Graph, dict[str, list[str]]] = WeakKeyDictionary()


def is_mapped(router: Node, graph: Graph) -> bool:
    branch = graph.conditional_edges.get(router.name)
    return bool(branch and branch.mapping)


def targets_of(router: Node, graph: Graph) -> list[str]:
    if "sends" in router.fields:
        return router.fields["sends"] or []
    if graph not in _GUESSES:
        _GUESSES[graph] = _guess(graph)
    return _GUESSES[graph][router.name]


def _guess(graph: Graph) -> dict[str, list[str]]:
    """For each router, the tool and script nodes that nothing points to, and if it can only Send, that it does."""
    workers = {
        name: None
        for name, node in graph.nodes.items()
        if node.type in ("tool", "script") and not node.fields.get("streaming")
    }
    routers = {name: node for name, node in graph.nodes.items() if node.type == "router"}
    wired = {target for _, target in graph.edges}
    wired.update(target for branch in graph.conditional_edges.values() for target in branch.mapping.values())
    wired.update(target for router in routers.values() for target in router.fields.get("sends") or ())
    loose = [name for name in workers if name not in wired]
    guesses = {name: loose.copy() if len(loose) * len(routers) <= MAX_GUESSES else [] for name in routers}
    for source, target in graph.edges:
        if source in routers and target in workers and not is_mapped(routers[source], graph):
            guesses[source].append(target)
    return guesses


def target_fault(
    router: Node, name: str, graph: Graph, suggest: Callable[[str, Iterable[str]], str] = suggest
) -> tuple[str, str] | None:
    """Why `name` cannot run as a copy for this router, and how to fix that."""
    target = graph.nodes.get(name)
    if target is None:
        return f"There is no node {name!r} in this scope.", suggest(name, graph.nodes)
    if target is router:
        return f"{name!r} cannot send to itself.", "Loop with a conditional edge instead."
    if target.type == "end" or target.fields.get("streaming"):
        kind = "an end" if target.type == "end" else "a streaming"
        return f"{name!r} is {kind} node, which cannot run as a copy.", "Lead an edge to it instead."
    return None


def faults(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        routers = [node for node in graph.nodes.values() if node.type == "router"]
        if not routers:
            continue
        flow = check.setup.flow(graph)
        leaving = {source for source, _ in graph.edges} | graph.conditional_edges.keys()
        for router in routers:
            name, targets = router.name, targets_of(router, graph)
            if "sends" in router.fields:
                for index, target in enumerate(targets):
                    if reason := target_fault(router, target, graph, check.suggest):
                        yield error("bad-send-target", (*router.path, "sends", index), *reason)
            elif targets:
                message = (
                    f"{name!r} does not say what it sends to, so that is taken to be {listing(targets)}."
                )
                fix = f'Name its targets, as in "sends": {json.dumps(targets[:1], ensure_ascii=False)}.'
                yield warning("implicit-sends", router.path, message, fix)
            # The core takes a target for a way out, but the run goes on only along an edge.
            hangs_on_targets = flow.successors[name] and name not in leaving and name not in flow.handed_to
            if (
                hangs_on_targets
                and leaving.isdisjoint(targets)
                and leaving.isdisjoint(flow.reached_from([name]))
            ):
                message = f"Neither {name!r} nor a node that it sends to has a way out."
                yield error("W5", router.path, message, "Add an edge from one of them.")
