"""A killed process, a disk that is full or stalled, and a run that goes on and on."""

import contextlib
import errno
import gc
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from gap.errors import TaskCancelled
from gap_trace.reader import open_trace
from gap_trace.writer import backlog
from tests.gap_trace.helpers import counting_to, files_in, loop, nodes_of, one_node, read, traced, wait_until
from tests.graphs import WAIT_S, call, cli, ref, script, workflow, write

KILLS = os.environ.get("GAP_TEST_KILLS", "50")
LONG_RUN_VISITS = int(os.environ.get("GAP_TEST_VISITS", "1500"))


def test_a_killed_recording_run_loses_no_finished_visit_and_harms_nothing_earlier():
    command = [sys.executable, "-m", "tests.gap_trace.killed_runs", KILLS]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    visits_checked = int(subprocess.check_output(command, env=environment))
    assert visits_checked > 0


CRASHES = {
    "as it starts": ("os._exit(9)", []),
    "in a call": ("ctx.tool('t.fine'); ctx.tool('t.die')", [True, False]),
    "after a call": ("ctx.tool('t.fine'); os._exit(9)", [True]),
}


@pytest.mark.parametrize(("body", "calls_finished"), CRASHES.values(), ids=CRASHES)
def test_a_crash_is_pinned_on_the_visit_and_the_call_that_were_running(body, calls_finished):
    nodes = {"a": call("t.fine"), "b": script("scripts/b.py", x=ref("a.x"))}
    write("w", workflow(nodes), b=f"import os\ndef run(ctx, x): {body}")
    tools = {"fine": lambda: {"x": 7}, "die": lambda: os._exit(9)}
    process = multiprocessing.get_context("fork").Process(target=traced, args=["w"], kwargs=tools)
    process.start()
    process.join()
    trace = open_trace("trace")
    assert [(visit.address, visit.status) for visit in trace.visits] == [("a@0", "ok"), ("b@0", "running")]
    details = trace.details(trace.first_failure)
    assert (trace.state, details.inputs.data) == ("killed", {"x": 7})
    assert [each.finished_at is not None for each in details.calls] == calls_finished
    assert body in trace.script("b")


def test_an_event_of_a_type_that_is_not_known_is_ignored():
    assert traced(one_node(), a=lambda ctx: ctx.run.emit(object())).trace_error is None


def test_a_move_aside_that_is_cut_short_is_completed_by_the_next_run(monkeypatch):
    traced(one_node(), a=lambda: "first")
    before, rename = files_in("trace"), Path.rename

    def interrupted(path, target):
        rename(path, target)
        raise OSError(errno.EIO, "cut short")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", interrupted)
        assert not traced(one_node(), a=lambda: "second").success
    assert traced(one_node(), a=lambda: "third").trace_path.name == "trace"
    [aside] = Path("trace/earlier_traces").iterdir()
    assert files_in(aside) == before


@pytest.mark.parametrize("secret", ["12x456", 'long "quoted" \N{SNOWMAN}\npassword'])
def test_a_secret_that_is_learnt_late_leaves_the_disk_while_the_run_goes_on(secret):
    spelling = json.dumps(secret)[1:-1].encode()

    def holders():
        with contextlib.suppress(FileNotFoundError):  # One is being replaced.
            texts = {name: Path("trace", name).read_bytes() for name in files_in("trace")}
            quoted = {name: b"".join(re.findall(rb'"(?:[^"\\]|\\.)*"', text)) for name, text in texts.items()}
            return {Path(name).name for name, text in quoted.items() if spelling in text}

    def login(ctx):
        wait_until(lambda: holders() == {"journal.jsonl", "output.json"})
        follower = open_trace("trace")
        ctx.tool("t.open", password=secret)
        wait_until(lambda: holders() == set())
        shutil.copytree("trace", "killed", ignore=shutil.ignore_patterns("*.part"))
        return follower.details(follower.visit("fetch@0")).output.data["text"]

    fetched = {"text": f"it is {secret}.", "lines": np.array([secret] * 200)}
    graph = workflow({"fetch": call("t.fetch"), "login": call("t.login")})
    result = traced(graph, fetch=lambda: fetched, login=login, open=lambda password: None)
    assert (result.error, result.outputs["login"], holders()) == (None, "it is <redacted>.", set())
    killed = open_trace("killed")
    output = killed.details(killed.visit("fetch@0")).output
    assert killed.state == "killed"
    assert (output.data, output.assets) == ({"text": "it is <redacted>.", "lines": ["<redacted>"] * 200}, ())


def test_a_run_in_progress_can_be_followed_and_a_cut_line_is_left_out():
    seen = {}

    def look(ctx):
        if ctx.visit == 1:
            trace = seen["trace"] = open_trace("trace")
            wait_until(lambda: trace.refresh() is not None and len(trace.visits) == 2)
            seen["then"] = (
                trace.state,
                [visit.status for visit in trace.visits],
                trace.details(trace.visits[0]),
            )
            Path("copy").mkdir()
            Path("copy/journal.jsonl").write_bytes(Path("trace/journal.jsonl").read_bytes() + b'{"seq":9')
        return counting_to(3)(ctx)

    assert traced(loop(), a=look).error is None
    state, statuses, details = seen["then"]
    assert (state, statuses, details.output.data["count"]) == ("running", ["ok", "running"], 0)
    trace = seen["trace"]
    assert trace.refresh()
    assert (trace.state, len(trace.visits), trace.refresh()) == ("finished", 4, False)
    assert open_trace("copy").first_failure.address == "a@1"


def test_files_that_cannot_be_written_never_fail_the_run_and_the_journal_keeps_their_values():
    def block(ctx):
        shutil.rmtree("trace/node_data", ignore_errors=True)
        with contextlib.suppress(IsADirectoryError):
            Path("trace/node_data").touch()
        return counting_to(3, mask=lambda count: np.ones((20, 20), bool))(ctx)

    result = traced(loop(), a=block)
    assert result.success
    assert "Cannot write" in result.trace_error
    assert nodes_of()["a"]["status"] == "ok"
    trace = open_trace("trace")
    assert "Cannot write" in trace.outcome.trace_error
    output = trace.details(trace.visit("a@2")).output
    assert (output.data["count"], output.assets[0].file) == (2, None)


def test_a_run_that_fills_the_disk_is_not_taken_for_a_killed_one():
    """A limit on the size of files stands in for the disk, as it needs no root."""
    source = """
        import resource, sys
        sys.dont_write_bytecode = True
        def run(ctx):
            resource.setrlimit(resource.RLIMIT_FSIZE, (journal_size(), resource.RLIM_INFINITY))
        def journal_size():
            import pathlib, time
            journal = pathlib.Path("trace/journal.jsonl")
            while not journal.read_bytes().endswith(b'"value":{}}\\n'):
                time.sleep(0.01)
            return journal.stat().st_size
    """
    done = cli(
        "run", write("pick", workflow({"a": script("scripts/a.py")}), a=source), "--trace-dir", "trace"
    )
    assert (done.returncode, "The trace is incomplete" in done.stderr) == (0, True)
    trace = open_trace("trace")
    assert (trace.state, trace.outcome.success) == ("finished", True)
    assert "Cannot write" in trace.outcome.trace_error


def test_a_writer_that_falls_behind_slows_the_run_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_JOURNAL_BYTES", 10_000)
    assert traced(loop(), a=counting_to(60)).trace_error is None
    assert len(list(Path("trace/node_data/a/iters").glob("*/output.json"))) == 60


@pytest.fixture
def moving(monkeypatch):
    """The disk makes no folder under node_data until this event is set."""
    moving, mkdir = threading.Event(), os.mkdir

    def stalling_mkdir(path, *more):
        assert "node_data" not in str(path) or moving.wait(WAIT_S)
        mkdir(path, *more)

    monkeypatch.setattr(os, "mkdir", stalling_mkdir)
    return moving


def test_a_run_that_is_stopped_waits_for_no_room_and_loses_nothing(monkeypatch, moving):
    monkeypatch.setattr(backlog, "MAX_ARRAY_BYTES", 1000)
    monkeypatch.setattr(backlog, "STALL_S", 2 * WAIT_S)  # So that a wait would outlast the disk's patience.

    def stop_then_fill(ctx):
        ctx.run.on_finish(moving.set)
        ctx.run.stop(ValueError("stop"))
        return np.ones((20, 20))

    def keep(ctx):
        with suppress(TaskCancelled):
            ctx.tool("t.see")
        return "kept"

    assert traced(one_node(), a=keep, see=stop_then_fill).trace_error is None
    assert list(Path("trace/node_data/a/calls").rglob("*.npy"))
    assert read("trace/node_data/a/output.json") == "kept"


def test_a_stalled_disk_costs_assets_and_says_so_but_the_run_goes_on(monkeypatch, moving):
    monkeypatch.setattr(backlog, "MAX_ARRAY_BYTES", 1000)
    monkeypatch.setattr(backlog, "STALL_S", 0.1)

    count = counting_to(
        5, depth=lambda count: np.full((20, 20), count / 2), last=lambda count: count == 4 and moving.set()
    )
    result = traced(loop(), a=count)
    assert result.success
    assert "The disk stalled" in result.trace_error
    trace = open_trace("trace")
    assert [visit.status for visit in trace.visits] == ["ok"] * 6
    output = trace.details(trace.visit("a@2")).output
    assert (output.data["count"], output.assets[0].file) == (2, None)


def test_a_long_loop_leaves_no_object_behind_for_each_visit():
    blocks = []

    def measure(count):
        if count in (1100, LONG_RUN_VISITS):  # A plan remembers its first thousand steps.
            wait_until(Path(f"trace/node_data/a/iters/{count - 1:03d}/output.json").exists)
            gc.collect()
            blocks.append(sys.getallocatedblocks())

    traced(loop(), options={"node_visit_cap": 10**7}, a=counting_to(LONG_RUN_VISITS + 1, measured=measure))
    assert blocks[1] - blocks[0] < 300
    assert len(nodes_of()["a"]["visits"]) == LONG_RUN_VISITS + 1


@pytest.mark.parametrize("key", ["address", "status", "folder"])
def test_a_late_secret_leaves_the_workflow_under_keys_that_events_have_too(key):
    nodes = {"a": call("t.a", **{key: "hunter22@arm"}), "b": call("t.b")}

    def login():
        wait_until(lambda: Path("trace/workflow.json").exists())
        return {"access_token": "hunter22"}

    assert traced(workflow(nodes), a=lambda **given: None, b=login).success
    assert not [name for name in files_in("trace") if b"hunter22" in Path("trace", name).read_bytes()]


def test_an_array_that_does_not_fit_is_named():
    source = "import numpy as np\ndef run(ctx): return {'depth': np.ones((900, 900))}"
    write("w", workflow({"a": script("scripts/a.py")}), a=source)
    # Under that limit Python would leave truncated bytecode, which breaks every later import.
    command = "ulimit -f 400; PYTHONDONTWRITEBYTECODE=1 gap run w"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0 and ".npy: there is no room for it" in done.stderr
