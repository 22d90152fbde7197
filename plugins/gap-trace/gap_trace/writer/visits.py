"""The nodes and visits of one run, and the events that begin and end them."""

from __future__ import annotations

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gap_trace.writer.journal import Journal
from gap_trace.writer.topology import Registration, Topology
from gap_trace.writer.visit_state import Visit

if TYPE_CHECKING:
    from gap_core.context import NodeContext

_NEVER_ENDED = {"type": "Abandoned", "message": "It was still running when the run ended.", "traceback": ""}


class Visits:
    def __init__(self, journal: Journal, topology: Topology) -> None:
        self._journal, self._folders = journal, topology.folders.copy()
        self.nodes: dict[str, Registration] = {}
        self.running: set[Visit] = set()
        self._iterations: dict[str, Iterator[int]] = defaultdict(itertools.count)
        self._ids = itertools.count()
        self._lock = threading.Lock()
        for node in topology.nodes.values():
            self._register(node)
        for edge in topology.edges:
            journal.add("edge_registered", None, detail=edge, status="pending")

    def _register(self, node: Registration) -> None:
        self._journal.add("node_registered", None, node_name=node.name, detail=node.detail, status="pending")
        self.nodes[node.name] = node

    def _register_copy(self, ctx: NodeContext) -> None:
        with self._lock:
            if ctx.node_id not in self.nodes:
                copy = Registration(len(self.nodes), ctx.node_id, ctx.node, self._folders)
                copy.detail = self.nodes[ctx.node.id].detail | copy.detail
                self._register(copy)

    def start(self, ctx: NodeContext, parent: Visit | None) -> Visit:
        name = ctx.node_id
        if name not in self.nodes:
            self._register_copy(ctx)
        iteration = next(self._iterations[name])
        visit = Visit({"visit": next(self._ids), "node_name": name, "iteration": iteration})
        self.running.add(visit)
        detail = {
            "address": ctx.address,
            "parent": parent and parent.keys["visit"],
            "thread": threading.current_thread().native_id,
            "iteration": iteration,
        }
        if ctx.detached:
            detail["detached"] = True
        self._journal.add("node_started", visit, detail=detail)
        return visit

    def finish(self, visit: Visit, error: dict[str, Any] | None) -> None:
        self.running.discard(visit)
        if error:
            self._journal.add("error_recorded", visit, detail=error, status="error")
        self._journal.add("node_finished", visit, status="error" if error else "ok")

    def settle(self, *, reached_an_end: bool) -> None:
        """Give a last status to the visits and nodes that have none."""
        for visit in list(self.running):
            self.finish(visit, _NEVER_ENDED)
        ran = {self.nodes[name].written_as for name in list(self._iterations)}
        for node in list(self.nodes.values()):
            if reached_an_end and node.written_as not in ran:
                self._journal.add("node_skipped", None, node_name=node.name, status="skipped")
