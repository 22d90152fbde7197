"""A graph as boxes and arrows. It takes what it can from any JSON, since a faulty graph must be drawn too."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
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
    """Its tool, script, subgraph, workflow, question or status."""
    streaming: bool = False
    written: Any = None
    inner: str | None = None
    """The name of the scope that it runs."""

    @property
    def limits(self) -> list[str]:
        """Its `timeout_s` and `retry`, in words."""
        timeout_s = self.written.get("timeout_s") if isinstance(self.written, dict) else None
        attempts = _part(_part(self.written, "retry", dict), "attempts", int)
        return [
            *[f"{timeout_s} s limit"] * (timeout_s is not None),
            *[f"up to {attempts} attempts"] * (attempts > 1),
        ]


@attrs.define
class Arrow:
    source: str
    target: str
    kind: str
    """`static` or `conditional`; or, to a node that its source runs, `send`, `race` or `monitor`."""
    labels: list[str] = attrs.field(factory=list)


@attrs.define
class Scope:
    name: str
    """What the ids of its nodes begin with."""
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
        return self.scopes.get(box.inner) if box.inner else None


def outline_of_document(document: Any, used_by: Callable[[str], Any] = lambda _: None) -> Outline:
    """`used_by(id)` gives the document of the workflow that a `workflow` node uses, if that is known."""
    scopes: dict[str, Scope] = {}
    waiting = [(TOP, document)]
    for name, workflow in waiting:  # It grows as it is read.
        top = _scope(name, workflow, may_use_subgraphs=True)
        subgraphs = _part(workflow, "subgraphs", dict)
        for scope in top, *(_scope(top.id_of(key), graph) for key, graph in subgraphs.items() if key):
            if scopes.setdefault(scope.name, scope) is scope:
                sites = (box.id for box in scope.boxes.values() if box.type == "workflow")
                waiting += ((site, used) for site in sites if (used := used_by(site)))
    return Outline(scopes)


def outline_of_trace(trace: Trace) -> Outline:
    """The workflow that was run, with the Sends that it made; failing that, the trace's own nodes and edges."""
    outline = outline_of_document(
        trace.workflow, lambda site: site in trace.nodes and trace.used_workflow(site)
    )
    ran = {original(trace, visit.node) for visit in trace.visits}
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
            is_written = any((sender.name, target.name, kind) in scope.arrows for kind in ("race", "monitor"))
            if home is scope and target is not sender and sender.type != "subgraph" and not is_written:
                scope.join(sender.name, target.name, "send")
    return outline


def original(trace: Trace, node: str) -> str:
    """`score` for the Send copy `score#3`."""
    stem = _COPY_NUMBER.sub("", node)
    return stem if stem in trace.nodes else node


def _part(value: Any, key: str, kind: type) -> Any:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, kind) else kind()


def _scope(name: str, graph: Any, *, may_use_subgraphs: bool = False) -> Scope:
    scope, nodes = Scope(name, _part(graph, "on_error", str) or None), _part(graph, "nodes", dict)

    def add(key: str, node: Any) -> None:
        details = (
            _part(node, field, str) for field in ("ref", "use", "tool", "script", "question", "status")
        )
        kind, detail = _part(node, "type", str), next(filter(None, details), "")
        inner = {"workflow": key, "subgraph": may_use_subgraphs and detail}.get(kind)
        streaming = _part(node, "streaming", bool)
        scope.boxes[key] = Box(
            key, scope.id_of(key), kind, detail, streaming, node, scope.id_of(inner) if inner else None
        )

    for key, node in nodes.items():
        add(key, node)
        for index, monitor in enumerate(_part(node, "monitors", list)):
            add(f"{key}.monitors[{index}]", monitor)
            scope.join(key, f"{key}.monitors[{index}]", "monitor")
    for edge in _part(graph, "edges", list):
        if isinstance(edge, list) and len(edge) == 2:
            scope.join(edge[0], edge[1], "static")
    for source, branch in _part(graph, "conditional_edges", dict).items():
        for value, target in _part(branch, "mapping", dict).items():
            scope.join(source, target, "conditional", value)
    for source, node in nodes.items():
        for field, kind in ("sends", "send"), ("branches", "race"):
            for target in _part(node, field, list):
                scope.join(source, target, kind)
    return scope
