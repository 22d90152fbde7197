"""Warning of a cycle that can never loop."""

from collections.abc import Iterator

from gap_core.findings import Finding, warning
from gap_core.model import Subgraph
from gap_core.validation import Check


def dead_cycles(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for source, target in sorted(check.setup.flow(graph).back_edges):
            edge = graph.conditional_edges.get(source)
            if isinstance(graph, Subgraph):
                fix = "Nothing runs twice in a subgraph: give it an exit, and loop at the top level."
            elif edge is None or target not in edge.mapping.values():
                fix = "Only a conditional edge can start a new pass: make this one conditional."
            else:
                continue
            message = f"The cycle that {source!r} -> {target!r} closes can never loop."
            yield warning("dead-cycle", graph.nodes[source].path, message, fix)
