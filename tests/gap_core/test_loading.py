import gc
import json
import sys
import tracemalloc
import weakref
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap.errors import GraphValidationError, PipelineError, WorkflowValidationError
from tests.graphs import (
    ABORT,
    NOOP,
    Bench,
    by,
    call,
    findings,
    ref,
    script,
    steps,
    subgraph,
    use,
    workflow,
    write,
)

GRAPH = workflow({"é": call("t.step", value="naïve")})


def test_a_folder_a_file_a_dict_and_a_builder_all_load():
    class Builder:
        def to_dict(self):
            return GRAPH

    folder = write("mon dossier", {"$schema": "x", **GRAPH})
    for source in (folder, str(folder), folder / "workflow.json", GRAPH, Builder()):
        assert Bench().run(source).outputs["é"]["value"] == "naïve"


def test_the_stored_sample_of_version_3_still_runs():
    result = gap.execute(Path(__file__).parent / "samples" / "version-3", inputs={"limit": 3}, trace=False)
    assert result.outputs == {
        "decide": {"route": "enough"},
        "count_sg": {"total": 3},
        "begin_sg": {"total": 0},
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_files_as_editors_save_them_give_the_same_result(encoding):
    text = json.dumps(GRAPH, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    Path("w.json").write_bytes(text.encode(encoding))
    assert Bench().run("w.json").outputs["é"]["value"] == "naïve"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "The file is empty"),
        (b'{\r\n"version": 3,\r\n\r\n}', "line 2, column 13: this is not valid JSON. Remove the comma"),
        (b'{"edges": [\n[],\n]}', "line 2, column 3: this is not valid JSON. Remove the comma"),
        (rb'{"script": "scripts\step.py"}', "In a path, write / instead"),
        (rb"{\rtf1\ansi\ansicpg1252", "Save it as plain text"),
        ('{\u00a0"version": 3}'.encode(), "invisible character (no-break space)"),
        ('{\u200b"version": 3}'.encode(), "invisible character (zero width space)"),
        (b'{\n// note\n"version": 3}', "line 2, column 1: this is not valid JSON. JSON has no comments"),
        ("{\u201cversion\u201d: 3}".encode(), "straight double quotes"),
        ('{\n"meta": "é"}'.encode("cp1252"), "line 2: the text is not UTF-8"),
        (b'{"nodes": {"a": {"type": "noop", "type": "end"}}}', "$.nodes.a has the key 'type' twice"),
        (b"[" * 200_000, "nests more than 100"),
        (b"9" * 10_000, ""),
        (b"[]", "$: This is a list. Write an object"),
    ],
    ids=range(14),
)
def test_unreadable_json_gets_one_message_with_the_cause(content, said):
    Path("w.json").write_bytes(content)
    with pytest.raises(WorkflowValidationError) as raised:
        gap.WorkflowExecutor("w.json")
    assert said in str(raised.value)


def test_a_script_whose_name_was_saved_with_decomposed_accents_is_told_apart():
    folder = write("w", workflow({"a": script("scripts/pi\u00e8ce.py")}))
    (folder / "scripts" / "pie\u0300ce.py").write_text("def run(ctx): pass")
    error = gap.execute(folder, trace=False).error
    # macOS's own file systems take the two spellings for one name.
    assert error is None if sys.platform == "darwin" else "encodes its accents another way" in str(error)


def test_a_missing_file_is_named():
    assert "There is no nowhere" in str(gap.execute("nowhere").error)
    assert "There is no workflow.json" in str(gap.execute(".").error)


@pytest.mark.parametrize(
    ("graph", "path", "fix"),
    [
        ({**GRAPH, "egdes": []}, "$.egdes", "'edges'"),
        (workflow({"a": {**NOOP, "input": {}}}), "$.nodes.a.input", "'inputs'"),
        (workflow({"a b": {"type": "noop", "tool": "x"}}, "START done"), '$.nodes["a b"].tool', "'type'"),
        (workflow({}, None, {"a": {"mapping": {}, "routerfield": 1}}), "$.conditional_edges.a.routerfield", "'router_field'"),
        (workflow({}, subgraphs={"s": subgraph({}, on_eror="x")}), "$.subgraphs.s.on_eror", "'on_error'"),
        (workflow({}, requires={"tool": []}), "$.requires.tool", "'tools'"),
        (workflow({"done": {**ABORT, "recovery": [{"tool": "x", "input": {}}]}}), "$.nodes.done.recovery[0].input", "'inputs'"),
        (workflow({"a": {"type": "scrpit"}}), "$.nodes.a.type", "'script'"),
        (workflow({"a": {"type": "TOOL"}}), "$.nodes.a.type", "Did you mean 'tool'"),
        (workflow({"a": {"type": "service"}}), "$.nodes.a.type", '"type": "tool"'),
        (workflow({"a": {"type": "skill"}}), "$.nodes.a.type", '"type": "script"'),
        (workflow({"a": {"type": "policy"}}), "$.nodes.a.type", "policy.run"),
        (workflow({"done": {**ABORT, "recovery": [{"service": "a", "method": "b"}]}}), "$.nodes.done.recovery[0]", '"tool"'),
        (workflow({"done": {**ABORT, "recovery": [{"tool": "a", "inputs": {"x": ref("a")}}]}}), "$.nodes.done.recovery[0]", "value"),
        (workflow({}, subgraphs={"s": {**subgraph({}), "exit": {"values": []}}}), "$.subgraphs.s.exit.values", "success_values"),
        (workflow({"done": {"type": "end", "status": "ok"}}), "$.nodes.done.status", "'success', 'failure'"),
        (workflow({"a": {"type": "tool"}}), "$.nodes.a", "Add it"),
        (workflow({"a": {"type": "tool", "tool": 5}}), "$.nodes.a.tool", "a string"),
        (workflow({"in": NOOP}), "$.nodes.in", "another"),
        ({**GRAPH, "edges": ["ab"]}, "$.edges[0]", "two names"),
        ({**GRAPH, "version": 2}, "$.version", "3"),
        (workflow({"a": call("t.step", value={"$ref": "a..b"})}), "$.nodes.a.inputs.value", "node.field"),
        (workflow({"a": call("t.step", value={"$ref": "a[0]b"})}), "$.nodes.a.inputs.value", "node.field"),
        (workflow({"a": call("t.step", value={"$ref": "a" + ".b" * 100})}), "$.nodes.a.inputs.value", "100 parts"),
        (workflow({"n" * 1001: NOOP}), f'$.nodes["{"n" * 400}..."]', "Shorten"),
        (workflow({}, subgraphs={"s": subgraph({}, inputs=dict.fromkeys(map(str, range(257)), "int"))}), "$.subgraphs.s.inputs", "Gather"),
        (workflow({"a": call("t.step", value={"$ref": "a", "x": 1})}), "$.nodes.a.inputs.value", "no other key"),
    ],
)  # fmt: skip
def test_a_fault_of_form_gives_its_path_and_its_fix(graph, path, fix):
    (finding,) = findings(graph)
    assert finding.path == path and fix in finding.fix


def test_one_pass_reports_every_fault_of_form():
    graph = {**workflow({"a": {"type": "tool", "tol": "x"}, "b": 7}), "mta": {}, "version": 4}
    assert {finding.path for finding in findings(graph)} == {
        "$.version",
        "$.mta",
        "$.nodes.a",
        "$.nodes.a.tol",
        "$.nodes.b",
    }


def test_nesting_and_size_past_the_limits_are_refused():
    endless = []
    endless.append(endless)
    assert "100 levels" in str(gap.execute(workflow({"a": call("t.step", value=endless)})).error)
    doubling = []
    for _ in range(60):  # As YAML's anchors would give it.
        doubling = [doubling, doubling]
    assert "1,000,000 lists" in str(gap.execute(workflow({"a": call("t.step", value=doubling)})).error)
    assert "50,000 nodes" in str(
        gap.execute({"version": 3, "nodes": dict.fromkeys(map(str, range(50_001)), NOOP)}).error
    )


SOUND = workflow(
    {
        "a": call("t.step", value=[ref("in.x.0")]),
        "s": use("s"),
        "abort": {**ABORT, "recovery": [{"tool": "t.step"}]},
    },
    "START a s",
    {"s": by("exit", ok="done", bad="abort")},
    subgraphs={
        "s": subgraph(steps("b"), inputs={"x": "list"}, outputs={"y": ref("b.count")}, on_error="bad")
    },
    meta={"name": "sound"},
    requires={"tools": ["t.step"]},
)
WORDS = st.sampled_from(
    ["a", "s", "b", "ok", "done", "START", "END", "in", "in.x", "$ref", "noop", "end", "router", ""]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


def places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


@settings(max_examples=600)
@given(st.data())
def test_any_damage_to_a_workflow_gives_a_result_or_one_of_our_errors(data):
    graph = json.loads(json.dumps(SOUND))
    for _ in range(data.draw(st.integers(1, 2))):
        found = list(places(graph))
        holder, key = found[data.draw(st.integers(0, len(found) - 1))]
        if data.draw(st.integers(0, 3)):
            holder[key] = data.draw(WORDS | JUNK)
        else:
            del holder[key]
    error = Bench().run(graph, inputs={"x": [1]}).error
    assert error is None or isinstance(error, PipelineError)
    assert isinstance(error, GraphValidationError) or "The plugin" not in str(error)


@settings(max_examples=400)
@given(st.data())
def test_any_damage_to_a_workflows_bytes_gives_a_result_or_one_of_our_errors_in_little_memory(data):
    content = bytearray(json.dumps(SOUND, indent=1).encode(data.draw(st.sampled_from(["utf-8", "utf-16"]))))
    pieces = st.binary(max_size=3) | st.sampled_from(
        [b'"', b",", b"[" * 5000, b"1e999", rb"\ud800", rb"\u0000"]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.integers(0, 8))] = data.draw(pieces)
    Path("w.json").write_bytes(content)
    tracemalloc.start()
    try:
        error = Bench().run("w.json", inputs={"x": [1]}).error
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert error is None or (isinstance(error, PipelineError) and "The plugin" not in str(error))
    assert peak < 16 * 2**20


def test_loading_leaves_the_garbage_collector_as_it_found_it():
    before = gc.isenabled(), gc.get_threshold()
    assert Bench().run(GRAPH).success and not gap.execute("nowhere").success
    assert (gc.isenabled(), gc.get_threshold()) == before


def test_a_closed_executors_workflow_is_freed_at_once():
    with gap.WorkflowExecutor(
        workflow({"a": call("t.step", value=ref("in.x"))}), tools=[Bench()], trace=False
    ) as executor:
        loaded = weakref.ref(executor.setup.workflow)
    del executor
    assert loaded() is None
