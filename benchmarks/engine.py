"""Chains, subgraphs, fan-out and loading: untraced, with every plugin installed."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gap
from benchmarks import engine_graphs as ours
from benchmarks import engine_peers as peers
from benchmarks.timing import Row, overheads, race, scaled


def _running(workflow: dict[str, Any], folder: str | None = None) -> Callable[[], int]:
    executor = gap.WorkflowExecutor(workflow, tools=ours.TOOLS, trace=False, folder=folder)
    return lambda: executor.execute({"value": 0}).outputs["last"]["value"]


def _side_by_side(
    shape: str, size: int, answer: int, names: list[str], folder: str | None = None
) -> dict[str, float]:
    contenders = {name: getattr(peers, f"{name.lower()}_{shape}")(size) for name in names}
    return scaled(
        race({"gap": _running(getattr(ours, shape)(size), folder), **contenders}, answer, 0.6), 1e6 / size
    )


def _loading(file: Path) -> Callable[[], int]:
    def load() -> int:
        with gap.WorkflowExecutor(file, tools=ours.TOOLS, trace=False) as executor:
            return len(executor.setup.workflow.nodes) - 1

    return load


def rows() -> Iterator[Row]:
    everyone = ["py_trees", "Burr", "LangGraph"]
    # LangGraph takes minutes over a chain of 5,000, so it sits that one out.
    for length, names in ((100, everyone), (5000, everyone[:2])):
        yield Row(
            f"Chain of {length:,}, per node",
            "µs",
            _side_by_side("chain", length, length, names),
            "py_trees",
            2,
        )
    for shape in ("line", "loop"):
        values = _side_by_side(f"subgraph_{shape}", 100, 200, everyone)
        yield Row(f"Subgraph of two nodes in a {shape}, per visit", "µs", values, "py_trees", 2)
    values = _side_by_side("fan_out", 64, 64, ["Dask", "Burr", "LangGraph"])
    yield Row("Fan-out of 64 trivial bodies, per node", "µs", values, "Dask", 5)
    contenders = {
        name: getattr(peers, f"{name.lower()}_fan_out")(64, blocks=True)
        for name in ("Dask", "Burr", "LangGraph")
    }
    values = scaled(
        overheads({"gap": _running(ours.fan_out(64, "bench.wait_and_add_one")), **contenders}, 64), 1e6 / 64
    )
    yield Row(
        "Fan-out of 64 bodies that block, overhead per node", "µs", values, min(contenders, key=values.get), 2
    )

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "step.py").write_text(ours.SCRIPT)
        values = _side_by_side("script_chain", 100, 100, everyone[1:], folder)
        yield Row("Chain of 100 scripts that each call a tool, per node", "µs", values, "Burr", 4)
        for size in (1000, 10_000):
            file = Path(folder) / f"{size}.json"
            file.write_text(json.dumps(ours.chain(size)))
            contenders = {
                "gap": _loading(file),
                "LangGraph": lambda size=size: len(peers.langgraph_line(size).nodes) - 1,
            }
            values = scaled(race(contenders, size), 1e3)
            yield Row(f"Load, validate and compile {size:,} nodes", "ms", values, "LangGraph", 3)
