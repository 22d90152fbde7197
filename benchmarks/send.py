"""Send of 1,000 copies: untraced, with every plugin installed. Each copy reads a reference too."""

from __future__ import annotations

import copy
import operator
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

import gap
from benchmarks.engine_graphs import TOOLS
from benchmarks.engine_peers import burr_fan_out, dask_fan_out
from benchmarks.timing import Row, overheads, race, scaled

COPIES = 1000

_ROUTER = f"""
def run(ctx):
    return {{"route": [{{"to": "add", "inputs": {{"limit": index}}}} for index in range({COPIES})]}}
"""
_GATHER = """
def run(ctx, results):
    return {"value": sum(result["value"] for result in results)}
"""
_WORKFLOW = {
    "version": 3,
    "nodes": {
        "spread": {"type": "router", "script": "spread.py", "sends": ["add"]},
        "add": {"type": "tool", "tool": "bench.add_one_until", "inputs": {"value": {"$ref": "in.value"}}},
        "gather": {"type": "script", "script": "gather.py", "inputs": {"results": {"$ref": "spread"}}},
        "done": {"type": "end", "status": "success"},
    },
    "edges": [["START", "spread"], ["add", "gather"], ["gather", "done"]],
}


class _Sum(TypedDict):
    value: int
    total: Annotated[int, operator.add]


def _langgraph() -> Callable[[], int]:
    graph = StateGraph(_Sum)
    graph.add_node("add", lambda state: {"total": state["value"] + 1})
    graph.add_conditional_edges(START, lambda state: [Send("add", state) for _ in range(COPIES)])
    graph.add_edge("add", END)
    compiled = graph.compile()
    return lambda: compiled.invoke(_Sum(value=0, total=0), {"max_concurrency": 8})["total"]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spread.py").write_text(_ROUTER)
        Path(folder, "gather.py").write_text(_GATHER)
        with gap.WorkflowExecutor(_WORKFLOW, folder=folder, tools=TOOLS, trace=False) as executor:
            contenders = {
                "gap": lambda: executor.execute({"value": 0}).outputs["gather"]["value"],
                "Burr": burr_fan_out(COPIES),
                "LangGraph": _langgraph(),
            }
            seconds = race(contenders, COPIES)
        yield Row("Send of 1,000 trivial bodies, per copy", "µs", scaled(seconds, 1e6 / COPIES), "Burr", 10)

        blocking = copy.deepcopy(_WORKFLOW)
        blocking["nodes"]["add"]["tool"] = "bench.wait_and_add_one"
        with gap.WorkflowExecutor(blocking, folder=folder, tools=TOOLS, trace=False) as executor:
            contenders = {
                "gap": lambda: executor.execute({"value": 0}).outputs["gather"]["value"],
                "Burr": burr_fan_out(COPIES, blocks=True),
                "Dask": dask_fan_out(COPIES, blocks=True),
            }
            values = scaled(overheads(contenders, COPIES), 1e6 / COPIES)
        peer = min(("Burr", "Dask"), key=values.get)
        yield Row("Send of 1,000 bodies that block, overhead per copy", "µs", values, peer, 2)
