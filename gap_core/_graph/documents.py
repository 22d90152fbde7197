"""The keys of `workflow.json`, for the loader to parse and `gap schema` to describe."""

from typing import Any

import attrs

from gap_core._graph.parsing import CONVERTER, InvalidValue
from gap_core.model import ConditionalEdge, Edge, Exit


@attrs.frozen
class Requires:
    tools: list[str] = attrs.field(factory=list)


@attrs.frozen
class GraphDocument:
    """The keys of a scope in the file. What is `Any` here is read by the loader itself."""

    nodes: Any
    edges: list[Edge] = attrs.field(factory=list)
    conditional_edges: dict[str, ConditionalEdge] = attrs.field(factory=dict)
    inputs: dict[str, str] = attrs.field(factory=dict)
    outputs: dict[str, Any] = attrs.field(factory=dict)


@attrs.frozen
class SubgraphDocument(GraphDocument):
    skill: str | None = None
    agent: str | None = None
    stage: str | None = None
    exit: Exit = attrs.field(factory=Exit)
    on_error: str | None = None
    catch: dict[str, str] = attrs.field(factory=dict)


@attrs.frozen
class WorkflowDocument(GraphDocument):
    version: Any = None
    meta: dict[str, Any] = attrs.field(factory=dict)
    subgraphs: Any = attrs.field(factory=dict, metadata={"entry": SubgraphDocument})
    defaults: dict[str, Any] = attrs.field(factory=dict)
    requires: Requires = attrs.field(factory=Requires)


def _edge(value: Any, _: object) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2:
        source, target = value
        if isinstance(source, str) and isinstance(target, str):
            return source, target
    raise InvalidValue("This is not an edge.", 'Write two names: ["source", "target"].')


CONVERTER.register_structure_hook(Edge, _edge)
