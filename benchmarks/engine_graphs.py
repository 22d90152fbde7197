"""The engine's workloads, written for gap. Each node reads the last one's output through a reference."""

from __future__ import annotations

import time
from itertools import pairwise
from typing import Any, TypedDict

from benchmarks.timing import BLOCK_S
from gap_core.tools import tool

Json = dict[str, Any]


class Counted(TypedDict):
    value: int


@tool(name="bench.add_one")
def add_one(value: int) -> Counted:
    return {"value": value + 1}


@tool(name="bench.add_one_until")
def add_one_until(value: int, limit: int) -> Json:
    return {"value": value + 1, "state": "more" if value + 1 < limit else "enough"}


@tool(name="bench.total")
def total(values: list[int]) -> Counted:
    return {"value": sum(values)}


@tool(name="bench.wait_and_add_one")
def wait_and_add_one(value: int, limit: int = 0) -> Counted:
    time.sleep(BLOCK_S)
    return {"value": value + 1}


TOOLS = [add_one, add_one_until, total, wait_and_add_one]
SCRIPT = 'def run(ctx, value):\n    return ctx.tool("bench.add_one", value=value)\n'


def _node(source: str, name: str = "bench.add_one", **literals: Any) -> Json:
    return {"type": "tool", "tool": name, "inputs": {"value": {"$ref": f"{source}.value"}, **literals}}


def _line(names: list[str]) -> list[list[str]]:
    return [list(pair) for pair in pairwise(names)]


def _workflow(nodes: Json, edges: list[list[str]], **more: Any) -> Json:
    return {
        "version": 3,
        "nodes": {**nodes, "done": {"type": "end", "status": "success"}},
        "edges": edges,
        **more,
    }


def chain(length: int) -> Json:
    names = [*(f"n{index}" for index in range(1, length)), "last"]
    nodes = {name: _node(source) for source, name in pairwise(["in", *names])}
    return _workflow(nodes, _line(["START", *names, "done"]))


def script_chain(length: int) -> Json:
    """Each node is `SCRIPT`, saved as step.py."""
    workflow = chain(length)
    for node in workflow["nodes"].values():
        if node.pop("tool", None):
            node.update(type="script", script="step.py")
    return workflow


def subgraph_line(visits: int) -> Json:
    """Two tool nodes, and the noop that names their exit."""
    pair = {
        "inputs": {"value": "int"},
        "outputs": {"value": {"$ref": "b.value"}},
        "nodes": {"a": _node("in"), "b": _node("a"), "ok": {"type": "noop"}},
        "edges": _line(["START", "a", "b", "ok", "END"]),
        "exit": {"router_field": None, "success_values": ["ok"]},
    }
    sites = {f"n{index}": {"type": "subgraph", "ref": "last"} for index in range(visits)}
    return _workflow(sites, _line(["START", *sites, "done"]), subgraphs={"last": pair})


def subgraph_loop(visits: int) -> Json:
    pair = {
        "inputs": {"value": "int"},
        "outputs": {"value": {"$ref": "b.value"}},
        "nodes": {"a": _node("in"), "b": _node("a", "bench.add_one_until", limit=2 * visits)},
        "edges": _line(["START", "a", "b", "END"]),
        "exit": {"router_field": "state", "success_values": ["more", "enough"]},
    }
    branches = {"pair": {"router_field": "exit", "mapping": {"more": "pair", "enough": "done"}}}
    site = {"pair": {"type": "subgraph", "ref": "last"}}
    return _workflow(site, [["START", "pair"]], conditional_edges=branches, subgraphs={"last": pair})


def fan_out(width: int, name: str = "bench.add_one") -> Json:
    nodes = {f"n{index}": _node("in", name) for index in range(width)}
    gather = {
        "type": "tool",
        "tool": "bench.total",
        "inputs": {"values": [{"$ref": f"{n}.value"} for n in nodes]},
    }
    edges = [edge for each in nodes for edge in _line(["START", each, "last"])]
    return _workflow({**nodes, "last": gather}, [*edges, ["last", "done"]])
