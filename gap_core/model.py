"""A workflow as it was written: version 3 of the format, as plain records."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NewType

import attrs

from gap_core.findings import JsonPath

__all__ = ["END", "START", "Graph", "Node", "Ref", "Subgraph", "Workflow", "WorkflowPack"]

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
    """Its name in errors and traces: `close` at the top level, `grasp_sg.close` in a subgraph.

    In a workflow that the node `pick` uses, those are `pick.close` and `pick.grasp_sg.close`.
    """


@attrs.frozen
class Field:
    """A key of a node. `type` is any hint that cattrs can structure."""

    type: Any
    help: str = ""
    required: bool = False
    holds: Literal["nodes", "workflow"] | None = None
    """`nodes`: a list of nodes, which join the scope. The node's field is then the list of their names.

    `workflow`: the path or `PACK/NAME` of a workflow, which is read with this one. See `Workflow.used`.
    """


@attrs.frozen
class WorkflowPack:
    """Each folder in `folder` that has a `workflow.json` can be used as `name/FOLDER`."""

    name: str
    folder: Path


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
    """One scope: a workflow's top level, or a subgraph."""

    nodes: dict[str, Node]
    edges: list[Edge]
    conditional_edges: dict[str, ConditionalEdge]
    path: JsonPath
    id: str
    """What the ids of its nodes begin with, less the dot. It is empty for the workflow that is run."""
    inputs: dict[str, str]
    """The name of each declared input's type."""
    outputs: dict[str, Ref]


@attrs.frozen(eq=False)
class Subgraph(Graph):
    name: str
    skill: str | None
    exit: Exit
    on_error: str | None
    catch: dict[str, str]
    """The exit for an error of each class, by its name, in place of `on_error`."""

    def exits(self) -> ConditionalEdge:
        """It leads from a value to the exit that this names."""
        names = (*self.exit.success_values, *self.catch.values(), self.on_error)
        return ConditionalEdge({name: name for name in names if name is not None}, self.exit.router_field)


@attrs.frozen(eq=False)
class Workflow(Graph):
    meta: dict[str, Any]
    subgraphs: dict[str, Subgraph]
    required_tools: list[str]
    defaults: dict[str, Any]
    """The values of the inputs that need not be given."""
    used: dict[Node, Workflow]
    """The workflow that each node uses. One that is used twice is read twice, so its nodes' ids differ."""
    document: dict[str, Any]
    """The JSON that it was read from."""
    folder: Path | None
    """Where its scripts and checkpoints lie, if it has a folder of its own."""
    file: Path | None
    source: object = None
    """What the user passed: a path, a dict or a builder."""

    @property
    def family(self) -> list[Workflow]:
        """Itself, and the workflows that it uses at any depth."""
        return [self, *(each for used in self.used.values() for each in used.family)]

    @property
    def graphs(self) -> list[Graph]:
        """Every scope in the family."""
        return [graph for each in self.family for graph in (each, *each.subgraphs.values())]

    def owner_of(self, graph: Graph) -> Workflow:
        """The workflow of the family that a scope is a part of."""
        return self._owners.get(graph, self)

    @cached_property
    def _owners(self) -> dict[Graph, Workflow]:
        return {graph: each for each in self.family[1:] for graph in (each, *each.subgraphs.values())}

    @cached_property
    def sites(self) -> dict[Workflow, tuple[Node, Graph]]:
        """The node that uses each other workflow of the family, and that node's scope."""
        scopes = ((graph, self.owner_of(graph).used) for graph in (self.graphs if self.used else ()))
        return {
            used[node]: (node, graph)
            for graph, used in scopes
            for node in graph.nodes.values()
            if node in used
        }

    @property
    def name(self) -> str:
        return str(self.meta.get("name") or (self.folder.name if self.folder else "workflow"))

    def literals(self) -> list[Any]:
        """The values that are written in it."""
        nodes = (node for graph in self.graphs for node in graph.nodes.values())
        return [
            *([each.meta, each.defaults] for each in self.family),
            *([node.inputs, node.fields.get("recovery")] for node in nodes),
        ]

    def named_tools(self) -> Iterator[tuple[str, JsonPath]]:
        """Each tool that it names, and where."""
        for each in self.family:
            for index, name in enumerate(each.required_tools):
                yield name, (*each.path, "requires", "tools", index)
        for graph in self.graphs:
            for node in graph.nodes.values():
                if node.type == "tool":
                    yield node.fields["tool"], (*node.path, "tool")
                for index, call in enumerate(node.fields.get("recovery", ())):
                    yield call.tool, (*node.path, "recovery", index)
