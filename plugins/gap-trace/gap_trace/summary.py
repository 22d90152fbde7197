"""The nodes and edges of dag_trace.json.

Their JSON is put together as text, since `encode` costs more to call than a node's other tracing does.
"""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterator, Sequence

from gap_core.model import Node, Workflow
from gap_trace.layout import Names
from gap_trace.records import Asset

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def seconds(at: float | None) -> str:
    return "null" if at is None else f"{at:.6f}"


class Registration:
    """What is the same about a node in every run."""

    def __init__(self, index: int, name: str, node: Node, folders: Names) -> None:
        self.index, self.id, self.name, self.node = index, f"n_{index:04d}", name, node
        self.folder = folders.new(name)
        self.recovery_folder = folders.new(f"{name}.recovery") if node.fields.get("recovery") else ""
        detail = {"node_type": node.type, "script": node.fields.get("script"), "folder": self.folder}
        if self.recovery_folder:
            detail["recovery_folder"] = self.recovery_folder
        self.detail = encode(detail)
        self.in_events = f'"node_id":"{self.id}","node_name":{encode(name)}'
        self.in_nodes = f'"id":"{self.id}","name":{encode(name)},{self.detail[1:-1]}'


class Topology:
    def __init__(self, workflow: Workflow) -> None:
        self.folders = Names()
        nodes = (node for graph in workflow.graphs for node in graph.nodes.values())
        self.nodes = {node.id: Registration(at, node.id, node, self.folders) for at, node in enumerate(nodes)}
        self.edges = [
            self._edge(graph.nodes[source], graph.nodes[target], when)
            for graph in workflow.graphs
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

    def _edge(self, source_node: Node, target_node: Node, when: str | None) -> str:
        source, target = self.nodes[source_node.id], self.nodes[target_node.id]
        ends = {"from": source.index, "to": target.index, "from_id": source.id, "to_id": target.id}
        return encode({**ends, "from_name": source.name, "to_name": target.name, "when": when})


class NodeSummary:
    """A node in one run. Its fields tell of the latest visit; of the others it keeps four numbers each."""

    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self.visit_count = 0
        self._finished = array("d")
        self.begin("pending", None)

    def begin(self, status: str, started_at: float | None) -> None:
        self.status, self.started_at = status, started_at
        self.finished_at: float | None = None
        self.condition_json = self.error_json = self.duration_json = "null"
        self.has_inputs = self.has_output = "false"
        self.assets: tuple[str, ...] = ()

    def note_value(self, kind: str, assets: Sequence[Asset]) -> None:
        if kind == "inputs_recorded":
            self.has_inputs = "true"
        elif kind == "output_recorded":
            self.has_output = "true"
        if assets:
            self.assets += tuple(asset.name for asset in assets)

    def add_visit(
        self, visit_id: int, started_at: float, finished_at: float, status: str, latest: bool
    ) -> None:
        self._finished.extend((visit_id, started_at, finished_at, status == "ok"))
        if latest:
            self.status, self.finished_at = status, finished_at
            self.duration_json = f"{(finished_at - started_at) * 1000:.3f}"

    def json_parts(self) -> Iterator[str]:
        yield (
            f'{{{self.registration.in_nodes},"started_at":{seconds(self.started_at)},'
            f'"finished_at":{seconds(self.finished_at)},"duration_ms":{self.duration_json},'
            f'"status":"{self.status}","condition_result":{self.condition_json},"error_message":{self.error_json},'
            f'"has_inputs":{self.has_inputs},"has_output":{self.has_output},'
            f'"assets":[{",".join(map(encode, self.assets))}],"visits":['
        )
        for at in range(0, len(self._finished), 4):
            visit_id, began, ended, ok = self._finished[at : at + 4]
            yield (
                f'{"," if at else ""}{{"visit":{int(visit_id)},"started_at":{began:.6f},'
                f'"finished_at":{ended:.6f},"status":"{"ok" if ok else "error"}"}}'
            )
        yield "]}"
