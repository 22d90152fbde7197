"""The trace of a run that a node starts."""

from pathlib import Path

import pytest

import gap
from gap_trace.diff import diff_traces
from gap_trace.reader import find_traces, open_trace
from tests.gap_trace.helpers import one_node, traced
from tests.graphs import call, ref, tools_of, workflow, write


def children_of(folder):
    trace = open_trace(folder)
    return trace.child_runs(trace.visit("a@0"))


@pytest.mark.parametrize("variable", ["", "from variable"])
@pytest.mark.parametrize("child", ["parent", "other"])
def test_each_child_gets_a_folder_of_its_own_inside_its_parents_trace(monkeypatch, caplog, child, variable):
    monkeypatch.setenv("GAP_TRACE_DIR", variable)
    for name in "parent", "other":
        write(name, workflow({"a": call("t.a", n=ref("in.n"))}))

    def a(n):
        return n or [gap.execute(child, inputs={"n": n}, tools=tools_of(a=a)).trace_error for n in (1, 2)]

    result = gap.execute("parent", inputs={"n": 0}, tools=tools_of(a=a))
    assert (result.outputs["a"], result.trace_error, caplog.messages) == ([None, None], None, [])
    assert find_traces(".") == [Path(variable or "parent")]

    gap.execute("parent", inputs={"n": 9}, tools=tools_of(a=a))
    [moved] = (result.trace_path / "earlier_traces").iterdir()
    traces = [open_trace(each.folder) for each in children_of(moved)]
    assert [trace.details(trace.visits[0]).output.data for trace in traces] == [1, 2]


@pytest.mark.parametrize(
    ("options", "is_inside", "is_traced"),
    [
        ({"trace_dir": "trace"}, True, True),
        ({"trace_dir": "apart"}, False, True),
        ({"trace": False}, False, False),
    ],
)
def test_a_child_may_be_traced_elsewhere_or_not_at_all(options, is_inside, is_traced):
    traced(one_node(), a=lambda: gap.execute(one_node(), tools=tools_of(a=lambda: 0), **options).success)
    [child] = children_of("trace")
    assert (bool(child.folder), bool(child.trace)) == (is_inside, is_traced)


def test_a_child_whose_trace_cannot_be_written_runs_all_the_same():
    def start():
        Path("trace/node_data").mkdir(exist_ok=True)
        Path("trace/node_data/child_runs").touch()
        child = gap.execute(one_node(), tools=tools_of(a=lambda: 0))
        return child.success, "Cannot write" in child.trace_error

    assert traced(one_node(), a=start).outputs["a"] == (True, True)


def test_a_comparison_goes_into_child_runs():
    for folder, x in ("a", 1), ("b", 1), ("c", 2):
        tools = tools_of(a=lambda x=x: {"x": x})
        traced(one_node(), folder, a=lambda tools=tools: gap.execute(one_node(), tools=tools).success)
    assert diff_traces(open_trace("a"), open_trace("b")).agree
    [found] = diff_traces(open_trace("a"), open_trace("c")).differences
    assert (found.where, found.a, found.b) == ("child_runs.0(a@0).output.x", 1, 2)
