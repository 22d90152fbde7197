import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_trace.reader import open_trace
from tests.gap_context_gate.helpers import command, jobs_file, write_mcap
from tests.graphs import WAIT_S, cli

RUN = ("jobs", "run", "jobs.json", "--from", "a.mcap")


@pytest.fixture(autouse=True)
def _jobs(_own_folder_and_settings):
    Path("jobs.json").write_text(json.dumps(jobs_file()))


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_json_has_a_line_for_each_state_change_and_result_even_without_the_trace_plugin():
    write_mcap("a.mcap", [("/cam", 1, 1), ("/pose", 2, 10), ("/cam", 3, 2)])
    done = cli(*RUN, "--json", env={**os.environ, "GAP_DISABLE_PLUGINS": "trace"})
    assert done.returncode == 0, done.stderr
    events = lines(done)
    result = {"event": "result", "job": "s:/cam", "time": 3, "success": True, "outputs": {"add": {"sum": 12}}}
    assert events.pop(3) == result
    assert events.pop() == {
        "event": "counts",
        "job": "s:/cam",
        "processed": 1,
        "failed": 0,
        "drops": {"gated": 1},
    }
    assert [(each["state"], each["missing"]) for each in events] == [
        ("scheduled", []),
        ("pending_context", ["/pose"]),
        ("active", []),
        ("finished", []),
    ]
    assert not Path("outputs").exists()


def test_a_file_that_ends_with_a_job_gated_names_what_it_lacks_and_what_was_near():
    write_mcap("a.mcap", [("/cam", 1, 1), ("/arm/pose", 2, 10), ("/cam", 3.5, 2)])
    done = command(*RUN)
    assert done.exit_code == 1
    assert (
        " ".join(done.stdout.splitlines()[1].split()) == "s:/cam pending_context /pose for 2.5 s 0 0 2 gated"
    )
    assert "It lacks '/pose'. Nearest to '/pose' among the streams seen: '/arm/pose'" in done.stderr


def test_a_failed_frame_fails_the_command_and_keeps_its_trace():
    write_mcap("a.mcap", [("/pose", 1, 10), ("/cam", 2, "text"), ("/cam", 3, 2)])
    done = command(*RUN)
    assert done.exit_code == 1
    assert "Node 'add' failed: TypeError" in done.stderr
    assert "failed on 1 of 2" in done.stderr
    assert len(list(Path("outputs").glob("jobs_*/*/failed_00000000/dag_trace.json"))) == 1


def test_a_misspelt_source_fails_the_command():
    write_mcap("a.mcap", [("/pose", 1, 10), ("/camera", 2, 1)])
    done = command(*RUN)
    assert done.exit_code == 1
    assert "got nothing on '/cam'. Nearest to '/cam' among the streams seen: '/camera'" in done.stderr


def test_bad_input_exits_2_with_no_events():
    done = command(*RUN, "--json")
    assert (done.exit_code, done.stdout, done.stderr) == (2, "", "error: There is no recording at a.mcap.\n")


def test_a_terminal_shows_a_live_table_until_it_is_stopped():
    write_mcap("a.mcap", [("/cam", second, 1) for second in range(60)])
    ours, theirs = pty.openpty()
    terminal = {"stdout": theirs, "stderr": theirs, "env": {**os.environ, "TERM": "xterm", "COLUMNS": "120"}}
    with subprocess.Popen(["gap", *RUN, "--pace"], **terminal) as process:
        os.close(theirs)
        shown = b""
        while b"1 gated" not in shown and b"2 gated" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGTERM)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 130
    assert b"pending_context" in shown
    assert b"Traceback" not in shown


SLOW_TO_CLOSE = """
import signal, sys, time
from gap.jobs import Message
from gap_messages import sources
from gap_core.cli import main

class Source:
    live, seen = True, ()
    def close(self): pass
    def batches(self, wanted):
        try:
            yield [Message("/pose", 0, 0), Message("/cam", 0, 0)]
            time.sleep(600)
        finally:
            sys.stdin.read()

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
sources.open_source = lambda address: Source()
main()
"""
WAITS = """
def run(ctx, x, by):
    with ctx.cancel_token.on_cancel(lambda: print("stopped")):
        print("moving")
        ctx.cancel_token.wait(600)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_stops_the_runs_before_the_source_has_closed(number):
    Path("shift/scripts/add.py").write_text(WAITS)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", SLOW_TO_CLOSE, *RUN, "--json"], **pipes) as process:
        assert process.stderr.readline() == b"moving\n"
        process.send_signal(number)
        assert process.stderr.readline() == b"stopped\n"
        counts = json.loads(process.communicate()[0].splitlines()[-1])
    assert (process.returncode, counts["event"], counts["failed"]) == (130, "counts", 0)


STUCK = {
    "in C": "hashlib.pbkdf2_hmac('sha256', b'a', b'b', 2 * 10**9)",
    "on a pool": "concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 600).result()",
}
GETS_STUCK = """
import concurrent.futures, hashlib, threading, time
def run(ctx, x, by):
    threading.Timer(0.05, print, ["stuck"]).start()
    {}
"""


@pytest.mark.parametrize("live", [False, True], ids=["recording", "live"])
@pytest.mark.parametrize("how", STUCK)
def test_a_signal_ends_the_command_and_its_trace_though_a_node_is_stuck(how, live, monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.05")
    write_mcap("a.mcap", [("/pose", 0, 10), ("/cam", 1, 1)])
    Path("shift/scripts/add.py").write_text(GETS_STUCK.format(STUCK[how]))
    gap_command = [sys.executable, "-c", SLOW_TO_CLOSE] if live else ["gap"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*gap_command, *RUN, "--json", "--trace-dir", "traces"], **pipes) as process:
        try:
            assert process.stderr.readline() == b"stuck\n"
            process.terminate()
            process.wait(WAIT_S)
        finally:
            process.kill()
        events = [json.loads(line)["event"] for line in process.stdout]
    assert (process.returncode, events.count("counts")) == (130, 1)
    (trace,) = Path("traces").glob("*/run_*/dag_trace.json")
    assert "add" in trace.read_text()


SWALLOWS = """
import signal
def run(ctx, x, by):
    try:
        signal.raise_signal(signal.SIGTERM)
    except BaseException:
        pass
"""
FORKS = """
import multiprocessing, time
def child(ready):
    ready.set()
    time.sleep(600)
def run(ctx, x, by):
    forking = multiprocessing.get_context("fork")
    process = forking.Process(target=child, args=(ready := forking.Event(),))
    with ctx.cancel_token.on_cancel(lambda: print("stopped", flush=True)):
        process.start()
        ready.wait()
        process.terminate()
        process.join()
    return {"code": process.exitcode}
"""


def test_a_signal_ends_the_command_though_a_script_swallows_it():
    write_mcap("a.mcap", [("/pose", 0, 10), *(("/cam", at, at) for at in range(5))])
    Path("shift/scripts/add.py").write_text(SWALLOWS)
    done = cli(*RUN, "--json", "--no-trace")
    assert (done.returncode, lines(done)[-1]["drops"]) == (130, {"stopped": 1})


def test_a_signal_to_a_scripts_child_process_stops_no_job():
    write_mcap("a.mcap", [("/pose", 0, 10), ("/cam", 1, 1)])
    Path("shift/scripts/add.py").write_text(FORKS)
    done = cli(*RUN, "--json", "--no-trace")
    assert "stopped" not in done.stderr
    assert [each["outputs"]["add"]["code"] for each in lines(done) if "outputs" in each] == [-signal.SIGTERM]


def test_a_full_disk_costs_traces_and_no_result(monkeypatch, caplog):
    write_mcap("a.mcap", [("/pose", 0, 10), *(("/cam", at, at) for at in range(5))])
    statvfs = os.statvfs

    def full_after_two_traces(folder):
        status = statvfs(folder)
        is_full = any(Path("traces").glob("*/run_00000001/dag_trace.json"))
        return os.statvfs_result((*status[:3], 0, 0, *status[5:])) if is_full else status

    monkeypatch.setattr(os, "statvfs", full_after_two_traces)
    done = command(*RUN, "--json", "--trace-dir", "traces")
    assert done.exit_code == 0
    assert [each["outputs"]["add"]["sum"] for each in lines(done) if "outputs" in each] == [*range(10, 15)]
    assert caplog.text.count("its disk is full") == 1
    assert len(list(Path("traces").glob("*/*"))) == 2


def test_kill_9_leaves_whole_lines_and_traces_that_open():
    write_mcap("a.mcap", [("/pose", 0, 10), *(("/cam", at, "text" if at == 3 else at) for at in range(5000))])
    with subprocess.Popen(
        ["gap", *RUN, "--json", "--trace-dir", "traces"], stdout=subprocess.PIPE
    ) as process:
        printed = [process.stdout.readline() for _ in range(25)]
        process.kill()
        printed += process.stdout.readlines()
    times = [event["time"] for event in map(json.loads, printed) if event["event"] == "result"]
    assert times == list(range(len(times)))
    (job,) = Path("traces").iterdir()
    assert open_trace(job / "failed_00000003").visits[0].status == "error"
    assert open_trace(job / f"run_{times[-1]:08.0f}").visits[0].status == "ok"


def test_the_example_waits_for_its_calibration_and_is_then_right_to_5_mm():
    assert command("jobs", "example", "demo").exit_code == 0
    done = command("jobs", "run", "demo/jobs.json", "--from", "demo/recording.mcap", "--json", "--no-trace")
    assert done.exit_code == 0, done.stderr
    events = lines(done)[:-1]
    assert [each.get("state") for each in events] == [
        "scheduled",
        "pending_context",
        "active",
        *[None] * 5,
        "finished",
    ]
    with gap.connector.sim("tabletop", seed=3) as sim:
        truth = sim.arm.episode.data.body("keep").xpos.copy()
    for result in events[3:-1]:
        assert np.linalg.norm(list(result["outputs"]["centre"]["position"].values()) - truth) < 0.005
