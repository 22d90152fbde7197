"""`gap viz` on a trace of 10,000 visits and 2 GB of assets, in headless Chromium.

Opening is from the start of the command, with the browser already up, until the page has drawn the failure and
its camera frames. Each other figure is from a key press until the frame that shows its result.
"""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Page, sync_playwright

import gap
from benchmarks.timing import Row
from gap_core.tools import tool

_PASSES, _NODES, _FRAMES_AHEAD = 1000, 10, 20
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


def _measure(page: Page, trace: Path, *, with_keys: bool) -> Iterator[tuple[str, float]]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "gap", "viz", str(trace), "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline().split()[1])
            page.wait_for_selector(".inspector:has-text('The gripper is empty') img", state="attached")
            page.evaluate(_DRAWN)
            yield "open", time.perf_counter() - began
            assert f"{_PASSES * _NODES:,} visits" in page.inner_text(".top")
            for name, keys in {
                "step": ["k"] * 30,
                "jump": ["Home", "End"] * 5,
                "zoom": ["+", "-"] * 10,
            }.items():
                for key in keys if with_keys else ():
                    yield name, page.evaluate(_TIME_KEY, [key, name != "zoom"])
        finally:
            server.terminate()


def rows() -> Iterable[Row]:
    samples: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        trace = Path(scratch, "trace")
        write_trace(trace)
        assets = {(found := file.stat()).st_ino: found.st_size for file in trace.rglob("assets/*")}
        size = f"{_PASSES * _NODES:,} visits, {sum(assets.values()) / 1e9:.1f} GB of assets"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE)
        for turn in range(3):
            with browser.new_page(viewport={"width": 1366, "height": 768}) as page:
                for name, value in _measure(page, trace, with_keys=turn == 0):
                    samples.setdefault(name, []).append(value)
    median = {name: {"gap": statistics.median(values)} for name, values in samples.items()}
    return [
        Row(f"gap viz, {size}: from the command to the first failure", "s", median["open"], target=2),
        Row("gap viz, that trace: step to the next visit", "ms", median["step"], target=100),
        Row("gap viz, that trace: jump to its other end", "ms", median["jump"], target=100),
        Row("gap viz, that trace: zoom the whole timeline", "ms", median["zoom"], target=100),
    ]
