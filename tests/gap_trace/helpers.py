import json
import time
from pathlib import Path

import gap
from tests.graphs import WAIT_S, by, call, tools_of, workflow

SAMPLES = Path(__file__).parent / "samples"


def traced(graph, folder="trace", /, options=None, **functions):
    return gap.execute(graph, tools=tools_of(**functions), trace_dir=folder, **(options or {}))


def wait_until(condition):
    deadline = time.monotonic() + WAIT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read(path):
    def refuse(constant):
        raise AssertionError(f"{path} holds a bare {constant}")

    return json.loads(Path(path).read_text(), parse_constant=refuse)


def nodes_of(folder="trace"):
    return {node["name"]: node for node in read(Path(folder, "dag_trace.json"))["nodes"]}


def files_in(folder):
    return sorted(file.relative_to(folder).as_posix() for file in Path(folder).rglob("*") if file.is_file())


def one_node(**inputs):
    return workflow({"a": call("t.a", **inputs)})


def loop():
    """`a` runs again for as long as its output's `go` is "again"."""
    return workflow({"a": call("t.a")}, "START a", {"a": by("go", again="a", stop="done")})


def counting_to(visits, **more):
    """A tool for `loop`. Each keyword is a function from the count to a further output."""

    def count(ctx):
        extra = {name: make(ctx.visit) for name, make in more.items()}
        return {"go": "again" if ctx.visit + 1 < visits else "stop", "count": ctx.visit, **extra}

    return count
