"""Python functions as the nodes of a builder."""

import json
import math
import runpy
import xml.dom.minidom
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gap
from gap.builder import START, Ref, Subgraph, Workflow
from gap.errors import BadInput, GraspFailed, ReplayMismatch
from gap.tools import tool
from tests.graphs import edges

REACH_M = 0.8
ARRAY = np.zeros(3)
API_KEY = "sk-9fT2xQ7mLp4Zr8Vw1Yb6"


class Span(TypedDict):
    metres: float


def length(point):
    return math.hypot(*point)


def measure(point: list[float], scale: float = REACH_M / 0.8) -> Span:
    # A comment that the copy keeps.
    if length(point) > 100:
        raise GraspFailed("far")
    return {"metres": float(np.round(length(point) * scale, 3))}


def decide(ctx: gap.NodeContext, metres: float):
    return {"route": "near" if metres < REACH_M else "far", "at": ctx.node_id}


def line(**nodes):
    flow = Workflow("line")
    for name, function in nodes.items():
        flow.add_node(name, function)
    flow.add_node("done", type="end", status="success")
    for edge in edges(" ".join([START, *nodes, "done"])):
        flow.add_edge(*edge)
    return flow


def reaching(point):
    inner = Subgraph("Span/sg")
    inner.add_node("measure", measure, inputs={"point": point})
    inner.add_exit("ok")
    inner.add_edge(START, "measure")
    inner.add_edge("measure", "ok")
    inner.set_outputs(metres=Ref("measure.metres"))
    flow = Workflow("reach")
    flow.add_subgraph(inner)
    flow.add_node("measure", type="subgraph", ref=inner.name)
    flow.add_node("decide", type="router", script=decide, inputs={"metres": Ref("measure.metres")})
    flow.add_node("done", type="end", status="success")
    flow.add_node("abort", type="end", status="failure")
    flow.add_edge(START, "measure")
    flow.add_conditional_edges("measure", {"ok": "decide"}, router_field="exit")
    flow.add_conditional_edges("decide", {"near": "done", "far": "abort"})
    return flow


def test_the_builder_its_saved_folder_and_its_trace_give_the_same_outputs():
    flow = reaching([0.3, 0.4])
    live = flow.run()
    assert live.success, live.error
    assert live.outputs["decide"] == {"route": "near", "at": "decide"}
    for _ in range(2):
        flow.save("saved")
    for folder in ("saved", Workflow.load("saved").save("copy"), live.trace_path):
        assert gap.execute(folder, trace=False).outputs == live.outputs
    (script,) = Path("saved/scripts").glob("*/measure_node.py")
    assert "# A comment that the copy keeps." in script.read_text()
    assert gap.execute(reaching([300, 0]).save("far"), trace=False).error.cause.__class__ is GraspFailed


def test_type_hints_are_checked_before_and_after_saving():
    flow = reaching("here")
    for graph in (flow, flow.save("saved")):
        assert [each.code for each in gap.validate(graph).errors] == ["wrong-type"]


def scaled(factor):
    return lambda value: value * factor


def test_closures_lambdas_coroutines_and_a_function_named_run_are_saved():
    double, triple, base = scaled(2), scaled(3), 7

    async def wait(*, extra=1, **others):
        return {"value": double(base) + triple(extra)}

    def run():
        return {"value": base}

    flow = line(wait=wait, run=run, short=lambda: {"value": base + 1})
    expected = {"wait": {"value": 17}, "run": {"value": 7}, "short": {"value": 8}}
    assert flow.run(trace=False).outputs == gap.execute(flow.save("saved"), trace=False).outputs == expected


def test_a_saved_function_imports_the_submodules_that_it_uses():
    line(page=lambda: {"text": xml.dom.minidom.Document().toxml()}).save("saved")
    assert "import xml.dom.minidom" in Path("saved/scripts/page_node.py").read_text()


def counting():
    count = 0

    def step():
        nonlocal count
        count += 1

    return step


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda: {"size": ARRAY.size}, "ARRAY is a ndarray"),
        (lambda: {"size": len(API_KEY)}, "API_KEY holds a credential"),
        (partial(measure, [1]), "partial is not a plain function"),
        (counting(), "assigns to a variable outside itself"),
    ],
)
def test_a_function_that_cannot_be_copied_runs_but_is_not_saved_and_its_trace_says_why(function, said):
    flow = line(odd=function)
    result = flow.run()
    assert result.success, result.error
    assert said in str(gap.execute(result.trace_path, trace=False).error)
    with pytest.raises(BadInput, match=said):
        flow.save("saved")
    assert not Path("saved").exists()
    assert not [
        file for file in Path().rglob("*.*") if file.is_file() and API_KEY.encode() in file.read_bytes()
    ]


@pytest.mark.parametrize("edited", ["n + 2", "n - 1"])
def test_a_function_whose_file_was_edited_after_it_was_imported_is_not_saved(edited):
    file = Path("steps.py").absolute()
    file.write_text("def step(n=0): return {'n': n + 1}")
    flow = line(step=runpy.run_path(str(file))["step"])
    file.write_text(f"def step(n=0): return {{'n': {edited}}}")
    with pytest.raises(BadInput, match="has been edited"):
        flow.save("saved")


def test_a_function_does_not_replace_the_script_of_a_workflow_that_is_used():
    inner = line(step=lambda: {"by": "inner"})
    inner.set_outputs(by=Ref("step.by"))
    inner.save("inner")
    outer = line(step=lambda: {"by": "outer"})
    outer.add_node("used", type="workflow", use="inner")
    for edge in edges("step used done"):
        outer.add_edge(*edge)
    outputs = outer.run(trace=False).outputs
    assert (outputs["step"]["by"], outputs["used"]["by"]) == ("outer", "inner")


def test_a_function_can_be_a_monitor():
    def slipped():
        raise GraspFailed("It slipped.")

    flow = line()
    flow.add_node("carry", lambda: None, monitors=[{"type": "script", "script": slipped}])
    for edge in edges("START carry done"):
        flow.add_edge(*edge)
    for graph in (flow, flow.save("saved")):
        assert "It slipped." in str(gap.execute(graph, trace=False).error)


def test_saving_never_replaces_a_script_that_a_person_wrote():
    flow = line(step=lambda: None)
    flow.save("saved")
    Path("saved/scripts/step_node.py").write_text("def run(ctx): pass")
    with pytest.raises(BadInput, match="not written by the builder"):
        flow.save("saved")


def test_a_replay_runs_functions_again_and_answers_external_tools_from_the_cassette():
    readings, ran = iter([1, 2]), []

    @tool(name="scale.read", external=True)
    def read():
        return {"grams": next(readings)}

    flow = line(read=read, note=lambda: ran.append(1))
    assert flow.to_dict()["nodes"]["read"] == {"type": "tool", "tool": "scale.read"}
    assert flow.run(record="run.mcap", trace=False).success
    assert flow.run(replay="run.mcap", trace=False).outputs["read"] == {"grams": 1}
    assert ran == [1, 1]


def streaming(value):
    def track(ctx):
        ctx.publish({"value": value})
        ctx.cancel_token.wait(20)

    flow = line(first=lambda: None)
    flow.add_node("track", track, streaming=True)
    flow.add_node("read", lambda seen: {"seen": seen}, inputs={"seen": Ref("track.value")})
    for edge in edges("START track; first read done"):
        flow.add_edge(*edge)
    return flow


def test_a_replay_notices_that_a_streaming_function_has_changed_but_not_that_it_was_saved():
    live = streaming(1).run(record="run.mcap", trace=False)
    assert live.success, live.error
    assert gap.execute(streaming(1).save("saved"), replay="run.mcap", trace=False).success
    assert isinstance(streaming(2).run(replay="run.mcap", trace=False).error, ReplayMismatch)


def test_a_saved_workflow_has_each_node_and_edge_on_a_line():
    lines = reaching([0.3, 0.4]).save("saved").read_text().splitlines()
    stripped = [each.strip(" ,") for each in lines]
    assert '"done": {"type": "end", "status": "success"}' in stripped
    assert {'["START", "measure"]', '["measure", "ok"]', '["ok", "END"]'} <= set(stripped)


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=70),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=9), inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
def test_any_literal_survives_the_layout(value):
    flow = Workflow()
    flow.add_node("a", type="noop", inputs={"value": value})
    assert json.loads(flow.save("saved", validate=False).read_bytes()) == flow.to_dict()
