"""A graph as boxes and arrows. It takes what it can from any JSON, since a faulty graph must be drawn too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import attrs

from gap_trace.layout import END, START
from gap_trace.reader import Trace

TOP = ""
"""The name of the top level among the scopes."""

_COPY_NUMBER = re.compile(r"#\d+$")


@attrs.frozen
class Box:
    name: str
    id: str
    """Its name in a trace."""
    type: str
    """A node's type, `terminal` for START and END, or `missing` if only an edge names it."""
    detail: str = ""
    """Its tool, script, subgraph or status."""
    streaming: bool = False
    written: Any = None


@attrs.define
class Arrow:
    source: str
    target: str
    kind: str
    """`static`, `conditional` or `send`."""
    labels: list[str] = attrs.field(factory=list)


@attrs.define
class Scope:
    name: str
    on_error: str | None = None
    boxes: dict[str, Box] = attrs.field(factory=dict)
    arrows: dict[tuple[str, str, str], Arrow] = attrs.field(factory=dict)

    def id_of(self, name: str) -> str:
        return f"{self.name}.{name}" if self.name else name

    def join(self, source: Any, target: Any, kind: str, label: str | None = None) -> None:
        if not (isinstance(source, str) and isinstance(target, str)):
            return
        for name in source, target:
            if name not in self.boxes:
                kind_of_box = "terminal" if name in (START, END) else "missing"
                self.boxes[name] = Box(name, self.id_of(name), kind_of_box)
        arrow = self.arrows.setdefault((source, target, kind), Arrow(source, target, kind))
        if label is not None:
            arrow.labels.append(label)


@attrs.frozen
class Outline:
    scopes: dict[str, Scope]

    def boxes(self) -> Iterator[Box]:
        return (box for scope in self.scopes.values() for box in scope.boxes.values())

    def opens(self, box: Box) -> Scope | None:
        return self.scopes.get(box.detail) if box.type == "subgraph" and box.detail else None


def outline_of_document(document: Any) -> Outline:
    subgraphs = {name: graph for name, graph in _part(document, "subgraphs", dict).items() if name}
    return Outline({name: _scope(name, graph) for name, graph in {TOP: document, **subgraphs}.items()})


def outline_of_trace(trace: Trace) -> Outline:
    """The workflow that was run, with the Sends that it made; failing that, the trace's own nodes and edges."""
    outline, ran = outline_of_document(trace.workflow), {original(trace, v.node) for v in trace.visits}
    if not trace.workflow or not ran <= {box.id for box in outline.boxes()}:
        top = Scope(TOP)
        for name, node in trace.nodes.items():
            if original(trace, name) == name:
                top.boxes[name] = Box(name, name, node.type, str(node.script or ""))
        for edge in trace.edges:
            top.join(edge.source, edge.target, "static" if edge.when is None else "conditional", edge.when)
        outline = Outline({TOP: top})
    homes = {box.id: (scope, box) for scope in outline.scopes.values() for box in scope.boxes.values()}
    for visit in trace.visits:
        if visit.parent is not None:
            scope, sender = homes[original(trace, trace.visit(visit.parent).node)]
            home, target = homes[original(trace, visit.node)]
            if home is scope and target is not sender and sender.type != "subgraph":
                scope.join(sender.name, target.name, "send")
    return outline


def original(trace: Trace, node: str) -> str:
    """`score` for the Send copy `score#3`."""
    stem = _COPY_NUMBER.sub("", node)
    return stem if stem in trace.nodes else node


def _part(value: Any, key: str, kind: type) -> Any:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, kind) else kind()


def _scope(name: str, graph: Any) -> Scope:
    scope, nodes = Scope(name, _part(graph, "on_error", str) or None), _part(graph, "nodes", dict)
    for key, node in nodes.items():
        details = (_part(node, field, str) for field in ("ref", "tool", "script", "status"))
        detail, streaming = next(filter(None, details), ""), _part(node, "streaming", bool)
        scope.boxes[key] = Box(key, scope.id_of(key), _part(node, "type", str), detail, streaming, node)
    for edge in _part(graph, "edges", list):
        if isinstance(edge, list) and len(edge) == 2:
            scope.join(edge[0], edge[1], "static")
    for source, branch in _part(graph, "conditional_edges", dict).items():
        for value, target in _part(branch, "mapping", dict).items():
            scope.join(source, target, "conditional", value)
    for source, node in nodes.items():
        for target in _part(node, "sends", list):
            scope.join(source, target, "send")
    return scope
