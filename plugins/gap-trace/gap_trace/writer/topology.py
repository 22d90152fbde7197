"""A workflow's nodes and edges, as a trace lists them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_trace.layout import CHILD_RUNS, CONTROL_STEPS, EXTERNAL_CALLS, NODE_DATA, USED, Names

if TYPE_CHECKING:
    from gap_core.model import Node, Workflow


class Registration:
    """What is the same about a node in every run."""

    def __init__(self, index: int, name: str, node: Node, folders: Names) -> None:
        self.index, self.id, self.name = index, f"n_{index:04d}", name
        self.written_as = node.id
        """Its name in the workflow, which for the Send copy `score#3` is `score`."""
        self.folder = folders.new(name)
        self.recovery_folder = folders.new(f"{name}.recovery") if node.fields.get("recovery") else ""
        self.detail = {"node_type": node.type, "script": node.fields.get("script"), "folder": self.folder}
        if node.type == "end":
            self.detail["end_status"] = node.fields["status"]
        if self.recovery_folder:
            self.detail["recovery_folder"] = self.recovery_folder


class Topology:
    def __init__(self, workflow: Workflow) -> None:
        graphs, self.folders = workflow.graphs, Names()
        for reserved in (CHILD_RUNS, CONTROL_STEPS, EXTERNAL_CALLS, USED):
            self.folders.new(reserved)
        nodes = (node for graph in graphs for node in graph.nodes.values())
        self.nodes = {node.id: Registration(at, node.id, node, self.folders) for at, node in enumerate(nodes)}
        self.copies: dict[Path | None, str] = {}
        """Where in a trace the copy of each used workflow lies, by its file."""
        names = Names()
        for used, (site, _) in workflow.sites.items():
            if used.file not in self.copies:
                self.copies[used.file] = f"{NODE_DATA}/{USED}/{names.new(used.name)}"
            self.nodes[site.id].detail["uses"] = self.copies[used.file]
            for graph in (used, *used.subgraphs.values()):
                for node in graph.nodes.values():
                    self.nodes[node.id].detail["source"] = self.copies[used.file]
        self.edges = [
            self._edge(graph.nodes[source], graph.nodes[target], when)
            for graph in graphs
            for source, target, when in (
                *((source, target, None) for source, target in graph.edges),
                *(
                    (source, target, when)
                    for source, branch in graph.conditional_edges.items()
                    for when, target in branch.mapping.items()
                ),
            )
            if source in graph.nodes and target in graph.nodes
        ]

    def _edge(self, source_node: Node, target_node: Node, when: str | None) -> dict[str, Any]:
        source, target = self.nodes[source_node.id], self.nodes[target_node.id]
        ends = {"from": source.index, "to": target.index, "from_id": source.id, "to_id": target.id}
        return {**ends, "from_name": source.name, "to_name": target.name, "when": when}
