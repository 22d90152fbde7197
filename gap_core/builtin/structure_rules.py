"""Rules on how nodes are wired together."""

from collections.abc import Iterator
from itertools import chain

from gap_core.findings import Finding, error
from gap_core.model import END, START, Graph, Subgraph
from gap_core.validation import Check, Rule


def _entry_faults(check: Check, graph: Graph) -> Iterator[Finding]:
    """That a scope can be entered, and all of it reached."""
    no_start, unreachable = ("S1", "S2") if isinstance(graph, Subgraph) else ("W2", "W4")
    if all(source != START for source, _ in graph.edges):
        yield error(
            no_start, (*graph.path, "edges"), "No edge leaves START.", 'Add ["START", "<first node>"].'
        )
        return
    flow = check.setup.flow(graph)
    for name, node in graph.nodes.items():
        if (
            name not in flow.reachable
            and node.type != "end"
            and name not in flow.handed_to
            and name not in flow.runners
        ):
            yield error(
                unreachable, node.path, f"No route leads to {name!r}.", "Add an edge to it, or remove it."
            )


def _top_level(check: Check) -> Iterator[Finding]:
    kinds = check.setup.kinds
    for graph in check.workflow.graphs:
        yield from _entry_faults(check, graph)
        if isinstance(graph, Subgraph):
            for node in graph.nodes.values():
                if kinds[node.type].top_level_only:
                    message = f"A node of type {node.type!r} cannot be inside a subgraph."
                    yield error("top-level-only", node.path, message, "Move it to the top level.")
        elif all(node.type != "end" for node in graph.nodes.values()):
            fix = 'Add one, such as "done": {"type": "end", "status": "success"}.'
            yield error("W9", (*graph.path, "nodes"), "There is no end node.", fix)


def _edges(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        nodes = graph.nodes
        for index, (source, target) in enumerate(graph.edges):
            if source not in nodes and source != START:
                path = (*graph.path, "edges", index, 0)
                fix = check.suggest(source, chain(nodes, [START]))
                yield error("W3", path, f"An edge cannot leave {source!r}.", fix)
            if target not in nodes and target != END:
                path = (*graph.path, "edges", index, 1)
                fix = check.suggest(target, chain(nodes, [END]))
                yield error("W3", path, f"An edge cannot lead to {target!r}.", fix)


def _conditional_edges(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for source, edge in graph.conditional_edges.items():
            path = (*graph.path, "conditional_edges", source)
            for value, target in edge.mapping.items():
                if target not in graph.nodes and target != END:
                    fix = check.suggest(target, chain(graph.nodes, [END]))
                    yield error("W6", (*path, "mapping", value), f"There is no node {target!r}.", fix)
            if source not in graph.nodes:
                yield error("W6", path, f"There is no node {source!r}.", check.suggest(source, graph.nodes))
                continue
            kind = check.setup.kinds[graph.nodes[source].type]
            if None in kind.route_fields and edge.router_field is not None:
                yield error(
                    "S8", (*path, "router_field"), f"{source!r} routes by its 'route'.", "Write null here."
                )
            elif None not in kind.route_fields and edge.router_field is None:
                field = next(iter(kind.route_fields), None)
                fix = (
                    f'Write "router_field": "{field}".' if field else "Name the field of its output to go by."
                )
                yield error("S8", path, f"{source!r} is not a router, so it needs a router_field.", fix)


def _ways_out(check: Check) -> Iterator[Finding]:
    setup = check.setup
    cannot_send = setup.plugins.absent("field", "router.sends")
    for graph in check.workflow.graphs:
        mapped = {source for source, edge in graph.conditional_edges.items() if edge.mapping}
        leaving = mapped | {source for source, _ in graph.edges}
        flow = setup.flow(graph)
        for name, node in graph.nodes.items():
            if cannot_send and node.type == "router" and name not in mapped:
                message = f"The router {name!r} has no mapping, so it can only Send."
                yield error("missing-plugin", node.path, message, cannot_send)
            elif (
                name in leaving
                or name in flow.handed_to
                or flow.successors[name]
                or flow.place_of(name) != name
            ):
                continue
            elif all(part.needs_way_out for part in setup.parts_of(node)):
                goal = "END" if isinstance(graph, Subgraph) else "an end node"
                fix = f"Add an edge from it, to another node or to {goal}."
                yield error("W5", node.path, f"{name!r} has no way out.", fix)


RULES = [
    Rule("W2 W4 W9 S1 S2", _top_level),
    Rule("W3", _edges),
    Rule("W5", _ways_out),
    Rule("W6 S8", _conditional_edges),
]
