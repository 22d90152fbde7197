"""A workflow as it was written: version 3 of the format, as plain records."""

import enum
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NewType

import attrs

from gap_core.findings import JsonPath

__all__ = ["END", "START", "Graph", "Node", "Ref", "Subgraph", "Workflow"]

FORMAT_VERSION = 3
START = "START"
END = "END"
INPUTS = "in"
"""The name under which a scope's references read its inputs."""

Edge = NewType("Edge", tuple[str, str])


@attrs.define(eq=False, weakref_slot=False)
class Ref:
    """A `{"$ref": ...}`: the node or `in` that it starts at, and the way down from there."""

    head: str
    parts: list[str]
    path: JsonPath

    @property
    def reads_input(self) -> bool:
        return self.head == INPUTS

    def __str__(self) -> str:
        return ".".join([self.head, *self.parts])


@attrs.define(eq=False, weakref_slot=False)
class Node:
    """Treat it as frozen; it is not, since a large workflow makes very many of them."""

    name: str
    type: str
    fields: dict[str, Any]
    """The keys that its kind, or a wrapper, declares. Those not written are absent."""
    inputs: dict[str, Any]
    """Literals, with a `Ref` at any depth."""
    refs: list[Ref]
    path: JsonPath
    id: str
    """Its name in errors and traces: `close` at the top level, `grasp_sg.close` in a subgraph."""


@attrs.frozen
class Field:
    """A key of a node. `type` is any hint that cattrs can structure."""

    type: Any
    help: str = ""
    required: bool = False


@attrs.frozen
class ConditionalEdge:
    """Leads to the node that `mapping` gives for a field of its source's output."""

    mapping: dict[str, str]
    router_field: str | None = None

    def target(self, value: Any) -> str | None:
        """Where a value leads: a boolean as `true` or `True`, a number by its digits."""
        if type(value) is str:
            return self.mapping.get(value)
        if isinstance(value, enum.Enum):
            value = value.value
        if getattr(value, "ndim", None) == 0:
            value = value.item()
        if isinstance(value, str):
            spellings = [str(value)]
        elif isinstance(value, bool) or value is None:
            spellings = [str(value), "null" if value is None else str(value).lower()]
        elif isinstance(value, int | float):
            spellings = [str(value), str(value).removesuffix(".0")]
        else:
            return None
        return next((self.mapping[each] for each in spellings if each in self.mapping), None)


@attrs.frozen
class Exit:
    success_values: list[str] = attrs.field(factory=list)
    router_field: str | None = None


@attrs.frozen(eq=False)
class Graph:
    """One scope: the top level, or a subgraph."""

    nodes: dict[str, Node]
    edges: list[Edge]
    conditional_edges: dict[str, ConditionalEdge]
    path: JsonPath


@attrs.frozen(eq=False)
class Subgraph(Graph):
    name: str
    skill: str | None
    inputs: dict[str, str]
    outputs: dict[str, Ref]
    exit: Exit
    on_error: str | None

    def exits(self) -> ConditionalEdge:
        """It leads from a value to the exit that this names."""
        names = (*self.exit.success_values, self.on_error)
        return ConditionalEdge({name: name for name in names if name is not None}, self.exit.router_field)


@attrs.frozen(eq=False)
class Workflow(Graph):
    meta: dict[str, Any]
    subgraphs: dict[str, Subgraph]
    required_tools: list[str]
    document: dict[str, Any]
    """The JSON that it was read from."""
    folder: Path | None
    """Where its scripts and checkpoints lie, if it has a folder of its own."""
    file: Path | None
    source: object = None
    """What the user passed: a path, a dict or a builder."""

    @property
    def graphs(self) -> list[Graph]:
        return [self, *self.subgraphs.values()]

    @property
    def name(self) -> str:
        return str(self.meta.get("name") or (self.folder.name if self.folder else "workflow"))

    def literals(self) -> list[Any]:
        """The values that are written in it."""
        nodes = (node for graph in self.graphs for node in graph.nodes.values())
        return [self.meta, *([node.inputs, node.fields.get("recovery")] for node in nodes)]

    def named_tools(self) -> Iterator[tuple[str, JsonPath]]:
        """Each tool that it names, and where."""
        for index, name in enumerate(self.required_tools):
            yield name, ("requires", "tools", index)
        for graph in self.graphs:
            for node in graph.nodes.values():
                if node.type == "tool":
                    yield node.fields["tool"], (*node.path, "tool")
                for index, call in enumerate(node.fields.get("recovery", ())):
                    yield call.tool, (*node.path, "recovery", index)
