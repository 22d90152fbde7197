"""A node's entry in dag_trace.json, kept up to date as the journal is written."""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterator
from typing import Any

from gap_core.model import Node

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode

_STATUSES = ("ok", "error")


class NodeSummary:
    """Its fields tell of the latest visit. Of the others it keeps four numbers each."""

    def __init__(self, index: int, name: str, node: Node, folder: str) -> None:
        self.index, self.id, self.name, self.node, self.folder = index, f"n_{index:04d}", name, node, folder
        self.in_events = f'"node_id":"{self.id}","node_name":{encode(name)}'
        self.recovery_folder = ""
        self.visit_count = 0
        self._finished = array("d")
        self.begin("pending", None)

    def begin(self, status: str, started_at: float | None) -> None:
        self.status, self.started_at = status, started_at
        self.finished_at: float | None = None
        self.condition: dict[str, Any] | None = None
        self.error_message: str | None = None
        self.has_inputs = self.has_output = False
        self.assets: list[str] = []

    def add_visit(self, visit_id: int, started_at: float, finished_at: float, status: str) -> None:
        self._finished.extend((visit_id, started_at, finished_at, _STATUSES.index(status)))

    def json_parts(self) -> Iterator[str]:
        started_at, finished_at = self.started_at, self.finished_at
        entry = {
            "id": self.id,
            "name": self.name,
            "node_type": self.node.type,
            "script": self.node.fields.get("script"),
            "started_at": started_at,
            "finished_at": finished_at,
            "duration_ms": started_at and finished_at and round((finished_at - started_at) * 1000, 3),
            "status": self.status,
            "condition_result": self.condition,
            "error_message": self.error_message,
            "has_inputs": self.has_inputs,
            "has_output": self.has_output,
            "assets": self.assets,
            "folder": self.folder,
        }
        yield encode(entry)[:-1] + ',"visits":['
        for at in range(0, len(self._finished), 4):
            visit_id, began, ended, status = self._finished[at : at + 4]
            yield (
                f'{"," if at else ""}{{"visit":{int(visit_id)},"started_at":{began:.6f},'
                f'"finished_at":{ended:.6f},"status":"{_STATUSES[int(status)]}"}}'
            )
        yield "]}"
