"""Where a trace goes, and what becomes of what was there."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gap
from gap_core.errors import BadInput
from gap_trace.reader import find_traces
from tests.gap_trace.helpers import files_in, nodes_of, one_node, read, traced
from tests.graphs import NOOP, WAIT_S, cli, tools_of, workflow, write

GRAPH = workflow({"a": NOOP})


def test_the_option_comes_before_the_variable_and_that_before_the_workflows_folder(monkeypatch):
    folder = write("pick", GRAPH)
    assert gap.execute(folder).trace_path == folder
    monkeypatch.setenv("GAP_TRACE_DIR", "from variable")
    assert gap.execute(folder).trace_path == Path("from variable").absolute()
    assert gap.execute(folder, trace_dir="given").trace_path == Path("given").absolute()


def test_with_tracing_off_nothing_is_written():
    assert gap.execute(GRAPH, trace=False).trace_path is None
    assert files_in(".") == []


@pytest.mark.parametrize("place", [None, "lib/site-packages/pick", "package/examples/pick"])
def test_a_graph_with_no_folder_or_an_installed_one_gets_a_fresh_folder(place):
    Path("package").mkdir()
    Path("package/__init__.py").touch()
    graph = write(place, GRAPH) if place else GRAPH
    paths = [gap.execute(graph).trace_path for _ in range(2)]
    assert paths == sorted(Path("outputs").absolute().glob("run_*"))


def test_a_function_names_the_folder_of_each_run():
    with gap.WorkflowExecutor(GRAPH, trace_dir=lambda run: f"frames/{run.inputs['n']}") as executor:
        assert [executor.execute({"n": n}).trace_path.name for n in range(3)] == ["0", "1", "2"]
    assert len(find_traces("frames")) == 3


def test_an_earlier_trace_is_moved_aside_whole_and_other_files_stay():
    traced(workflow({"old": NOOP}))
    before = {name: Path("trace", name).read_bytes() for name in files_in("trace")}
    Path("trace/notes.txt").write_text("mine")
    traced(GRAPH)
    [aside] = Path("trace/earlier_traces").iterdir()
    assert {name: (aside / name).read_bytes() for name in files_in(aside)} == before
    assert sorted(folder.name for folder in Path("trace/node_data").iterdir()) == ["a", "done"]
    assert Path("trace/notes.txt").read_text() == "mine"


def test_a_workflows_own_files_are_never_moved_or_written_over():
    folder = write("pick", workflow({"own": NOOP}), helper="")
    original = (folder / "workflow.json").read_bytes()
    assert [gap.execute(folder).trace_path for _ in range(2)] == [folder, folder]
    assert traced(GRAPH, folder).trace_path.parent == folder
    assert (folder / "workflow.json").read_bytes() == original
    assert (folder / "scripts/helper.py").exists()
    assert "own" in nodes_of(folder)


def test_two_runs_aimed_at_one_folder_each_get_a_whole_trace():
    both = threading.Barrier(2)
    tools = tools_of(a=lambda ctx: (both.wait(WAIT_S), ctx.run.inputs["n"])[1])
    with (
        gap.WorkflowExecutor(one_node(), tools=tools, trace_dir="trace") as executor,
        ThreadPoolExecutor() as pool,
    ):
        results = list(pool.map(executor.execute, [{"n": 0}, {"n": 1}]))
    assert [read(result.trace_path / "node_data/a/output.json") for result in results] == [0, 1]
    assert [result.trace_error for result in results] == [None, None]


@pytest.mark.parametrize("place", ["a file", "a file/below", "x" * 300, "nul\0", 3])
def test_a_place_that_cannot_be_written_is_refused_before_anything_runs(place):
    Path("a file").touch()
    ran = []
    error = traced(one_node(), place, a=lambda: ran.append(1)).error
    assert isinstance(error, BadInput)
    assert "trace_dir" in str(error)
    assert not ran


def test_the_command_line_refuses_such_a_place_in_one_line():
    done = cli("run", write("pick", GRAPH), "--trace-dir", "pick/workflow.json")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "a file has that name" in done.stderr
