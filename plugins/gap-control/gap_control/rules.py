"""What validation asks of the keys and nodes of gap-control."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

from gap_control.retry import Retry
from gap_control.workflow import routed_exits, used_by
from gap_core.findings import Finding, error, listing, suggest
from gap_core.model import Graph, Node
from gap_core.validation import Check
from gap_subgraph.error_names import error_name_faults

MAX_ATTEMPTS = 10_000
MAX_BRANCHES = 64


def faults(node: Node, graph: Graph, check: Check) -> Iterator[Finding]:
    fields = node.fields
    if not 0 < fields.get("timeout_s", 1) < math.inf:
        yield error(
            "bad-value", (*node.path, "timeout_s"), "This is not a time limit.", "Give seconds, above 0."
        )
    if "retry" in fields:
        yield from _retry_faults(fields["retry"], node)
    for name in fields.get("monitors", ()):
        monitor = graph.nodes[name]
        if monitor.type not in ("tool", "script") or monitor.fields.get("streaming"):
            fix = "Use a tool or a script that returns at once, and raises when something is wrong."
            yield error("bad-monitor", monitor.path, "This cannot be a monitor.", fix)
    if node.type == "race":
        yield from _race_faults(node, graph, check)
    elif node.type == "ask":
        yield from _ask_faults(node, graph)
    elif node.type == "workflow" and (routed := routed_exits(node, graph)) is not None:
        ends = check.setup.flow(used_by(node, graph, check.setup)).ends
        successes = [name for name, status in ends.items() if status == "success"]
        yield from _mapping_faults(node, graph, routed, successes, ends)


def _retry_faults(retry: Retry, node: Node) -> Iterator[Finding]:
    path = (*node.path, "retry")
    if not 1 <= retry.attempts <= MAX_ATTEMPTS:
        fix = f"Give 1 to {MAX_ATTEMPTS:,}. The first attempt counts."
        yield error("bad-value", (*path, "attempts"), f"There cannot be {retry.attempts} attempts.", fix)
    if not 0 <= retry.wait_s < math.inf:
        yield error("bad-value", (*path, "wait_s"), "This is not a time to wait.", "Give seconds, or 0.")
    if retry.on == []:
        yield error("bad-value", (*path, "on"), "No error is named.", "Name some, or leave this key out.")
    for index, name in enumerate(retry.on or ()):
        yield from error_name_faults(name, (*path, "on", index))


def _race_faults(node: Node, graph: Graph, check: Check) -> Iterator[Finding]:
    branches, path, flow = node.fields["branches"], (*node.path, "branches"), check.setup.flow(graph)
    if not 2 <= len(set(branches)) == len(branches) <= MAX_BRANCHES:
        yield error("bad-race", path, "These cannot race.", f"Name 2 to {MAX_BRANCHES} nodes, each once.")
        return
    sources = {source for source, _ in graph.edges}.union(graph.conditional_edges)
    for index, name in enumerate(branches):
        where = (*path, index)
        if name not in graph.nodes:
            yield error("bad-race", where, f"There is no node {name!r}.", check.suggest(name, graph.nodes))
        elif not all(part.needs_way_out for part in check.setup.parts_of(graph.nodes[name])):
            yield error("bad-race", where, f"{name!r} never finishes with an output.", "Race another node.")
        elif name in flow.handoffs:
            yield error("bad-race", where, f"{name!r} hands its work on.", "Race a subgraph that holds it.")
        elif node.name in _raced_from(name, graph):
            yield error("bad-race", where, f"{name!r} leads back to this race.", "Remove it.")
        elif name in sources and name not in flow.reachable:
            fix = f'Lead on from {node.name!r}, by its "winner" if you like.'
            yield error("bad-race", where, f"The edges from {name!r} would never be followed.", fix)
        elif _runs_again(name, node, graph):
            fix = f"The race starts it. Remove the edge to {name!r}, and lead on from {node.name!r}."
            yield error("bad-race", where, f"{name!r} would run twice: in the race, and by an edge.", fix)
    edge = graph.conditional_edges.get(node.name)
    if edge and edge.router_field == "winner":
        yield from _mapping_faults(node, graph, edge.mapping, branches, branches)


def _runs_again(branch: str, race: Node, graph: Graph) -> bool:
    """Whether an edge starts it beside the race, or straight after the race even if it has won."""
    sources = {race.name, *(source for source, target in graph.edges if target == race.name)}
    edge = graph.conditional_edges.get(race.name)
    after_winning = edge is not None and edge.router_field == "winner" and edge.target(branch) == branch
    return after_winning or any(target == branch and source in sources for source, target in graph.edges)


def _raced_from(name: str, graph: Graph) -> list[str]:
    found = [name]
    for each in found:  # It grows as it is read.
        branches = graph.nodes[each].fields.get("branches", ()) if each in graph.nodes else ()
        found += [branch for branch in branches if branch not in found]
    return found


def _ask_faults(node: Node, graph: Graph) -> Iterator[Finding]:
    choices, edge = node.fields.get("choices"), graph.conditional_edges.get(node.name)
    if choices is None:
        return
    if (
        not choices
        or len(set(choices)) < len(choices)
        or any(not each or each != each.strip() for each in choices)
    ):
        fix = "Give each answer once, with no space around it, or leave this key out."
        yield error("bad-value", (*node.path, "choices"), "The operator could not choose among these.", fix)
    elif edge and edge.router_field == "answer":
        yield from _mapping_faults(node, graph, edge.mapping, choices, choices)
    elif len(choices) > 1 and _is_ignored(node, graph):
        message = "Nothing reads the answer, so the run goes on whichever is given."
        fix = 'Add a conditional edge with "router_field": "answer". To wait and no more, give one choice.'
        yield error("ignored-answer", node.path, message, fix)


def _is_ignored(ask: Node, graph: Graph) -> bool:
    """One that only an end node follows is asked for the result's sake."""
    refs = [*graph.outputs.values(), *(ref for node in graph.nodes.values() for ref in node.refs)]
    onward = (graph.nodes.get(target) for source, target in graph.edges if source == ask.name)
    goes_on = any(node and node.type not in ("end", "noop") for node in onward)
    return goes_on and not any(ref.head == ask.name for ref in refs)


def _mapping_faults(
    node: Node, graph: Graph, mapped: Collection[str], needed: Collection[str], possible: Collection[str]
) -> Iterator[Finding]:
    path = (*graph.path, "conditional_edges", node.name, "mapping")
    for value in mapped:
        if value not in possible:
            message = f"{node.name!r} never gives {value!r}."
            yield error("unknown-exit", (*path, value), message, suggest(value, possible))
    if lacking := [value for value in needed if value not in mapped]:
        message = f"{node.name!r} can give {listing(lacking)}, which this mapping lacks."
        yield error("unmapped-exit", path, message, "Map each to a node.")
