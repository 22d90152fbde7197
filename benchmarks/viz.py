"""`gap viz` in headless Chromium, on a trace of 10,000 visits, a folder of runs and an evaluation.

Opening is from the start of the command, with the browser already up, until the page has drawn the failure and
its camera frames, the outcome of every run, or the groups of failures. Each other figure is from a key press until
the frame that shows its result.
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

import gap
from benchmarks.evaluation import ONE_NODE
from benchmarks.timing import Row
from gap_core.tools import tool
from gap_eval import evaluate
from gap_robot_connector import example

_PASSES, _NODES, _FRAMES_AHEAD = 1000, 10, 20
_RUNS, _SEEDS, _EPISODES = 200, 10, 2000
_JUDGE = """
import secrets

def run(ctx):
    luck = secrets.randbelow(8)
    assert luck != 0, "The gripper is empty."
    return {"share": 1 / (luck - 1)}
"""
_OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
)
_DRAWN = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_TIME_KEY = """async ([key, waitsForVisit]) => {
  const inspector = document.querySelector(".inspector"), before = inspector.firstChild, began = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
  while (waitsForVisit && inspector.firstChild === before) await new Promise((done) => setTimeout(done));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - began;
}"""


def write_trace(folder: Path) -> None:
    """A loop that takes a new 640 x 480 RGB-D frame on each pass, and fails at the last visit."""
    random = np.random.default_rng(0)
    rgb, depth = random.integers(0, 256, (480, 640, 3), np.uint8), random.random((480, 640), np.float32)

    @tool(name="bench.look")
    def look(ctx: gap.NodeContext) -> dict[str, Any]:
        # A run that outpaces a busy disk has its frames dropped, and this trace must be whole.
        earlier = folder / f"node_data/look/iters/{ctx.visit - _FRAMES_AHEAD:03d}/assets/output_rgb_rgb.png"
        while ctx.visit >= _FRAMES_AHEAD and not earlier.exists():
            time.sleep(0.005)
        rgb[0, :2, 0], depth[0, 0] = divmod(ctx.visit, 256), ctx.visit
        return {"rgb": rgb, "depth": depth}

    @tool(name="bench.act")
    def act(ctx: gap.NodeContext, last: bool) -> dict[str, Any]:
        if last and ctx.visit == _PASSES - 1:
            raise RuntimeError("The gripper is empty.")
        return {"go": "again", "position": {"x": ctx.visit / _PASSES, "y": 0.1, "z": 0.2}}

    names = ["look", *(f"act{index}" for index in range(1, _NODES))]
    nodes = {
        name: {"type": "tool", "tool": "bench.act", "inputs": {"last": name == names[-1]}} for name in names
    }
    graph = {
        "version": 3,
        "nodes": nodes
        | {"look": {"type": "tool", "tool": "bench.look"}, "done": {"type": "end", "status": "success"}},
        "edges": list(pairwise(["START", *names])),
        "conditional_edges": {
            names[-1]: {"router_field": "go", "mapping": {"again": "look", "stop": "done"}}
        },
    }
    result = gap.execute(
        graph, tools=[look, act], trace_dir=folder, trace_budget_gb=10, node_visit_cap=2 * _PASSES * _NODES
    )
    assert "The gripper is empty" in str(result.error), result.error
    assert result.trace_error is None, result.trace_error


def write_runs(folder: Path) -> None:
    """The demo on ten seeds, two of them cut short by a guard, and copies of those traces."""
    for seed in range(_SEEDS):
        with gap.connector.sim("tabletop", seed=seed) as sim:
            limits = {} if seed % 5 else {"sim_step": 12}
            gap.execute(example("pack-bin"), sim, trace_dir=folder / f"run_{seed}", max_calls=limits)
    for number in range(_SEEDS, _RUNS):
        shutil.copytree(folder / f"run_{number % _SEEDS}", folder / f"run_{number}", copy_function=os.link)


def write_evaluation(folder: Path) -> None:
    """One script, which fails in two ways, by chance, a quarter of the time."""
    graph = folder.with_name("judge")
    graph.mkdir()
    (graph / "judge.py").write_text(_JUDGE)
    nodes = ONE_NODE["nodes"] | {"ask": {"type": "script", "script": "judge.py"}}
    (graph / "workflow.json").write_text(json.dumps(ONE_NODE | {"nodes": nodes}))
    evaluate(graph, sim="tabletop", seeds=range(_EPISODES), out=folder)


@contextmanager
def _opened(browser: Browser, path: Path, selector: str) -> Iterator[tuple[Page, float]]:
    """The page once it has drawn what `selector` finds, and the seconds that took."""
    command = [sys.executable, "-m", "gap", "viz", str(path), "--port", "0", "--no-open"]
    with browser.new_page(viewport={"width": 1366, "height": 768}) as page:
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                page.goto(server.stdout.readline().split()[1])
                page.wait_for_selector(selector, state="attached")
                page.evaluate(_DRAWN)
                yield page, time.perf_counter() - began
            finally:
                server.terminate()


def _opening(browser: Browser, what: str, path: Path, selector: str) -> Row:
    times = []
    for _ in range(3):
        with _opened(browser, path, selector) as (_, took_s):
            times.append(took_s)
    return Row(f"gap viz, {what}", "s", {"gap": statistics.median(times)}, target=2)


def _long_trace(browser: Browser, trace: Path) -> Iterator[Row]:
    write_trace(trace)
    assets = {(found := file.stat()).st_ino: found.st_size for file in trace.rglob("assets/*")}
    visits = f"{_PASSES * _NODES:,} visits"
    what = f"{visits}, {sum(assets.values()) / 1e9:.1f} GB of assets: from the command to the first failure"
    failure = ".inspector:has-text('The gripper is empty') img"
    yield _opening(browser, what, trace, failure)
    with _opened(browser, trace, failure) as (page, _):
        assert visits in page.inner_text(".top")
        for action, keys in {
            "step to the next visit": ["k"] * 30,
            "jump to its other end": ["Home", "End"] * 5,
            "zoom the whole timeline": ["+", "-"] * 10,
        }.items():
            times = [page.evaluate(_TIME_KEY, [key, key not in "+-"]) for key in keys]
            yield Row(f"gap viz, that trace: {action}", "ms", {"gap": statistics.median(times)}, target=100)


def _lists(browser: Browser, runs: Path, evaluation: Path) -> Iterator[Row]:
    counted = f".choices:has-text('All {_RUNS}'):has-text('Failed'):not(:has-text('Reading'))"
    yield _opening(browser, f"{_RUNS} traces of the demo: until all are read", runs, counted)
    grouped = f".sheet:has-text('of {_EPISODES}') .group + .group"
    yield _opening(browser, f"an evaluation of {_EPISODES:,} episodes", evaluation, grouped)


def rows() -> Iterable[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        runs, evaluation = Path(scratch, "runs"), Path(scratch, "evaluation")
        write_runs(runs)
        write_evaluation(evaluation)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE)
            return [*_long_trace(browser, Path(scratch, "trace")), *_lists(browser, runs, evaluation)]
