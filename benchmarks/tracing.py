"""What a trace costs, beside Burr with its local tracker and LangGraph with SQLite.

The delay to the graph is the time from the first node's start to the last one's, in which the graph pays for
whatever tracing does on any thread. "Until all is on disk" is the whole call. Each graph is built before.
"""

from __future__ import annotations

import base64
import gc
import itertools
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from burr.core import ApplicationBuilder, State, action, serde
from burr.core.graph import GraphBuilder
from burr.tracking import LocalTrackingClient
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

import gap
from benchmarks.timing import Row, scaled
from gap_core.tools import tool
from gap_trace.reader import open_trace

Step = Callable[[Any], Any]
Runner = Callable[[], Any]

_FRAME_PERIOD_S = 1 / 30
_LANGGRAPH_TURNS = 2
"""It waits for the disk at each node, so more would take long."""


def _names(nodes: int) -> list[str]:
    return [f"n{index}" for index in range(nodes)]


def _gap(step: Step, nodes: int, folder: Path, stack: ExitStack) -> Runner:
    names, numbers = _names(nodes), itertools.count()
    sources = [None, *({"$ref": name} for name in names)]
    chain = {
        name: {"type": "tool", "tool": "bench.step", "inputs": {"value": source}}
        for name, source in zip(names, sources, strict=False)
    }
    graph = {
        "version": 3,
        "nodes": {**chain, "done": {"type": "end", "status": "success"}},
        "edges": list(itertools.pairwise(["START", *names, "done"])),
    }
    tools = [tool(name="bench.step")(lambda value: step(value))]
    executor = gap.WorkflowExecutor(graph, tools=tools, trace_dir=lambda run: folder / str(next(numbers)))
    stack.enter_context(executor)

    def run() -> Any:
        result = executor.execute()
        assert result.trace_error is None, result.trace_error
        return result.outputs[names[-1]]

    return run


def _burr(step: Step, nodes: int, folder: Path, stack: ExitStack) -> Runner:
    @action(reads=["value"], writes=["value"])
    def node(state: State[Any]) -> State[Any]:
        return state.update(value=step(state["value"]))

    names = _names(nodes)
    builder = GraphBuilder().with_actions(**dict.fromkeys(names, node))
    graph = builder.with_transitions(*itertools.pairwise(names)).build()

    tracker = LocalTrackingClient("bench", storage_dir=str(folder))
    application = ApplicationBuilder().with_graph(graph).with_tracker(tracker)
    built = application.with_state(value=None).with_entrypoint(names[0]).build()

    def run() -> Any:
        built.update_state(State({"value": None}))
        return built.run(halt_after=names[-1:])[2]["value"]

    return run


@serde.serialize.register(np.ndarray)
def _lossless(value: np.ndarray[Any, Any], **options: Any) -> dict[str, Any]:
    """Left alone, Burr keeps only an array's abridged `str`. Base64 is the quickest lossless form in JSON."""
    data = base64.b64encode(value.data).decode()
    return {serde.KEY: "ndarray", "shape": value.shape, "dtype": value.dtype.str, "data": data}


class _State(TypedDict):
    value: Any


def _langgraph(step: Step, nodes: int, folder: Path, stack: ExitStack) -> Runner:
    names, numbers, builder = _names(nodes), itertools.count(), StateGraph(_State)
    for name in names:
        builder.add_node(name, lambda state: {"value": step(state["value"])})
    for source, target in itertools.pairwise([START, *names, END]):
        builder.add_edge(source, target)
    folder.mkdir()
    database = stack.enter_context(closing(sqlite3.connect(folder / "runs.db", check_same_thread=False)))
    graph = builder.compile(checkpointer=SqliteSaver(database))

    def run() -> Any:
        config: Any = {"configurable": {"thread_id": str(next(numbers))}, "recursion_limit": nodes + 1}
        return graph.invoke({"value": None}, config)["value"]

    return run


_CONTENDERS = {"gap": _gap, "Burr": _burr, "LangGraph": _langgraph}


def _measure(
    make: Callable[[int], Any], nodes: int, turns: int, period_s: float = 0
) -> tuple[dict[str, float], dict[str, float]]:
    """The median seconds for each node: between the nodes' own work, and of the whole call less that work."""
    spans: list[tuple[float, float]] = []

    def step(value: Any) -> Any:
        began = time.perf_counter()
        if period_s:
            time.sleep(period_s - began % period_s)
        output = make(value["count"] + 1 if value else 1)
        spans.append((began, time.perf_counter()))
        return output

    delays: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    totals: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runners = {name: _CONTENDERS[name](step, nodes, folder / name, stack) for name in _CONTENDERS}
        for turn in range(1 + turns):
            for name, run in runners.items():
                if name == "LangGraph" and turn > _LANGGRAPH_TURNS:
                    continue
                spans.clear()
                gc.collect()
                began = time.perf_counter()
                count = run()["count"]
                elapsed = time.perf_counter() - began
                assert count == nodes, f"{name} counted {count}"
                delays[name].append(statistics.fmean(b[0] - a[1] for a, b in itertools.pairwise(spans)))
                totals[name].append((elapsed - sum(end - start for start, end in spans)) / nodes)
        trace = open_trace(folder / "gap" / str(turns))
        output = trace.details(trace.visits[nodes - 1]).output
        assert output is not None
        assert output.data["count"] == nodes
        assert all(asset.load().shape[:2] == (480, 640) for asset in output.assets)
    delay, total = (
        {name: statistics.median(each[1:]) for name, each in kind.items()} for kind in (delays, totals)
    )
    return delay, total


def _camera() -> Callable[[int], Any]:
    """Shaded, noisy frames. No two are alike, so none is spared by having been written before."""
    random = np.random.default_rng(0)
    shade = np.add.outer(np.arange(480), np.arange(640)) / 6
    rgb = (shade[..., None] + random.normal(30, 3, (480, 640, 3))).astype(np.uint8)
    depth = (1 + shade / 200 + random.normal(0, 0.002, (480, 640))).astype(np.float32)
    return lambda count: {"count": count, "rgb": rgb + np.uint8(count), "depth": depth + count / 1000}


def _small_dict(count: int) -> Any:
    return {"count": count, "label": "cup", "score": 0.5}


def _row(workload: str, unit: str, seconds: dict[str, float], target: float) -> Row:
    """The target is against whichever peer was fastest."""
    peer = min((name for name in seconds if name != "gap"), key=seconds.__getitem__)
    return Row(workload, unit, scaled(seconds, {"µs": 1e6, "ms": 1e3}[unit]), peer, target)


def rows() -> Iterable[Row]:
    delay, total = _measure(_small_dict, 100, 11)
    yield _row("Traced chain of 100, small dict, per node: delay to the graph", "µs", delay, 2)
    yield _row("Traced chain of 100, small dict, per node: until all is on disk", "µs", total, 1)
    delay, _ = _measure(_camera(), 30, 5, _FRAME_PERIOD_S)
    yield _row("Traced 640x480 RGB-D frame at 30 Hz: delay to the graph", "ms", delay, 2)
    _, total = _measure(_camera(), 20, 7)
    yield _row("Traced frames back to back: until all is on disk", "ms", total, 2)
