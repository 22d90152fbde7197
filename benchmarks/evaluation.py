"""`gap eval` of the demo on two processes beside one, which needs two idle cores; and what an episode costs."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gap
from benchmarks.timing import Row
from gap_robot_connector import example

ONE_NODE = {
    "version": 3,
    "nodes": {
        "ask": {"type": "tool", "tool": "sim.check_success"},
        "done": {"type": "end", "status": "success"},
    },
    "edges": [["START", "ask"], ["ask", "done"]],
}


def _timed(graph: Path, arguments: str, episodes: int) -> tuple[float, list[Any]]:
    """The whole command, traced as it is by default, and its outcomes."""
    command = [str(Path(sys.executable).with_name("gap")), "eval", str(graph), *arguments.split(), "--json"]
    with tempfile.TemporaryDirectory() as folder:
        began_at = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        elapsed_s = time.perf_counter() - began_at
    outcomes = [(each["case"], each["failure"]) for each in json.loads(done.stdout)["outcomes"]]
    if len(outcomes) != episodes:
        raise AssertionError(f"{arguments} gave {len(outcomes)} outcomes, not {episodes}")
    return elapsed_s, outcomes


def two_processes(seeds: int) -> Row:
    arguments = f"--sim tabletop --seeds 0..{seeds - 1} --min-success 0 --processes"
    (two_s, of_two), (one_s, of_one) = (
        _timed(example("pack-bin"), f"{arguments} {n}", seeds) for n in (2, 1)
    )
    if of_two != of_one:
        raise AssertionError(f"Two processes gave {of_two}, and one gave {of_one}")
    workload = f"`gap eval` of the demo on {seeds} seeds, two processes"
    return Row(workload, "s", {"gap": two_s, "one process": one_s}, "one process", 1.8)


def overheads(episodes: int = 200) -> Iterator[Row]:
    """A one-node graph on one process. Each further episode costs the difference between many and one."""
    with tempfile.TemporaryDirectory() as folder:
        graph, first = Path(folder, "graph", "workflow.json"), Path(folder, "0.mcap")
        graph.parent.mkdir()
        graph.write_text(json.dumps(ONE_NODE))
        with gap.connector.sim("tabletop") as sim:
            gap.execute(graph, sim, record=first, trace=False)
        for index in range(1, episodes):
            shutil.copy(first, first.with_stem(str(index)))
        for case, one, many in (
            ("cassette", f"--replay {first}", f"--replay {folder}/*.mcap"),
            ("seed", "--sim tabletop --seeds 0", f"--sim tabletop --seeds 0..{episodes - 1}"),
        ):
            one_s, many_s = _timed(graph, f"{one} -j1", 1)[0], _timed(graph, f"{many} -j1", episodes)[0]
            further_s = (many_s - one_s) / (episodes - 1)
            yield Row(f"`gap eval` of one node on one {case}, whole process", "ms", {"gap": one_s * 1e3})
            yield Row(f"`gap eval` of one node, each further {case}", "ms", {"gap": further_s * 1e3})


def rows() -> Iterator[Row]:
    yield from overheads()
    yield from map(two_processes, (20, 60))
