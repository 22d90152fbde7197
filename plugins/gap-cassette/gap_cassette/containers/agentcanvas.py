"""Version 1, which AgentCanvas writes, in the terms of the present version."""

from __future__ import annotations

from typing import Any

from gap_cassette.records import Call

VERSION = 1


def header_of(stored: dict[str, Any]) -> dict[str, Any]:
    manifests = {}
    for nodeset, manifest in stored["manifests"].items():
        for function in manifest["functions"]:
            name = function["name"]
            name = _tool_name(name if "__" in name else f"{nodeset}__{name}")
            parameters = {
                str(port["name"]): {"required": not port.get("optional")} for port in function["input_ports"]
            }
            fields: dict[str, Any] = {str(port["name"]): {} for port in function["output_ports"]}
            returns = {"kind": "record", "name": f"the result of {name}", "fields": fields} if fields else {}
            manifests[name] = {"signature": {"parameters": parameters, "returns": returns}}
    return {"version": VERSION, "manifests": manifests}


def call_of(stored: dict[str, Any]) -> Call:
    return Call(_tool_name(stored["node_type"]), result=stored["result"])


def _tool_name(node_type: str) -> str:
    return node_type.replace("__", ".", 1)
