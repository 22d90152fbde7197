import functools
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.graphs import ABORT, WAIT_S, by, call, cli, ref, router, script, subgraph, use, workflow, write

ECHO = "def run(ctx, **inputs):\n    print('chatter')\n    return inputs"


def test_json_is_one_object_with_the_results_fields_and_inputs_are_parsed():
    folder = write("w", workflow({"a": script("scripts/a.py", all=ref("in"))}), a=ECHO)
    given = ["n=3", "query=red cube", "code=007", 'pose={"x": 1}', "api_key=sk-12345", "odd=NaN"]
    done = cli("run", folder, "--json", *(f"--inputs={pair}" for pair in given))
    result = json.loads(done.stdout)
    assert done.returncode == 0 and "chatter" in done.stderr
    assert result["outputs"]["a"]["all"] == {
        "n": 3, "query": "red cube", "code": "007", "pose": {"x": 1}, "api_key": "<redacted>", "odd": "NaN",
    }  # fmt: skip
    assert (result["success"], result["exit_status"], result["error"]) == (True, "success", None)
    assert {"checkpoint_results", "caught_errors", "duration_s"} < result.keys()
    assert Path(result["trace_path"]).resolve().parent == Path("outputs").resolve()


def test_a_failure_exits_1_and_points_at_the_line_with_no_traceback():
    done = cli(
        "run", write("w", workflow({"a": script("scripts/a.py")}), a="def run(ctx):\n    return 1 / 0")
    )
    assert done.returncode == 1 and done.stdout.startswith("Failed")
    assert "Node 'a' failed: ZeroDivisionError" in done.stderr and "scripts/a.py:2" in done.stderr
    assert "Traceback" not in done.stderr


def test_caught_errors_are_printed_after_a_success_and_stay_text():
    inner = subgraph({"a": script("scripts/a.py")}, on_error="failed")
    graph = workflow(
        {"s": use("s"), "abort": ABORT},
        "START s",
        {"s": by("exit", ok="abort", failed="done")},
        subgraphs={"s": inner},
    )
    done = cli(
        "run",
        write("w", graph, a="import gap\n" r"def run(ctx): raise gap.errors.GraspFailed('[red]\x1b[2J')"),
    )
    assert done.returncode == 0
    assert (
        r"caught: Node 's.a' failed: GraspFailed: [red]\x1b[2J" in done.stderr
        and "s -> failed" in done.stderr
    )


MOVES = script("scripts/moves.py")


@pytest.mark.parametrize(
    ("graph", "flags", "said"),
    [
        ('{"version": 3,}', [], "line 1"),
        ({**workflow({"a": MOVES}), "egdes": []}, [], "Did you mean 'edges'"),
        (workflow({"a": MOVES, "b": script("scripts/ghost.py")}), [], "scripts/ghost.py"),
        (workflow({"a": MOVES, "b": call("ghost.tool")}), [], "'ghost.tool'"),
        (workflow({"a": MOVES, "b": call("robot.go_home")}), [], "--sim"),
        (workflow({"a": MOVES, "b": script("scripts/moves.py", x=ref("in.x"))}), [], "--inputs x="),
        (workflow({"a": MOVES}), ["--sim", "tabeltop"], "Did you mean 'tabletop'"),
        (workflow({"a": MOVES}), ["--seed", "1"], "--sim"),
        (workflow({"a": MOVES}), ["--inputs", "x=[1,"], "looks like JSON"),
    ],
    ids=range(9),
)
def test_bad_input_gets_one_message_and_status_2_before_anything_moves(graph, flags, said):
    folder = write("w", graph, moves="def run(ctx, x=0): open('moved', 'w')")
    if isinstance(graph, str):
        (folder / "workflow.json").write_text(graph)
    done = cli("run", folder, *flags)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert said in done.stderr
    assert not Path("moved").exists() and not Path("outputs").exists()


def test_validate_lists_findings_and_needed_inputs_and_knows_the_connectors_tools():
    folder = write(
        "w",
        workflow(
            {
                "a": call("robot.go_to_pose", pose=ref("in.goal")),
                "done": {"type": "end", "status": "success", "inputs": {"colour": 1}},
            }
        ),
    )
    done = cli("validate", folder)
    assert done.returncode == 0
    assert done.stdout.splitlines()[1:] == ["A run must supply: in.goal", "Valid: 0 errors, 1 warning."]
    assert cli("run", folder, "--validate-only").stdout == done.stdout

    folder = write("w", workflow({"a": call("ghost.tool")}))
    report = cli("validate", folder, "--json")
    assert (report.returncode, json.loads(report.stdout)["findings"][0]["code"]) == (2, "unknown-tool")
    assert cli("validate", folder, "--structure-only").returncode == 0


def test_tools_are_listed_and_shown():
    listed = {tool["name"]: tool for tool in json.loads(cli("tools", "list", "--json").stdout)}
    assert listed["robot.go_home"]["tags"] == ["sim_step"] and "geometry.iou" in listed
    assert "min_samples" in cli("tools", "show", "geometry.filter_noise").stdout
    missing = cli("tools", "show", "geometry.iuo")
    assert missing.returncode == 2 and "'geometry.iou'" in missing.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["run", "w"]])
def test_help_and_a_small_run_import_nothing_heavy(arguments):
    write("w", workflow({"a": script("scripts/a.py")}), a=ECHO)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gap", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "gap_core.hookspecs" in imported
    assert not imported & {"numpy", "scipy", "mujoco", "rich", "asyncio", "zmq", "dask"}


def test_a_terminal_gets_colour_and_a_live_line():
    folder = write("w", workflow({"a": script("scripts/a.py")}), a=ECHO)
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run(
        ["gap", "run", folder], stdout=theirs, stderr=theirs, env=environment, check=True, timeout=60
    )
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b[?25l" in shown and b"\x1b[?25h" in shown and b"\x1b[32m" in shown


@pytest.mark.parametrize("text", ["False", "None", ".5"])
def test_an_input_that_is_nearly_json_is_not_passed_as_text(text):
    done = cli("run", write("w", workflow({})), "--inputs", f"armed={text}")
    assert done.returncode == 2 and "--inputs armed is not JSON" in done.stderr


def test_what_is_absent_may_be_switched_off_but_not_on(monkeypatch):
    monkeypatch.setenv("GAP_DISABLE_PLUGINS", "trace,checkpoints")
    folder = write("w", workflow({}))
    assert cli("run", folder, "--no-trace", "--checkpoints", "off").returncode == 0
    refused = cli("run", folder, "--checkpoints", "raise")
    assert refused.returncode == 2 and "gap-checkpoints" in refused.stderr


def test_a_straggler_that_waits_for_a_thread_pool_does_not_hold_up_the_exit(monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.05")
    source = """
        import asyncio, threading

        async def run(ctx):
            await asyncio.to_thread(lambda: (ctx.publish(1), threading.Event().wait()))
    """
    nodes = {
        "feed": {**script("scripts/feed.py"), "streaming": True},
        "a": script("scripts/a.py", x=ref("feed")),
    }
    folder = write("w", workflow(nodes, "START feed; START a done"), feed=source, a=ECHO)
    assert cli("run", folder, "--no-trace").returncode == 0


def test_a_routers_bug_is_shown_at_its_own_line_alone():
    graph = workflow({"r": router("scripts/r.py")}, "START r", {"r": by(None, on="done")})
    done = cli("run", write("w", graph, r="def run(ctx): 1 / 0"), "--no-trace")
    assert [line for line in done.stderr.splitlines() if line.startswith("  at ")] == [
        "  at w/scripts/r.py:1: def run(ctx): 1 / 0"
    ]


needs_full_device = pytest.mark.skipif(
    not Path("/dev/full").exists(), reason="There is no /dev/full to write to."
)


@pytest.mark.parametrize("redirect", ["2>&-", pytest.param("2>/dev/full", marks=needs_full_device)])
def test_a_run_goes_on_when_its_messages_cannot_be_written(redirect):
    source = "def run(ctx):\n    return ctx.tool('geometry.iou', box_a=[0, 0, 1, 1], box_b=[0, 0, 1, 1], unknown=1)"
    write("w", workflow({"a": script("scripts/a.py")}), a=source)
    done = subprocess.run(f"gap run w --json {redirect}", shell=True, capture_output=True)
    result = json.loads(done.stdout)
    assert (done.returncode, result["success"], result["trace_error"]) == (0, True, None)


@needs_full_device
def test_output_to_a_full_disk_gets_one_message():
    done = subprocess.run("gap schema > /dev/full", shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "error: Cannot write the output: No space left on device. Make room, and try again.\n",
    )


def test_a_misspelt_command_gets_the_nearest_one():
    done = cli("valdiate", "w")
    assert done.returncode == 2 and "Did you mean 'validate'?" in done.stderr


def test_ending_a_process_that_a_script_forked_does_not_stop_the_run():
    source = """
        import multiprocessing, signal

        def run(ctx):
            children = [multiprocessing.get_context("fork").Process(target=signal.pause) for _ in range(5)]
            for child in children:
                child.start()
                child.terminate()
                child.join()
            return {"statuses": [child.exitcode for child in children]}
    """
    done = cli("run", write("w", workflow({"a": script("scripts/a.py")}), a=source), "--json")
    assert (done.returncode, json.loads(done.stdout)["outputs"]) == (0, {"a": {"statuses": [-15] * 5}})


@pytest.mark.parametrize("on_interrupt", ["raise", "pass"])
def test_a_run_whose_terminal_is_closed_ends_as_interrupted(on_interrupt, monkeypatch):
    source = f"""
        import time

        def run(ctx):
            print("ready", flush=True)
            while True:
                try:
                    time.sleep(60)
                except BaseException:
                    {on_interrupt}
    """
    write("w", workflow({"a": script("scripts/a.py")}), a=source)
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.1")
    ours, theirs = pty.openpty()
    undo_nohup = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(
        ["gap", "run", "w"], stdout=theirs, stderr=theirs, preexec_fn=undo_nohup
    ) as process:
        try:
            os.close(theirs)
            shown = b""
            while b"ready" not in shown:
                shown += os.read(ours, 1000)
            os.close(ours)
            process.send_signal(signal.SIGHUP)
            assert process.wait(WAIT_S) == 130
        finally:
            process.kill()


def test_json_shows_everyday_values_and_only_the_shape_of_a_large_empty_array():
    source = """
        import collections, datetime, decimal
        import numpy as np

        def run(ctx):
            values = [datetime.date(2020, 1, 2), decimal.Decimal("1.50"), 1j, collections.deque([1]), np.longdouble(2)]
            return {"values": values, "masks": np.zeros((1080, 1920, 0), bool)}
    """
    done = cli("run", write("w", workflow({"a": script("scripts/a.py")}), a=source), "--json")
    result = json.loads(done.stdout)
    *values, long_double = result["outputs"]["a"]["values"]
    assert (values, float(long_double)) == (["2020-01-02", "1.50", "1j", [1]], 2)
    assert (result["outputs"]["a"]["masks"], result["trace_error"]) == (
        "<ndarray shape=(1080, 1920, 0) dtype=bool>",
        None,
    )
