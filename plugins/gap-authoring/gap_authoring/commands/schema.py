"""A JSON Schema of the workflow format, made from the loader's records and the installed plugins."""

from __future__ import annotations

import types
import typing
from typing import Any

import attrs

from gap_authoring.commands.tools import empty_executor
from gap_core.api import Plugins, WorkflowDocument
from gap_core.kinds import NodeKind
from gap_core.tools import Tool
from gap_core.values.shapes import Shape

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_REFERENCE: Schema = {
    "type": "object",
    "properties": {"$ref": {"type": "string", "description": "node.field, or in.<name>"}},
    "required": ["$ref"],
    "additionalProperties": False,
}


def workflow_schema(plugins: Plugins) -> Schema:
    """It accepts all that the loader does. Installed tools are offered as completions, not required."""
    with empty_executor() as executor:
        tools = executor.setup.tools.all()
    top, subgraph = _of(WorkflowDocument), _of(attrs.fields(WorkflowDocument).subgraphs.metadata["entry"])
    top["required"].append("version")
    top["properties"] |= {
        "$schema": {"type": "string"},
        "version": {"const": 3},
        "nodes": _nodes(list(plugins.table(NodeKind))),
        "subgraphs": {"type": "object", "additionalProperties": subgraph},
    }
    subgraph["properties"] |= {
        "nodes": _nodes([kind.name for kind in plugins.table(NodeKind).values() if not kind.top_level_only]),
    }
    for scope in (top, subgraph):
        scope["properties"] |= {
            "inputs": {
                "type": "object",
                "additionalProperties": {"type": "string", "examples": Shape.names()},
            },
            "outputs": {"type": "object", "additionalProperties": _REFERENCE},
        }
    definitions = {kind: _node(kind, plugins) for kind in plugins.table(NodeKind)}
    definitions["tool"]["properties"]["tool"]["examples"] = [tool.name for tool in tools]
    definitions["tool"]["allOf"] = [_when("tool", tool.name, _inputs_of(tool)) for tool in tools]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gap workflow",
        **top,
        "definitions": definitions,
    }


def _nodes(kinds: list[str]) -> Schema:
    node = {
        "type": "object",
        "properties": {"type": {"enum": kinds}},
        "required": ["type"],
        "allOf": [_when("type", kind, {"$ref": f"#/definitions/{kind}"}) for kind in kinds],
    }
    return {
        "type": "object",
        "propertyNames": {"not": {"enum": ["START", "END", "in"]}},
        "additionalProperties": node,
    }


def _when(key: str, value: str, then: Schema) -> Schema:
    return {"if": {"properties": {key: {"const": value}}, "required": [key]}, "then": then}


def _node(kind: str, plugins: Plugins) -> Schema:
    fields = plugins.node_types()[kind]
    own = {key: {**_of(field.type), "description": field.help} for key, field in fields.items()}
    for key in (key for key, field in fields.items() if field.holds == "nodes"):
        own[key]["items"] = _nodes(["tool", "script"])["additionalProperties"]
    return {
        "description": plugins.table(NodeKind)[kind].summary,
        "properties": {"type": {"const": kind}, "inputs": {"type": "object"}, **own},
        "required": [key for key, field in fields.items() if field.required],
        "additionalProperties": False,
    }


def _inputs_of(tool: Tool) -> Schema:
    described = {
        name: {"description": each.shape.name + (", required" if each.required else f" = {each.default}")}
        for name, each in tool.signature.parameters.items()
    }
    return {"properties": {"tool": {"description": tool.summary}, "inputs": {"properties": described}}}


def _of(hint: Any) -> Schema:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    if getattr(hint, "__name__", "") == "Edge":
        return {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 2}
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_of(member) for member in arguments]}
    if origin is list:
        return {"type": "array", "items": _of(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _of(arguments[1])}
    if attrs.has(hint):
        fields = attrs.fields(attrs.resolve_types(hint))
        return {
            "type": "object",
            "properties": {field.name: _of(field.type) for field in fields},
            "required": [field.name for field in fields if field.default is attrs.NOTHING],
            "additionalProperties": False,
        }
    return {}
