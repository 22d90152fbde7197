import json
from functools import partial
from math import isfinite
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap.builder import END, START, BuilderError, Ref, Subgraph, Workflow
from gap.connector import Connector
from gap.errors import BadInput, VerificationFailed, WorkflowValidationError
from gap.runtime.verify import Body, World
from gap_robot_connector import example
from tests.graphs import tools_of

TOOLS = tools_of(echo=lambda value=None: {"value": value})
LIMIT_M = 0.5


class Still(Connector):
    def world(self):
        return World([Body("cube", (0, 0, 0.02), (0.02, 0.02, 0.02))])


def built(folder=None):
    inner = Subgraph("echo_sg", "generic")
    inner.add_input("word", type_name="str")
    inner.add_node("say", type="tool", tool="t.echo", inputs={"value": [Ref("in.word"), (1, 2)]})
    inner.add_exit("said")
    inner.add_edge(START, "say")
    inner.add_edge("say", "said")
    inner.set_outputs(echoed=Ref("say.value"))
    inner.set_on_error("failed")

    flow = Workflow("echo", folder=folder)
    flow.add_subgraph(inner)
    flow.add_node("first", type="subgraph", ref="echo_sg", inputs={"word": "hello"})
    flow.add_node("done", type="end", status="success")
    flow.add_node("abort", type="end", status="failure")
    flow.add_edge(START, "first")
    flow.add_conditional_edges("first", {"said": "done", "failed": "abort"}, router_field="exit")
    return flow, inner


def verdicts(graph, checkpoints="warn"):
    result = gap.execute(graph, Still(), tools=TOOLS, trace=False, checkpoints=checkpoints)
    assert result.success, result.error
    return {each.name: each.eval_error or each.passed for each in result.checkpoint_results}


def test_it_writes_the_json_that_the_loader_reads():
    assert built()[0].to_dict() == {
        "version": 3,
        "meta": {"name": "echo"},
        "nodes": {
            "first": {"type": "subgraph", "ref": "echo_sg", "inputs": {"word": "hello"}},
            "done": {"type": "end", "status": "success"},
            "abort": {"type": "end", "status": "failure"},
        },
        "edges": [["START", "first"]],
        "conditional_edges": {
            "first": {"router_field": "exit", "mapping": {"said": "done", "failed": "abort"}}
        },
        "subgraphs": {
            "echo_sg": {
                "skill": "generic",
                "inputs": {"word": "str"},
                "outputs": {"echoed": {"$ref": "say.value"}},
                "nodes": {
                    "say": {
                        "type": "tool",
                        "tool": "t.echo",
                        "inputs": {"value": [{"$ref": "in.word"}, [1, 2]]},
                    },
                    "said": {"type": "noop"},
                },
                "edges": [["START", "say"], ["say", "said"], ["said", "END"]],
                "exit": {"router_field": None, "success_values": ["said"]},
                "on_error": "failed",
            }
        },
    }


def test_it_runs_as_its_saved_copy_does():
    flow, _ = built()
    expected = {"echo_sg": {"echoed": ["hello", [1, 2]]}}
    assert flow.run(tools=TOOLS, trace=False).outputs == expected
    for path, file in [("é dir", "é dir/workflow.json"), ("other/named.json", "other/named.json")]:
        assert flow.save(path) == Path(file)
        assert gap.execute(path, tools=TOOLS, trace=False).outputs == expected


def test_an_exit_given_its_edge_does_not_get_a_second():
    _, inner = built()
    inner.add_edge("said", END)
    assert inner.to_dict()["edges"].count(["said", "END"]) == 1


def test_an_exit_router_and_a_boolean_mapping():
    inner = Subgraph("ask")
    inner.add_node("say", type="tool", tool="t.echo", inputs={"value": "yes"})
    inner.add_edge(START, "say")
    inner.add_edge("say", END)
    inner.set_exit_router(router_field="value", success_values=["yes"])
    flow = Workflow("w")
    flow.add_subgraph(inner)
    flow.add_node("ask", type="subgraph", ref="ask")
    flow.add_node("flag", type="tool", tool="t.echo", inputs={"value": np.True_})
    flow.add_node("done", type="end", status="success")
    flow.add_edge(START, "ask")
    flow.add_conditional_edges("ask", {"yes": "flag"}, router_field="exit")
    flow.add_conditional_edges("flag", {True: "done"}, router_field="value")
    assert flow.run(tools=TOOLS, trace=False).success


def test_load_then_to_dict_gives_the_file_back():
    folder = Path(example("pack-bin"))
    loaded = Workflow.load(folder)
    assert loaded.to_dict() == json.loads((folder / "workflow.json").read_text())
    assert loaded.folder == folder.resolve()


def test_a_loaded_workflow_takes_its_files_to_a_new_folder_and_overwrites_none():
    loaded = Workflow.load(example("pack-bin"))
    loaded.save("copy")
    loaded.save("copy")
    assert gap.validate("copy").errors == []
    assert len([*Path("copy").rglob("*.py")]) == len([*loaded.folder.rglob("*.py")])
    Path("copy/scripts/choose.py").write_text("# mine")
    with pytest.raises(BadInput, match=r"choose\.py differs"):
        loaded.save("copy")
    assert Path("copy/scripts/choose.py").read_text() == "# mine"


def test_scripts_are_found_in_its_folder():
    Path("here").mkdir()
    Path("here/lib").mkdir()
    Path("here/lib/__init__.py").write_text("N = 1")
    Path("here/helper.py").write_text("from lib import N")
    Path("here/one.py").write_text("import helper\ndef run(ctx): return {'n': helper.N}")
    flow = Workflow("w", folder="here")
    flow.add_node("one", type="script", script="one.py")
    flow.add_node("done", type="end", status="success")
    flow.add_edge(START, "one")
    flow.add_edge("one", "done")
    assert flow.run(trace=False).outputs == {"one": {"n": 1}}
    assert gap.execute(flow.save("there"), trace=False).success


@settings(max_examples=30)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("abé "), inner),
        max_leaves=8,
    )
)
def test_any_literal_survives_saving_and_loading(value):
    flow = Workflow("w")
    flow.add_node("a", type="tool", tool="t.echo", inputs={"value": value})
    assert Workflow.load(flow.save("w", validate=False)).to_dict()["nodes"]["a"]["inputs"] == {"value": value}


def test_it_shares_nothing_with_its_caller():
    flow, inputs = Workflow("w"), {"value": 1}
    flow.add_node("a", type="noop", inputs=inputs)
    inputs["value"] = 2
    flow.to_dict()["nodes"].clear()
    assert flow.to_dict()["nodes"]["a"]["inputs"] == {"value": 1}


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda flow, inner: flow.add_node("done", type="noop"), "already among the nodes"),
        (lambda flow, inner: flow.add_subgraph(inner), "already among the subgraphs"),
        (lambda flow, inner: flow.add_conditional_edges("first", {}), "already among the conditional_edges"),
        (lambda flow, inner: inner.add_exit("say"), "already among the nodes"),
        (
            lambda flow, inner: [inner.add_checkpoint("a", bool) for _ in "12"],
            "already among the checkpoints",
        ),
        (
            lambda flow, inner: flow.add_node("a", type="noop", inputs={"x": {1}}),
            r"nodes.a.inputs.x: JSON cannot hold a set",
        ),
    ],
)
def test_what_would_be_lost_is_refused_at_the_call(mistake, said):
    with pytest.raises(WorkflowValidationError, match=said):
        mistake(*built())


def test_a_path_that_cannot_be_written_is_bad_input():
    Path("file").touch()
    with pytest.raises(BadInput, match="Cannot save"):
        built()[0].save("file/w")


def test_an_unfinished_workflow_is_saved_only_on_request():
    flow, _ = built()
    flow.add_edge("first", "nowhere")
    with pytest.raises(BuilderError, match="nowhere"):
        flow.save("saved")
    assert not Path("saved").exists()
    assert flow.save("saved", validate=False).is_file()


GENERATED = """
from gap.builder import Subgraph
from gap.runtime.verify import Checkpoint

sg = Subgraph(name="echo_sg")
sg.add_checkpoint("low", predicate=lambda w: w.body("cube").z < 1, diagnostics=lambda w: {"x": w.body("cube").x})
CHECKPOINTS = [
    Checkpoint(name=c.name, subgraph="echo_sg", predicate=c.predicate, diagnostics_fn=c.diagnostics)
    for c in sg._checkpoints
]
"""


def test_a_checkpoint_file_as_gap_generates_it_loads():
    built()[0].save("saved")
    Path("saved/checkpoints").mkdir()
    Path("saved/checkpoints/echo_sg.py").write_text(GENERATED)
    (result,) = gap.execute("saved", Still(), tools=TOOLS, trace=False).checkpoint_results
    assert (result.name, result.passed, result.diagnostics) == ("low", True, {"x": 0})


def test_its_checkpoints_are_enforced():
    flow, inner = built()
    inner.add_checkpoint("never", predicate=lambda world, outputs: not outputs["echoed"])
    assert isinstance(
        flow.run(Still(), tools=TOOLS, trace=False, checkpoints="raise").error, VerificationFailed
    )


def is_low(body: Body, *, margin_m=LIMIT_M / 10) -> bool:
    """A helper, with a text
    of two lines."""
    return isfinite(body.top_z) and body.top_z < LIMIT_M - margin_m


def test_checkpoints_are_saved_with_what_they_read():
    flow, inner = built("saved")
    names = ["cube"]
    inner.add_checkpoint("low", lambda world: all(is_low(world.body(name)) for name in names))
    inner.add_checkpoint(
        "near", lambda w: np.linalg.norm(w.body("cube").position) < 0.01, diagnostics_fn=lambda x: {}
    )
    for name in ("cube", "ball"):
        inner.add_checkpoint(name, lambda world, name=name: world.has_body(name))
    expected = {"low": True, "near": False, "cube": True, "ball": False}
    for _ in range(2):
        flow.save("saved")
    assert verdicts("saved") == verdicts(Workflow.load("saved").save("copy")) == expected
    assert len(flow.run(Still(), tools=TOOLS, trace=False).checkpoint_results) == 4


ARRAY = np.zeros(3)


@pytest.mark.parametrize(
    ("predicate", "said"),
    [
        (lambda world: ARRAY.any(), "ARRAY is a ndarray"),
        (partial(is_low, margin_m=0), "not a plain function"),
        (eval("lambda world: True"), "source cannot be found"),
        ([lambda world: True, lambda world: False][1], "shares a line"),
    ],
)
def test_a_checkpoint_that_cannot_be_written_stops_the_save(predicate, said):
    flow, inner = built()
    inner.add_checkpoint("odd", predicate)
    with pytest.raises(BadInput, match=said):
        flow.save("saved")
    assert not Path("saved").exists()
    assert verdicts(flow.save("saved", checkpoints=False)) == {}


def test_saving_never_replaces_checkpoints_that_the_builder_lacks():
    flow, inner = built()
    inner.add_checkpoint("first", lambda world: True)
    loaded = Workflow.load(flow.save("saved"))
    loaded.subgraphs["echo_sg"].add_checkpoint("second", lambda world: True)
    assert verdicts(loaded) == {"first": True, "second": True}
    for place in ("saved", "elsewhere"):
        with pytest.raises(BadInput, match="holds checkpoints that the builder does not"):
            loaded.save(place)
    Path("saved/checkpoints/echo_sg.py").write_text("CHECKPOINTS = []")
    with pytest.raises(BadInput, match="holds checkpoints"):
        flow.save("saved")


def test_without_the_plugin_it_runs_but_does_not_save_checkpoints(monkeypatch):
    monkeypatch.setenv("GAP_DISABLE_PLUGINS", "checkpoints")
    flow, inner = built()
    inner.add_checkpoint("first", lambda world: True)
    assert verdicts(flow, checkpoints=None) == {}
    with pytest.raises(BadInput, match="gap-checkpoints"):
        flow.save("saved")


def test_a_nodes_name_may_be_given_by_keyword():
    built = Workflow()
    built.add_node(name="a", type="noop")
    assert built.to_dict()["nodes"] == {"a": {"type": "noop"}}
