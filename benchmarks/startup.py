"""A whole `gap run` process, traced as it is by default, beside merely importing LangGraph."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, race, scaled

ONE_NODE = {
    "version": 3,
    "nodes": {"step": {"type": "script", "script": "step.py"}, "done": {"type": "end", "status": "success"}},
    "edges": [["START", "step"], ["step", "done"]],
}


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "workflow.json").write_text(json.dumps(ONE_NODE))
        (Path(folder) / "step.py").write_text("def run(ctx):\n    return {'value': 1}\n")

        def status_of(*command: str | Path) -> int:
            return subprocess.run(command, cwd=folder, capture_output=True).returncode

        contenders = {
            "gap": lambda: status_of(Path(sys.executable).with_name("gap"), "run", "."),
            "LangGraph import": lambda: status_of(
                sys.executable, "-c", "from langgraph.graph import StateGraph"
            ),
        }
        values = scaled(race(contenders, 0, 4.0), 1e3)
    yield Row("A whole `gap run` process, one node", "ms", values, "LangGraph import", 3)
