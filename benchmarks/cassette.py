"""Cassettes beside one zlib-9 msgpack blob, and replays beside live runs."""

from __future__ import annotations

import tempfile
import time
import tracemalloc
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gap
import gap_codec as codec
from benchmarks.timing import Row, race, scaled
from gap_core.tools import tool
from gap_robot_connector import example

FRAMES = 100
CALLS = 2000
MIB = 1 << 20


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _frame_rows(Path(folder))
        yield from _noise_free_rows(Path(folder))
        yield from _small_call_rows(Path(folder))
        yield _example_row(Path(folder), "pack-bin", "tabletop")
        yield _example_row(Path(folder), "track-and-reach", "conveyor")


def camera_frames(count: int) -> list[dict[str, Any]]:
    """The simulator's view at 640x480, with a sensor's noise in colour and depth. No two frames are alike."""
    with gap.connector.sim("tabletop") as connector:
        camera = connector.observer()()["cameras"][0]  # type: ignore[misc]
    rgb, depth = (camera[key].repeat(2, axis=0).repeat(2, axis=1) for key in ("rgb", "depth"))  # type: ignore[literal-required]
    rng = np.random.default_rng(0)
    return [
        {
            "rgb": (rgb + 2 * rng.standard_normal(rgb.shape, np.float32)).clip(0, 255).astype(np.uint8),
            "depth": depth + 0.001 * rng.standard_normal(depth.shape, np.float32),
        }
        for _ in range(count)
    ]


def _looping(count: int, answer: Callable[[int], Any], check: Callable[[Any], int]) -> Callable[..., int]:
    """A run whose one node makes `count` external calls, and adds up `check` of their results."""

    @tool("bench.read", external=True)
    def read(index: int) -> Any:
        return answer(index)

    @tool("bench.loop")
    def loop(ctx: gap.NodeContext) -> int:
        return sum(check(ctx.tool("bench.read", index=index)) for index in range(count))

    graph = {
        "version": 3,
        "nodes": {
            "loop": {"type": "tool", "tool": "bench.loop"},
            "done": {"type": "end", "status": "success"},
        },
        "edges": [["START", "loop"], ["loop", "done"]],
    }
    return lambda **options: gap.execute(graph, tools=[read, loop], trace=False, **options).outputs["loop"]


def _corner(frame: dict[str, Any]) -> int:
    return int(frame["rgb"][-1, -1, -1]) + int(frame["depth"][-1, -1] * 1e6)


def _measured(work: Callable[[], int], expected: int) -> tuple[float, float]:
    """The seconds and the most MiB allocated. So few objects are made that counting them costs no time."""
    tracemalloc.start()
    began = time.perf_counter()
    answer = work()
    elapsed, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer == expected
    return elapsed, peak / MIB


def _frame_rows(folder: Path) -> Iterator[Row]:
    frames, ours, blob = camera_frames(FRAMES), folder / "frames.mcap", folder / "frames.blob"
    expected, run = sum(map(_corner, frames)), _looping(FRAMES, frames.__getitem__, _corner)

    def write_blob() -> int:
        calls = [{"node_type": "bench__read", "result": frame} for frame in frames]
        blob.write_bytes(zlib.compress(codec.pack({"version": 1, "manifests": {}, "calls": calls}), 9))
        return sum(_corner(call["result"]) for call in calls)  # type: ignore[arg-type]

    def read_blob() -> int:
        return sum(
            _corner(call["result"]) for call in codec.unpack(zlib.decompress(blob.read_bytes()))["calls"]
        )

    sides = {
        "write": (lambda: run(record=ours), write_blob, 10),
        "read": (lambda: run(replay=ours), read_blob, 4),
    }
    for verb, (work, peer, target) in sides.items():
        seconds = race({"gap": work}, expected, seconds=0)["gap"]
        peer_seconds, peer_mib = _measured(peer, expected)
        workload = f".mcap of {FRAMES} frames: {verb}"
        yield Row(workload, "s", {"gap": seconds, "zlib blob": peer_seconds}, "zlib blob", target)
        yield Row(
            f"{workload}, memory",
            "MiB",
            {"gap": _measured(work, expected)[1], "zlib blob": peer_mib},
            None,
            50,
        )
    sizes = {"gap": ours.stat().st_size / MIB, "zlib blob": blob.stat().st_size / MIB}
    yield Row(f".mcap of {FRAMES} frames: size", "MiB", sizes, "zlib blob", 1 / 1.15)


def _noise_free_rows(folder: Path) -> Iterator[Row]:
    with gap.connector.sim("tabletop") as connector:
        rgb = connector.observer()()["cameras"][0]["rgb"].repeat(2, axis=0).repeat(2, axis=1)  # type: ignore[misc]
    for name, image in ("images", rgb), ("masks", rgb[..., 0] > 120):
        frames, path = [np.roll(image, 7 * index, axis=1) for index in range(20)], folder / f"{name}.mcap"
        assert _looping(20, frames.__getitem__, len)(record=path) == 20 * 480
        sizes = {"gap": path.stat().st_size, "zlib blob": len(zlib.compress(codec.pack(frames), 9))}
        yield Row(
            f".mcap of 20 noise-free {name}: size", "KiB", scaled(sizes, 1 / 1024), "zlib blob", 1 / 1.15
        )


def _small_call_rows(folder: Path) -> Iterator[Row]:
    run, path = (
        _looping(CALLS, lambda index: {"index": index}, lambda got: got["index"]),
        folder / "small.mcap",
    )
    for option in ("record", "replay"):
        seconds = race({"gap": lambda option=option: run(**{option: path})}, sum(range(CALLS)), seconds=0)  # type: ignore[misc]
        yield Row(f"Small call: {option}", "µs", scaled(seconds, 1e6 / CALLS))


def _example_row(folder: Path, name: str, scene: str) -> Row:
    graph, path = example(name), folder / f"{name}.mcap"

    def live(**options: Any) -> bool:
        with gap.connector.sim(scene) as connector:
            return gap.execute(graph, connector, trace=False, **options).success

    assert live(record=path)
    seconds = race({"gap": lambda: gap.execute(graph, replay=path, trace=False).success, "live": live}, True)
    return Row(f"Replay of {name}", "s", seconds, "live", 10)
