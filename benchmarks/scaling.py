"""All else that a user calls, at a usual size and at ten times that. The cost of an item should not grow."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mcap.writer import Writer
from rosbags.rosbag2 import Writer as BagWriter
from rosbags.typesys import Stores, get_typestore

import gap
from benchmarks import engine_graphs as graphs
from benchmarks.timing import Row, peak_bytes, race
from gap.builder import Ref, Workflow
from gap.jobs import JobFactory, JobManager, JobSpec, open_source
from gap_core.tools import tool
from gap_trace.diff import diff_traces
from gap_trace.reader import open_trace

Work = Callable[[], bool]
"""It returns whether its answer was right."""
Workload = tuple[str, str, int, Callable[[int, Path], Work]]
"""Its title, what it has many of, their usual number, and what sets it up."""

_PEAK_OF_CHILD = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_maxrss)
sys.exit(bool(status))
"""
DOWN = {"position": {"x": 0.5, "y": 0.0, "z": 0.8}, "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0}}


@tool(name="bench.count")
def count(value: Any) -> int:
    return len(value)


@tool(name="bench.sense", tags=("perception",), external=True)
def sense(value: int) -> dict[str, int]:
    return {"value": value + 1}


@tool(name="bench.pose")
def pose() -> dict[str, Any]:
    return {"pose": DOWN}


@tool(name="bench.log_in")
def log_in() -> dict[str, str]:
    return {"token": os.urandom(12).hex(), "user": "operator"}


@tool(name="bench.feed", streaming=True)
def feed(ctx: gap.NodeContext) -> None:
    ctx.publish({"value": 0, "pose": DOWN})


def _counting(value: Any, expected: int, **inputs: Any) -> Work:
    workflow = graphs.chain(1)
    workflow["nodes"]["last"] = {"type": "tool", "tool": "bench.count", "inputs": {"value": value}}
    executor = gap.WorkflowExecutor(workflow, tools=[count], trace=False)
    return lambda: executor.execute(inputs).outputs["last"] == expected


def deep_reference(size: int, folder: Path) -> Work:
    nested: Any = "end"
    for _ in range(size // 2):
        nested = {"key": [nested]}
    return _counting([{"$ref": "in.deep" + ".key.0" * (size // 2)}] * 100, 100, deep=nested)


def large_literal(size: int, folder: Path) -> Work:
    return _counting([{"x": 0.1, "y": 0.2, "z": index} for index in range(size)], size)


def chain_of(size: int, **node: Any) -> dict[str, Any]:
    workflow = graphs.chain(size)
    for name, each in workflow["nodes"].items():
        if name != "done":
            workflow["nodes"][name] = {**node, "inputs": each["inputs"]}
    return workflow


def running(workflow: Any, size: int, **options: Any) -> Work:
    executor = gap.WorkflowExecutor(workflow, **{"tools": [sense], "trace": False, **options})
    return lambda: executor.execute({"value": 0}).outputs["last"]["value"] == size


def _scripted(size: int, folder: Path) -> Path:
    (folder / "step.py").write_text("def run(ctx, value: int):\n    return {'value': value + 1}\n")
    (folder / "workflow.json").write_text(json.dumps(chain_of(size, type="script", script="step.py")))
    return folder


def scripts(size: int, folder: Path) -> Work:
    return running(_scripted(size, folder), size)


def guarded_calls(size: int, folder: Path) -> Work:
    return running(chain_of(size, type="tool", tool="bench.sense"), size, max_calls={"perception": size})


def recorded_calls(size: int, folder: Path) -> Work:
    return running(chain_of(size, type="tool", tool="bench.sense"), size, record=folder / "run.mcap")


def replayed_calls(size: int, folder: Path) -> Work:
    recorded_calls(size, folder)()
    return running(chain_of(size, type="tool", tool="bench.sense"), size, replay=folder / "run.mcap")


def validation(size: int, folder: Path) -> Work:
    workflow = graphs.subgraph_line(size)
    return lambda: not gap.validate(workflow, tools=graphs.TOOLS).findings


def first_run(size: int, folder: Path) -> Work:
    workflow, options = graphs.chain(size), {"tools": graphs.TOOLS, "trace": False}
    return lambda: gap.execute(workflow, inputs={"value": 0}, **options).outputs["last"]["value"] == size


def building(size: int, folder: Path) -> Work:
    def build() -> bool:
        flow = Workflow("chain")
        for index in range(size):
            flow.add_node(f"n{index}", type="tool", tool="t", inputs={"value": Ref(f"n{index - 1}.value")})
            flow.add_edge(f"n{index - 1}", f"n{index}")
        return len(flow.to_dict()["nodes"]) == size

    return build


def looping(size: int, folder: Path) -> Work:
    return running(graphs.subgraph_loop(size), 2 * size, tools=graphs.TOOLS)


def _with_script(folder: Path, source: str, **node: Any) -> dict[str, Any]:
    """A workflow whose one node, `last`, runs `source`."""
    (folder / "last.py").write_text(source)
    return chain_of(1, **{"type": "script", "script": "last.py", **node})


def sending(size: int, folder: Path) -> Work:
    source = f"def run(ctx, value): return {{'route': [{{'to': 'add'}}] * {size}}}"
    workflow = _with_script(folder, source, type="router", sends=["add"])
    workflow["nodes"]["add"] = {"type": "tool", "tool": "bench.sense", "inputs": {"value": 0}}
    executor = gap.WorkflowExecutor(workflow, tools=[sense], folder=folder, trace=False)
    return lambda: executor.execute({"value": 0}).outputs["add"] == [{"value": 1}] * size


def script_calls(size: int, folder: Path) -> Work:
    source = (
        f"def run(ctx, value): return {{'value': sum(len(ctx.tool('bench.pose')) for _ in range({size}))}}"
    )
    return running(_with_script(folder, source), size, tools=[pose], folder=folder)


def new_secrets(size: int, folder: Path) -> Work:
    tokens = f"{{ctx.tool('bench.log_in')['token'] for _ in range({size})}}"
    workflow = _with_script(folder, f"def run(ctx, value): return {{'value': len({tokens})}}")
    return running(workflow, size, tools=[log_in], folder=folder, trace=True, trace_dir=folder / "trace")


def stream_reads(size: int, folder: Path) -> Work:
    workflow = graphs.chain(size)
    for node in workflow["nodes"].values():
        node["inputs"] = {"value": {"$ref": "feed.value"}} if "inputs" in node else {}
    workflow["nodes"]["feed"] = {"type": "tool", "tool": "bench.feed", "streaming": True}
    workflow["edges"].append(["START", "feed"])
    return running(workflow, 1, tools=[feed, *graphs.TOOLS])


class Command:
    """A whole `gap` process, whose memory is its own."""

    def __init__(self, folder: Path, *arguments: object) -> None:
        self._folder, self._words = folder, [sys.executable, "-m", "gap", *map(str, arguments)]
        self.peak_resident = 0

    def __call__(self) -> bool:
        # A child's peak counts from that of the process that made it, so a small one stands between.
        words = [sys.executable, "-S", "-c", _PEAK_OF_CHILD, *self._words]
        done = subprocess.run(words, cwd=self._folder, capture_output=True, check=True)
        self.peak_resident = int(done.stdout.split()[-1])
        return True


def run_command(size: int, folder: Path) -> Work:
    return Command(folder, "run", _scripted(size, folder), "--inputs", "value=0")


def replay_command(size: int, folder: Path) -> Work:
    recorded_calls(size, folder)()
    (folder / "workflow.json").write_text(json.dumps(chain_of(size, type="tool", tool="bench.sense")))
    return Command(folder, "run", ".", "--inputs", "value=0", "--replay", "run.mcap", "--no-trace")


def trace_diff(size: int, folder: Path) -> Work:
    for name in "ab":
        running(chain_of(size, type="tool", tool="bench.sense"), size, trace=True, trace_dir=folder / name)()
    return lambda: not diff_traces(open_trace(folder / "a"), open_trace(folder / "b")).differences


def trace_diff_command(size: int, folder: Path) -> Work:
    trace_diff(size, folder)
    return Command(folder, "trace-diff", "a", "b")


class _Tally:
    seen = 0

    def set_context(self, values: Any) -> None:
        pass

    def accumulate(self, data: Any) -> None:
        self.seen += 1

    def finalize(self) -> dict[str, int]:
        return {"seen": self.seen}


def _reading(path: Path, size: int) -> Work:
    def read() -> bool:
        last: dict[str, Any] = {}
        factory = JobFactory([JobSpec("tally", _Tally, primary="value")])
        with JobManager(
            factory, on_event=lambda event: last.update(getattr(event, "outputs", {}))
        ) as manager:
            manager.schedule("tally", "/stream")
            manager.run(open_source(str(path)))
        return last == {"seen": size}

    return read


def mcap_reading(size: int, folder: Path) -> Work:
    with (folder / "log.mcap").open("wb") as file:
        writer = Writer(file, chunk_size=2**15)
        writer.start()
        channel = writer.register_channel("/stream", "json", 0)
        for index in range(size):
            writer.add_message(channel, index * 10**6, json.dumps({"x": index}).encode(), 0)
        writer.finish()
    return _reading(folder / "log.mcap", size)


def bag_reading(size: int, folder: Path) -> Work:
    store, kind = get_typestore(Stores.ROS2_HUMBLE), "geometry_msgs/msg/Point"
    with BagWriter(folder / "bag", version=9) as writer:
        connection = writer.add_connection("/stream", kind, typestore=store)
        for index in range(size):
            writer.write(connection, index * 10**6, store.serialize_cdr(store.types[kind](index, 0, 0), kind))
    return _reading(folder / "bag", size)


WORKLOADS: list[Workload] = [
    ("100 deep references", "level", 8, deep_reference),
    ("Literal list of points", "point", 1000, large_literal),
    ("Chain of scripts", "node", 500, scripts),
    ("`gap.execute` of a chain: load, validate and one run", "node", 500, first_run),
    ("Builder of a chain, and its `to_dict`", "node", 500, building),
    ("Loop of a subgraph", "visit", 900, looping),
    ("Send", "copy", 1000, sending),
    ("`ctx.tool` calls that return a pose", "call", 1000, script_calls),
    ("A new secret in each call, traced", "call", 200, new_secrets),
    ("Reads of a streaming node", "read", 500, stream_reads),
    ("Guarded calls", "call", 500, guarded_calls),
    ("Recorded calls", "call", 500, recorded_calls),
    ("Replayed calls", "call", 500, replayed_calls),
    ("Validation of subgraph calls", "node", 500, validation),
    ("trace-diff", "node", 200, trace_diff),
    ("Job on an MCAP file", "message", 2000, mcap_reading),
    ("Job on a ROS 2 bag", "message", 2000, bag_reading),
    (
        "`gap validate` of scripts",
        "node",
        900,
        lambda size, at: Command(at, "validate", _scripted(size, at)),
    ),
    ("`gap run` of scripts, traced", "node", 200, run_command),
    ("`gap run --replay`, untraced", "call", 500, replay_command),
    ("`gap trace-diff`", "node", 200, trace_diff_command),
]


def _peak(work: Work) -> int:
    return work.peak_resident if isinstance(work, Command) else peak_bytes(work)


def rows(workloads: list[Workload] = WORKLOADS) -> Iterator[Row]:
    for title, item, size, build in workloads:
        with tempfile.TemporaryDirectory() as usual_folder, tempfile.TemporaryDirectory() as large_folder:
            usual, large = build(size, Path(usual_folder)), build(10 * size, Path(large_folder))
            seconds = race({"large": large, "usual": usual}, True, 0.25)
            growth = {"time": seconds["large"] / seconds["usual"], "memory": _peak(large) / _peak(usual)}
        per_item = {"gap": seconds["large"] / (10 * size) * 1e6}
        yield Row(f"{title} ({10 * size:,}), per {item}", "µs", per_item, growth=growth)
