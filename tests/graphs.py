"""Short ways to write workflows and tools in tests."""

import json
import subprocess
import textwrap
from itertools import pairwise
from pathlib import Path

import gap
from gap_core.errors import GraphValidationError
from gap_core.tools import tool

NOOP = {"type": "noop"}
DONE = {"type": "end", "status": "success"}
ABORT = {"type": "end", "status": "failure"}
WAIT_S = 20
"""How long a test waits for an event that should come at once."""


def ref(path):
    return {"$ref": path}


def call(name, /, **inputs):
    return {"type": "tool", "tool": name, "inputs": inputs}


def script(path, /, **inputs):
    return {"type": "script", "script": path, "inputs": inputs}


def router(path, /, **inputs):
    return {"type": "router", "script": path, "inputs": inputs}


def use(subgraph, /, **inputs):
    return {"type": "subgraph", "ref": subgraph, "inputs": inputs}


def by(field, /, **mapping):
    return {"router_field": field, "mapping": mapping}


def edges(text):
    """Edges from chains of names: "START a b; a c" is START -> a, a -> b and a -> c."""
    return [list(pair) for chain in text.split(";") for pair in pairwise(chain.split())]


def workflow(nodes, wiring=None, conditional=None, **more):
    """A workflow with the end node `done`. Without `wiring`, its nodes run in a line."""
    return {
        "version": 3,
        "nodes": {**nodes, "done": nodes.get("done", DONE)},
        "edges": edges(wiring or " ".join(["START", *(name for name in nodes if name != "done"), "done"])),
        "conditional_edges": conditional or {},
        **more,
    }


def subgraph(nodes, wiring=None, conditional=None, exits=("ok",), **more):
    """A subgraph with a noop for each exit. Without `wiring`, its nodes run in a line to the first."""
    return {
        "nodes": {**nodes, **dict.fromkeys(exits, NOOP)},
        "edges": edges(wiring or " ".join(["START", *nodes, exits[0]])) + [[name, "END"] for name in exits],
        "conditional_edges": conditional or {},
        "exit": {"router_field": None, "success_values": list(exits)},
        **more,
    }


def tools_of(**functions):
    """Mark each function as the tool `t.<its keyword>`."""
    return [tool(name=f"t.{name}")(function) for name, function in functions.items()]


class Bench:
    """Tools for routing tests. `t.step` logs its node, and answers with the next value scripted for it."""

    def __init__(self, **answers):
        self.ran = []
        self.answers = {name: list(values) for name, values in answers.items()}

    @tool(name="t.step")
    def step(self, ctx, value=None):
        self.ran.append(ctx.node_id)
        answers = self.answers.get(ctx.node.name)
        answer = answers.pop(0) if answers else None
        if isinstance(answer, BaseException):
            raise answer
        return {"go": answer, "value": value, "count": self.ran.count(ctx.node_id)}

    def run(self, graph, connector=None, **options):
        return gap.execute(graph, connector, tools=[self, *options.pop("tools", ())], trace=False, **options)


def steps(names):
    return {name: call("t.step") for name in names.split()}


def run(graph, connector=None, /, options=None, **functions):
    return gap.execute(graph, connector, tools=tools_of(**functions), **{"trace": False, **(options or {})})


def findings(graph, **options):
    options["tools"] = [Bench(), *options.get("tools", ())]
    try:
        return gap.validate(graph, **options).findings
    except GraphValidationError as error:
        return error.issues


def codes(graph, **options):
    return sorted(finding.code for finding in findings(graph, **options))


def write(folder, graph, /, **scripts):
    """Save a workflow, with each keyword as the file scripts/<keyword>.py."""
    folder = Path(folder).absolute()
    (folder / "scripts").mkdir(parents=True, exist_ok=True)
    (folder / "workflow.json").write_text(json.dumps(graph, indent=2), encoding="utf-8")
    for name, source in scripts.items():
        (folder / "scripts" / f"{name}.py").write_text(textwrap.dedent(source), encoding="utf-8")
    return folder


def cli(*arguments, **options):
    return subprocess.run(
        ["gap", *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
