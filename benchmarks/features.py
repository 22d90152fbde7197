"""Control flow, debugging and the skills, from Python and from the command line, at two sizes."""

from __future__ import annotations

import itertools
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

import gap
import gap_manipulation
from benchmarks import scaling
from benchmarks.scaling import Command, Work, chain_of, running, sense
from benchmarks.timing import Row, race
from gap_catalogue.catalogue import Catalogue
from gap_robot_connector.sim.connector import SimConnector
from gap_robot_connector.sim.description import CameraDescription

EXAMPLES = Path(gap_manipulation.__file__).with_name("examples")
_SENSE = {"type": "tool", "tool": "bench.sense"}
_SEED = 3000


def _with(**keys: Any) -> Callable[[int, Path], Work]:
    return lambda size, folder: running(chain_of(size, **_SENSE, **keys), size)


def nested(size: int, folder: Path) -> Work:
    inner = chain_of(1, **_SENSE) | {"inputs": {"value": "int"}, "outputs": {"value": {"$ref": "last.value"}}}
    (folder / "inner.json").write_text(json.dumps(inner))
    return running(chain_of(size, type="workflow", use="./inner.json"), size, folder=folder)


def _traced(size: int, folder: Path) -> Path:
    """The trace of a chain of external calls, whose tool a new process can load."""
    (folder / "tools.py").write_text(
        "from gap_core.tools import tool\n"
        "@tool(name='bench.sense', external=True)\n"
        "def sense(value: int) -> dict: return {'value': value + 1}\n"
    )
    (folder / "workflow.json").write_text(json.dumps(chain_of(size, **_SENSE)))
    Command(folder, "run", ".", "--tools", "tools.py", "--inputs", "value=0", "--trace-dir", "trace")()
    return folder / "trace"


def resuming(size: int, folder: Path) -> Work:
    options = {"resume": _traced(size, folder), "resume_from": "last", "tools": [sense], "trace": False}
    return lambda: gap.execute(folder, **options).outputs["last"]["value"] == size


def _on_trace(command: str, *more: str) -> Callable[[int, Path], Work]:
    return lambda size, folder: Command(folder, command, _traced(size, folder), *more)


def finding(pixels: int, folder: Path) -> Work:
    height = round((0.75 * pixels) ** 0.5)
    with SimConnector("stack") as sim:
        cameras = tuple(CameraDescription(name, pixels // height, height) for name in ("scene", "wrist"))
        sim.arm.assembly.description = attrs.evolve(sim.arm.description, cameras=cameras)
        sim.reset(_SEED)
        frames = sim.get_observation()["cameras"]
    catalogue, looks = Catalogue(EXAMPLES / "stack/catalogue"), itertools.count()

    def find() -> bool:
        # The last frames' preparation is remembered, so each call has new ones.
        fresh = [{**each, "depth": each["depth"] + np.float32(1e-6 * next(looks))} for each in frames]
        return len(catalogue.find("red cube", fresh)) == 1

    return find


def grasping(count: int, folder: Path) -> Work:
    sim = gap.connector.sim("stack", seed=_SEED)
    cube = sim.world().body("red_cube")
    faces = np.random.default_rng(0).uniform(-1, 1, (count, 3))
    cloud = cube.position + faces / np.abs(faces).max(axis=1, keepdims=True) * (cube.top_z - cube.z)
    graph = chain_of(1, type="tool", tool="manipulation.plan_pick")
    graph["nodes"]["last"]["inputs"] = {"item": {"$ref": "in.cloud"}}
    executor = gap.WorkflowExecutor(graph, sim, trace=False)
    return lambda: executor.execute({"cloud": cloud}).success


WORKLOADS: list[scaling.Workload] = [
    ("Chain with `retry`", "node", 100, _with(retry={"attempts": 3})),
    ("Chain with `timeout_s`", "node", 100, _with(timeout_s=10)),
    (
        "Chain with a monitor",
        "node",
        100,
        _with(monitors=[{"type": "tool", "tool": "bench.sense", "inputs": {"value": 0}}]),
    ),
    ("Chain of nested workflows", "visit", 100, nested),
    ("Resume at the last node, from Python", "node", 200, resuming),
    (
        "`gap resume` at the last node",
        "node",
        200,
        _on_trace("resume", "--from", "last", "--trace-dir", "again"),
    ),
    ("`gap explain`", "node", 200, _on_trace("explain")),
    ("`gap export`", "node", 200, _on_trace("export", "run.mcap", "--force")),
    ("Finding a cube in two frames", "pixel", 76_800, finding),
    ("Planning a grasp on a cloud", "point", 5000, grasping),
]


def _example(name: str) -> Row:
    """Both leave a trace, as by default."""
    with tempfile.TemporaryDirectory() as folder:

        def from_python() -> bool:
            with gap.connector.sim(name, seed=_SEED) as sim:
                return gap.execute(EXAMPLES / name, sim, trace_dir=Path(folder, "python")).success

        words = "run", EXAMPLES / name, "--sim", name, "--seed", _SEED, "--trace-dir", "command"
        seconds = race({"gap": from_python, "`gap run`": Command(Path(folder), *words)}, True)
    return Row(f"The example `{name}`, from Python", "s", seconds)


def rows() -> Iterator[Row]:
    yield from scaling.rows(WORKLOADS)
    yield from map(_example, ("stack", "stow"))
