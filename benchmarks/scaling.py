"""All else that a user calls, at a usual size and at ten times that. The cost of an item should not grow."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mcap.writer import Writer
from rosbags.rosbag2 import Writer as BagWriter
from rosbags.typesys import Stores, get_typestore

import gap
from benchmarks import engine_graphs as graphs
from benchmarks.timing import Row, race, scaled
from gap.jobs import JobFactory, JobManager, JobSpec, open_source
from gap_core.tools import tool
from gap_geometry import tools as geometry
from gap_trace.diff import diff_traces
from gap_trace.reader import open_trace

Work = Callable[[], bool]
"""It returns whether its answer was right."""

DOWN = {"position": {"x": 0.5, "y": 0.0, "z": 0.8}, "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0}}


@tool(name="bench.count")
def count(value: Any) -> int:
    return len(value)


@tool(name="bench.sense", tags=("perception",), external=True)
def sense(value: int) -> dict[str, int]:
    return {"value": value + 1}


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


def _chain_of(size: int, **node: Any) -> dict[str, Any]:
    workflow = graphs.chain(size)
    for name, each in workflow["nodes"].items():
        if name != "done":
            workflow["nodes"][name] = {**node, "inputs": each["inputs"]}
    return workflow


def _running(workflow: Any, size: int, **options: Any) -> Work:
    executor = gap.WorkflowExecutor(workflow, **{"tools": [sense], "trace": False, **options})
    return lambda: executor.execute({"value": 0}).outputs["last"]["value"] == size


def _scripted(size: int, folder: Path) -> Path:
    (folder / "step.py").write_text("def run(ctx, value: int):\n    return {'value': value + 1}\n")
    (folder / "workflow.json").write_text(json.dumps(_chain_of(size, type="script", script="step.py")))
    return folder


def scripts(size: int, folder: Path) -> Work:
    return _running(_scripted(size, folder), size)


def guarded_calls(size: int, folder: Path) -> Work:
    return _running(_chain_of(size, type="tool", tool="bench.sense"), size, max_calls={"perception": size})


def recorded_calls(size: int, folder: Path) -> Work:
    return _running(_chain_of(size, type="tool", tool="bench.sense"), size, record=folder / "run.mcap")


def replayed_calls(size: int, folder: Path) -> Work:
    recorded_calls(size, folder)()
    return _running(_chain_of(size, type="tool", tool="bench.sense"), size, replay=folder / "run.mcap")


def validation(size: int, folder: Path) -> Work:
    workflow = graphs.subgraph_line(size)
    return lambda: not gap.validate(workflow, tools=graphs.TOOLS).findings


def command_line(size: int, folder: Path) -> Work:
    command = [sys.executable, "-m", "gap", "run", str(_scripted(size, folder)), "--inputs", "value=0"]
    return lambda: subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


def trace_diff(size: int, folder: Path) -> Work:
    for name in "ab":
        _running(
            _chain_of(size, type="tool", tool="bench.sense"), size, trace=True, trace_dir=folder / name
        )()
    return lambda: not diff_traces(open_trace(folder / "a"), open_trace(folder / "b")).differences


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
        writer = Writer(file)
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


def _frame(pixels: int) -> tuple[Any, Any]:
    """A noisy table seen from above. The lens is the same at each size, so the cloud is as dense."""
    height = round((pixels * 3 / 4) ** 0.5)
    depth = np.random.default_rng(0).normal(0.8, 0.001, (height, height * 4 // 3)).astype(np.float32)
    return depth, np.array([[580, 0, depth.shape[1] / 2], [0, 580, height / 2], [0, 0, 1]])


def _geometry(name: str, pixels: int, folder: Path) -> Work:
    depth, intrinsics = _frame(pixels)
    cloud = geometry.depth_to_point_cloud(depth, intrinsics)["points"]
    arguments = {
        "depth_to_point_cloud": (depth, intrinsics),
        "mask_to_world_points": (np.full(depth.shape, 255, np.uint8), depth, intrinsics, DOWN),
        "transform_points": (cloud, DOWN),
    }.get(name, (cloud,))

    def work() -> bool:
        result = getattr(geometry, name)(*arguments)
        if "obb" in result:
            return abs(result["obb"]["center"]["z"] - 0.8) < 0.002
        return len(result["points"]["points"]) > 0.99 * depth.size

    return work


_CLOUD_TOOLS = ("depth_to_point_cloud", "mask_to_world_points", "transform_points")
_CLOUD_TOOLS += ("filter_noise", "compute_obb", "filter_and_compute_obb")
WORKLOADS: list[tuple[str, str, int, Callable[[int, Path], Work]]] = [
    ("100 deep references", "level", 8, deep_reference),
    ("Literal list of points", "point", 1000, large_literal),
    ("Chain of scripts", "node", 500, scripts),
    ("Guarded calls", "call", 500, guarded_calls),
    ("Recorded calls", "call", 500, recorded_calls),
    ("Replayed calls", "call", 500, replayed_calls),
    ("Validation of subgraph calls", "node", 500, validation),
    ("`gap run` of scripts, traced", "node", 200, command_line),
    ("trace-diff", "node", 200, trace_diff),
    ("Job on an MCAP file", "message", 2000, mcap_reading),
    ("Job on a ROS 2 bag", "message", 2000, bag_reading),
    *((f"`geometry.{name}`", "1,000 pixels", 30_720, partial(_geometry, name)) for name in _CLOUD_TOOLS),
]


def _peak_bytes(work: Work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _fixed_size_rows() -> Iterator[Row]:
    depth, intrinsics = _frame(307_200)
    box = geometry.compute_obb(geometry.depth_to_point_cloud(depth[:20, :30], intrinsics)["points"])["obb"]
    small = {
        "pixel_to_world_point": (3, 4, depth, intrinsics, DOWN),
        "top_down_grasp_from_obb": (box,),
        "top_down_grasp_candidates": (box,),
        "compute_drop_position": (box,),
        "compute_xy_distance": (box["center"], box["extent"]),
        "iou": ([0, 0, 2, 2], [1, 1, 3, 3]),
    }
    calls = {name: lambda n=name: bool(getattr(geometry, n)(*small[n])) for name in small}
    slowest = max(race(calls, True, 0.05).values())
    yield Row("The slowest of the six other geometry tools", "µs", {"gap": slowest * 1e6})
    with gap.connector.sim("tabletop") as sim:
        seconds = race({"gap": lambda: len(sim.step()["observation"]["cameras"])}, 2, 0.5)
    yield Row("A simulator step, and both cameras without GL", "ms", scaled(seconds, 1e3))


def rows() -> Iterator[Row]:
    for title, item, size, build in WORKLOADS:
        with tempfile.TemporaryDirectory() as usual_folder, tempfile.TemporaryDirectory() as large_folder:
            usual, large = build(size, Path(usual_folder)), build(10 * size, Path(large_folder))
            seconds = race({"gap": large, "usual": usual}, True, 0.25)
            # A command's memory is another process's.
            note = "" if build is command_line else f"memory x{_peak_bytes(large) / _peak_bytes(usual):.1f}"
        per_item = 1e6 / size * (1000 if "pixels" in item else 1)
        values = {"gap": seconds["gap"] * per_item / 10, "a tenth the size": seconds["usual"] * per_item}
        yield Row(f"{title} ({10 * size:,}), per {item}", "µs", values, note=note)
    yield from _fixed_size_rows()
