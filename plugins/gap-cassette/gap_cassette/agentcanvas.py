"""Version 1, which AgentCanvas writes, in the terms of the present version."""

from __future__ import annotations

from typing import Any

from gap_cassette.records import Call, Header
from gap_core.manifest import Manifest
from gap_core.shapes import ANY, Shape
from gap_core.signature import Parameter, Signature

VERSION = 1


def header_of(stored: dict[str, Any]) -> Header:
    manifests = {}
    for nodeset, manifest in stored["manifests"].items():
        for function in manifest["functions"]:
            name = function["name"]
            name = _tool_name(name if "__" in name else f"{nodeset}__{name}")
            parameters = {
                str(port["name"]): Parameter(required=not port.get("optional"))
                for port in function["input_ports"]
            }
            fields = {str(port["name"]): ANY for port in function["output_ports"]}
            returns = Shape("record", f"the result of {name}", fields=fields) if fields else ANY
            manifests[name] = Manifest(Signature(parameters, returns))
    return Header(VERSION, manifests)


def call_of(stored: dict[str, Any]) -> Call:
    return Call(_tool_name(stored["node_type"]), result=stored["result"])


def _tool_name(node_type: str) -> str:
    return node_type.replace("__", ".", 1)
