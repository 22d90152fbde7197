"""`gap eval` of the demo on two processes beside one. It needs two idle cores.

`python -m benchmarks.evaluation 20` measures another number of seeds. With fewer, start-up weighs more.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import Row
from gap_robot_connector import example


def _timed(seeds: int, processes: int) -> tuple[float, list[Any]]:
    """The whole command, traced as it is by default, and its outcomes."""
    command = [str(Path(sys.executable).with_name("gap")), "eval", str(example("pack-bin"))]
    command += f"--sim tabletop --seeds 0..{seeds - 1} --processes {processes} --min-success 0 --json".split()
    with tempfile.TemporaryDirectory() as folder:
        began_at = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        elapsed_s = time.perf_counter() - began_at
    return elapsed_s, [(each["case"], each["failure"]) for each in json.loads(done.stdout)["outcomes"]]


def rows(seeds: int = 60) -> Iterator[Row]:
    (two_s, of_two), (one_s, of_one) = _timed(seeds, 2), _timed(seeds, 1)
    if of_two != of_one or len(of_one) != seeds:
        raise AssertionError(f"Two processes gave {of_two}, and one gave {of_one}")
    workload = f"`gap eval` of the demo on {seeds} seeds, two processes"
    yield Row(workload, "s", {"gap": two_s, "one process": one_s}, "one process", 1.8)


if __name__ == "__main__":
    for row in rows(*map(int, sys.argv[1:2])):
        print(f"{row.workload}: {row.values}, {row.ratio:.2f}x")
