"""The context gate: what a tick costs, and a message through a graph, from Python and from `gap jobs run`."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

from benchmarks.timing import Row, race
from gap.jobs import (
    ContextBinding,
    Graph,
    JobFactory,
    JobManager,
    JobResult,
    JobSpec,
    Message,
    PushSource,
    TransformBinding,
)
from gap.types import make_pose
from gap_core.tools import tool

JOBS = 10_000
TICKS = 100
MESSAGES = 10_000


class Scale:
    def set_context(self, values: dict[str, Any]) -> None:
        self.gain = values["gain"]

    def accumulate(self, data: dict[str, Any]) -> None:
        self.value = data["x"]

    def finalize(self) -> Any:
        return self.gain * self.value


class AlongX(Scale):
    def set_context(self, values: dict[str, Any]) -> None:
        self.gain = values["pose"]["position"]["x"]


def active_tick(jobs: int) -> Callable[[], bool]:
    """Every job is past its gate, and gets new context and one message on a stream of its own."""
    events: list[Any] = []
    spec = JobSpec("scale", Scale, "x", [ContextBinding("/gain", "gain")])
    manager = JobManager(JobFactory([spec]), on_event=events.append)
    batch = [Message(f"/x{index}", 1.0, 3) for index in range(jobs)]
    for message in batch:
        manager.schedule("scale", message.stream)
    manager.process([Message("/gain", 0.0, 1)])

    def tick() -> bool:
        events.clear()
        manager.process([*batch, Message("/gain", 1.0, 2)])
        return [event.outputs for event in events] == [6] * jobs

    return tick


def stamped_frames(frames: int) -> Callable[[], bool]:
    """Context at 1 kHz, and frames at 100 Hz that are logged 80 ms after their stamps."""
    messages = [Message("/gain", tick / 1000, tick, 1 + tick / 1000) for tick in range(10 * frames)]
    ticks = range(0, 10 * frames, 10)
    messages += [Message("/x", tick / 1000 + 0.08, 1, 1 + tick / 1000) for tick in ticks]
    spec = JobSpec("scale", Scale, "x", [ContextBinding("/gain", "gain")])
    return lambda: _outputs(spec, messages) == list(ticks)


def transformed_frames(frames: int) -> Callable[[], bool]:
    """Seven moving links at 100 Hz, each as far along x as the time, and frames at 25 Hz that are logged 80 ms late."""

    def link(index: int, tick: int) -> dict[str, Any]:
        header = {"stamp": {"sec": tick // 100, "nanosec": tick % 100 * 10**7}, "frame_id": f"link{index}"}
        return {
            "header": header,
            "child_frame_id": f"link{index + 1}",
            **make_pose((tick / 100, 0, 0), (1, 0, 0, 0)),
        }

    messages = [
        Message("/tf", tick / 100, {"transforms": [link(index, tick) for index in range(7)]})
        for tick in range(4 * frames)
    ]
    stamps = np.arange(frames) / 25 + 0.005
    messages += [Message("/x", stamp + 0.08, 1, stamp) for stamp in stamps.tolist()]
    spec = JobSpec("along", AlongX, "x", [TransformBinding("link7", "link0", "pose")])
    return lambda: np.allclose(_outputs(spec, messages), 7 * stamps)


def _outputs(spec: JobSpec, messages: list[Message]) -> list[Any]:
    events: list[Any] = []
    with JobManager(JobFactory([spec]), on_event=events.append) as manager:
        manager.schedule(spec.name, "/x")
        manager.process(messages)
    return [event.outputs for event in events if isinstance(event, JobResult)]


def pending_ticks(jobs: int) -> Callable[[], bool]:
    """Every job waits for a stream of its own, and each tick has a message for none of them."""
    specs = [
        JobSpec(f"s{index}", Scale, "x", [ContextBinding(f"/gain{index}", "gain")]) for index in range(jobs)
    ]
    events: list[Any] = []
    manager = JobManager(JobFactory(specs), on_event=events.append)
    for spec in specs:
        manager.schedule(spec.name, "/x")
    if {status.state for status in manager.statuses()} != {"pending_context"}:
        raise AssertionError("The jobs are not pending.")
    events.clear()
    batches = [[Message("/other", index / 100, 0)] for index in range(TICKS)]

    def ticks() -> bool:
        for batch in batches:
            manager.process(batch)
        return not events

    return ticks


@tool(name="bench.add")
def add(a: int, b: int) -> dict[str, int]:
    return {"sum": a + b}


def pushed(messages: int, *, live: bool) -> Callable[[], bool]:
    """A thread pushes as fast as it can. The answer shows that every message was run, and none dropped."""
    reads = {"first": "in.message.n", "second": "first.sum", "third": "second.sum"}
    nodes = {
        name: {
            "type": "tool",
            "tool": "bench.add",
            "inputs": {"a": {"$ref": read}, "b": {"$ref": "in.offset"}},
        }
        for name, read in reads.items()
    }
    workflow = {
        "version": 3,
        "nodes": {**nodes, "done": {"type": "end", "status": "success"}},
        "edges": [["START", "first"], ["first", "second"], ["second", "third"], ["third", "done"]],
    }
    context = [ContextBinding("/offset", "offset")]
    spec = JobSpec("add", Graph(workflow, tools=[add]), "message", context, max_wait_s=None)

    def run() -> bool:
        sums, source = [], PushSource(live=live)

        def collect(event: Any) -> None:
            if type(event) is JobResult:
                sums.append(event.outputs["third"]["sum"])

        def produce() -> None:
            source.push("/offset", 1)
            for index in range(messages):
                source.push("/n", {"n": index})
            source.close()

        with JobManager(JobFactory([spec]), on_event=collect) as manager:
            manager.schedule("add", "/n")
            threading.Thread(target=produce).start()
            manager.run(source)
        return sums == list(range(3, messages + 3))

    return run


# A child's peak memory starts at its parent's, so a small process stands between.
_PEAK_OF_CHILD = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(bool(status))
"""
_COUNT = {
    "version": 3,
    "nodes": {
        "count": {"type": "script", "script": "count.py", "inputs": {"frame": {"$ref": "in.frame"}}},
        "done": {"type": "end", "status": "success"},
    },
    "edges": [["START", "count"], ["count", "done"]],
}


def _record(path: Path, count: int, *, images: bool) -> None:
    store, kind = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/Image"
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](0, 0), "")
    noise = np.random.default_rng(0)

    def payload(index: int) -> bytes:
        if not images:
            return json.dumps({"x": index}).encode()
        pixels = noise.integers(0, 32, 480 * 640 * 3, np.uint8)
        return bytes(store.serialize_cdr(store.types[kind](header, 480, 640, "rgb8", 0, 1920, pixels), kind))

    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        schema = writer.register_schema(
            kind, "ros2msg", store.generate_msgdef(kind, ros_version=2)[0].encode()
        )
        channel = writer.register_channel("/frames", *(("cdr", schema) if images else ("json", 0)))
        for index in range(count):
            writer.add_message(channel, index * 10**6, payload(index), 0)
        writer.finish()  # type: ignore[no-untyped-call]


def command_line(count: int, *flags: str, images: bool = False) -> tuple[float, int]:
    """The seconds and peak bytes of a whole `gap jobs run` of a one-node graph on an MCAP file."""
    jobs = {
        "specs": {"s": {"workflow": ".", "primary": "frame"}},
        "jobs": [{"spec": "s", "source": "/frames"}],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobs.json").write_text(json.dumps(jobs))
        Path(folder, "workflow.json").write_text(json.dumps(_COUNT))
        Path(folder, "count.py").write_text("def run(ctx, frame):\n    return {'size': len(frame)}\n")
        _record(Path(folder, "log.mcap"), count, images=images)
        gap = [
            str(Path(sys.executable).with_name("gap")),
            "jobs",
            "run",
            "jobs.json",
            "--from=log.mcap",
            *flags,
        ]
        began_at = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", _PEAK_OF_CHILD, *gap], cwd=folder, text=True)
        elapsed_s = time.perf_counter() - began_at
    if f"s:/frames finished {count} 0 0" not in " ".join(printed.split()):
        raise AssertionError(f"The job did not process {count} messages:\n{printed}")
    return elapsed_s, int(printed.split()[-1])


def _command_line_rows() -> Iterable[Row]:
    yield Row("A whole `gap jobs run` process, 10 messages", "ms", {"gap": command_line(10)[0] * 1e3})
    for what, count, flags, images in (
        ("small messages, untraced", 1_000_000, ["--no-trace"], False),
        ("small messages, traced", 2000, [], False),
        ("640x480 images, untraced", 300, ["--no-trace"], True),
        ("640x480 images, traced", 300, [], True),
    ):
        (large_s, large_bytes), (small_s, small_bytes) = (
            command_line(size, *flags, images=images) for size in (count, count // 10)
        )
        yield Row(
            f"`gap jobs run` on {count:,} {what}, per message",
            "µs",
            {"gap": large_s * 1e6 / count, "a tenth the size": small_s * 1e7 / count},
            note=f"; {large_bytes >> 20} MiB",
            growth={"time": large_s / small_s, "memory": large_bytes / small_bytes},
        )


def _growth_row(workload: str, make: Callable[[int], Callable[[], bool]], size: int, per: int = 0) -> Row:
    """The cost of each of `size` items (or of `per`), beside that with a tenth as many."""
    seconds = race({"large": make(size), "small": make(size // 10)}, True)
    costs = {
        "gap": seconds["large"] * 1e6 / (per or size),
        "a tenth the size": seconds["small"] * 1e6 / (per or size // 10),
    }
    return Row(workload, "µs", costs, growth={"time": seconds["large"] / seconds["small"]})


def rows() -> Iterable[Row]:
    yield _growth_row(f"Gate tick, {JOBS:,} active jobs with new context, per job", active_tick, JOBS)
    yield _growth_row(f"Gate tick, {JOBS:,} pending jobs, nothing for them", pending_ticks, JOBS, per=TICKS)
    yield _growth_row(
        f"Pairing {MESSAGES:,} frames by stamp with 1 kHz context, per frame", stamped_frames, MESSAGES
    )
    yield _growth_row(
        "A pose through seven links of /tf, for 5,000 frames over 200 s, per frame", transformed_frames, 5000
    )
    for name, live in (("a live", True), ("a lossless", False)):
        workload = f"{MESSAGES:,} messages from {name} push through a three-node graph, per message"
        yield _growth_row(workload, partial(pushed, live=live), MESSAGES)
    yield from _command_line_rows()
