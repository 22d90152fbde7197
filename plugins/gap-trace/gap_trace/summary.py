"""The nodes and edges of dag_trace.json.

Their JSON is put together as text, since `encode` costs more to call than a node's other tracing does.
"""

from __future__ import annotations

import json.encoder
from array import array
from collections.abc import Iterator
from typing import Any

from gap_core.model import Node, Workflow
from gap_trace.layout import Names
from gap_trace.records import Visit

_NO_TIMES = '"started_at":null,"finished_at":null,"duration_ms":null'
_NO_OUTCOME = '"error_message":null,"has_inputs":false,"has_output":false,"assets":[]'

quote = json.encoder.encode_basestring_ascii

# `JSONEncoder.encode` makes one of these for each call, which takes longer than a small value does.
_PIECES = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    markers=None,
    default=json.JSONEncoder().default,
    encoder=quote,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=False,
)


def encode(plain: Any) -> str:
    return "".join(_PIECES(plain, 0))


def seconds(at_ns: int) -> str:
    """Epoch seconds, to the microsecond. Formatting a float takes three times as long."""
    digits = str(at_ns)
    return f"{digits[:-9] or 0}.{digits[-9:-3]}"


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
        self.no_visit = f'{self.in_events},"visit":null'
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
    """A node in one run. It keeps its latest visit, and of the others four numbers each."""

    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self.status = "pending"
        self.condition_json = "null"
        self.visit_count = 0
        self.latest: Visit | None = None
        self._finished: array[int] | None = None

    def add_visit(self, visit: Visit) -> None:
        """Note a visit that has finished."""
        self._finished = self._finished or array("q")
        self._finished.extend((visit.id, visit.started_ns, visit.finished_ns, visit.status == "ok"))
        if visit is self.latest:
            self.status = visit.status

    def json_parts(self) -> Iterator[str]:
        visit, finished = self.latest, self._finished or ()
        times, outcome = _NO_TIMES, _NO_OUTCOME
        if visit:
            times = (
                f'"started_at":{seconds(visit.started_ns)},"finished_at":{seconds(visit.finished_ns)},'
                f'"duration_ms":{(visit.finished_ns - visit.started_ns) / 1e6:.3f}'
            )
            outcome = (
                f'"error_message":{visit.error_json},"has_inputs":{visit.has_inputs},'
                f'"has_output":{visit.has_output},"assets":[{",".join(map(quote, visit.assets))}]'
            )
        yield (
            f'{{{self.registration.in_nodes},{times},"status":"{self.status}",'
            f'"condition_result":{self.condition_json},{outcome},"visits":['
        )
        for at in range(0, len(finished), 4):
            visit_id, began, ended, ok = finished[at : at + 4]
            yield (
                f'{"," if at else ""}{{"visit":{visit_id},"started_at":{seconds(began)},'
                f'"finished_at":{seconds(ended)},"status":"{"ok" if ok else "error"}"}}'
            )
        yield "]}"
