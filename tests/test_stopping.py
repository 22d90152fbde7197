"""Ctrl-C and SIGTERM, sent to a real `gap run`. What happens is logged to its standard output, in order."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.graphs import WAIT_S, call, ref, router, script, workflow, write

RIG = """
import os

from gap_core import hookimpl
from gap_core.connector import Connector, ConnectorFactory
from gap_core.tools import tool


def log(word):
    os.write(1, f"{word}\\n".encode())


class Rig(Connector):
    @tool(name="robot.twitch", tags=("sim_step",))
    def twitch(self):
        log("call")

    def stop(self):
        log("stop")

    def observer(self):
        return lambda: {"cameras": [], "arms": []}


@hookimpl
def gap_connectors():
    return [ConnectorFactory("rig", "real", lambda target: Rig())]
"""

SCRIPTS = {
    "asleep": """
        import time
        from rig import log

        def run(ctx):
            log("ready")
            time.sleep(600)
    """,
    "in_c": """
        import hashlib, threading
        from rig import log

        def run(ctx):
            threading.Timer(0.05, log, ["ready"]).start()
            hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
    """,
    "deaf": """
        import time
        from rig import log

        def run(ctx):
            ctx.tool("robot.twitch")
            ready = False
            while True:
                try:
                    if ctx.cancel_token.is_set():
                        ctx.tool("robot.twitch")
                    elif not ready:
                        ready = True
                        log("ready")
                    time.sleep(0.01)
                except BaseException:
                    time.sleep(0.01)
    """,
    "polite": """
        from rig import log

        def run(ctx, stream=None):
            if stream:
                ctx.publish(stream.latest())
            log("ready")
            ctx.cancel_token.wait()
            log("cancelled")
            ctx.tool("robot.twitch")
    """,
    "fan": """
        def run(ctx, targets):
            return {"route": [{"to": target} for target in targets]}
    """,
    "moving": """
        from rig import log

        def run(ctx):
            arm = ctx.run.setup.connector.arm
            tick, hold = arm.tick, arm.hold

            def logged_tick():
                log("tick")
                tick()
                if arm.episode.ticks == 10:
                    log("ready")
                    ctx.cancel_token.wait()

            arm.tick, arm.hold = logged_tick, lambda: (hold(), log("stop"))
            down = {"w": 0, "x": 1, "y": 0, "z": 0}
            ctx.tool("robot.go_to_pose", pose={"position": {"x": 0.6, "y": -0.2, "z": 0.2}, "rotation": down})
            log("arrived")
    """,
}


def busy(name, **fields):
    return {**script(f"scripts/{name}.py"), **fields}


def case(nodes, wiring, ready=1, cancelled=0, tool="robot.twitch"):
    """A workflow that would call `tool` next, and in recovery; and how many nodes log each word."""
    done = {"type": "end", "status": "success", "recovery": [{"tool": tool}]}
    return workflow({**nodes, "next": call(tool), "done": done}, f"{wiring} next done"), ready, cancelled


FAN = {**router("scripts/fan.py", targets=["deaf", *["polite"] * 20]), "sends": ["deaf", "polite"]}
POLITE_STREAM = busy("polite", streaming=True, inputs={"stream": ref("in.observation_stream")})
CASES = {
    "asleep": case({"stuck": busy("asleep")}, "START stuck"),
    "in C": case({"stuck": busy("in_c")}, "START stuck"),
    "swallowing": case({"stuck": busy("deaf")}, "START stuck"),
    "branches": case({"a": busy("polite"), "b": busy("in_c")}, "START a next; START b", 2, 1),
    "send": case({"fan": FAN, "deaf": busy("deaf"), "polite": busy("polite")}, "START fan", 8, 7),
    "streams": case(
        {
            "polite": POLITE_STREAM,
            "deaf": busy("deaf", streaming=True),
            "reader": busy("asleep"),
            "waiter": router("scripts/fan.py", targets=ref("deaf")) | {"sends": []},
        },
        "START polite; START deaf; START waiter next; START reader",
        3,
        1,
    ),
}
MOTION = case({"move": busy("moving")}, "START move", tool="robot.go_home")


def interrupt(folder, graph, ready, number, connector=("--real", "rig"), grace_s=0.2):
    """Signal a run once `ready` nodes are busy. Returns its log, status, errors and the seconds it took to end."""
    folder = write(folder, graph, **SCRIPTS)
    (folder / "rig.py").write_text(RIG)
    (metadata := folder / "rig-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: rig\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[gap]\nrig = rig\n")
    with subprocess.Popen(
        ["gap", "run", folder, *connector, "--trace-dir", folder / "trace"],
        env={**os.environ, "PYTHONPATH": str(folder), "GAP_PARALLEL_CANCEL_GRACE_S": str(grace_s)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        # A background job ignores Ctrl-C, one under nohup SIGHUP, and this test may be inside either.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        try:
            log = b""
            while log.count(b"ready") < ready:
                line = process.stdout.readline()
                assert line, process.stderr.read().decode()
                log += line
            sent_at = time.monotonic()
            process.send_signal(number)
            rest, errors = process.communicate(timeout=WAIT_S)
        finally:
            process.kill()
    return (log + rest).decode().split(), process.returncode, errors.decode(), time.monotonic() - sent_at


def assert_interrupted_with_a_whole_trace(folder, log, status, errors):
    assert (status, "Traceback" in errors) == (130, False), errors
    assert log.count("Interrupted") == 1
    trace = json.loads(Path(folder, "trace", "dag_trace.json").read_text())
    statuses = {node["name"]: node["status"] for node in trace["nodes"]}
    assert "running" not in statuses.values()
    assert "error" in statuses.values()
    assert {statuses["next"], statuses["done"]} <= {"pending", "skipped"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
class TestASignal:
    @pytest.mark.parametrize("name", CASES)
    def test_stops_the_arm_once_and_no_call_starts_after_that(self, name, number, tmp_path):
        graph, ready, cancelled = CASES[name]
        log, status, errors, _ = interrupt(tmp_path, graph, ready, number)
        assert_interrupted_with_a_whole_trace(tmp_path, log, status, errors)
        assert (log.count("stop"), log.count("ready"), log.count("cancelled")) == (1, ready, cancelled)
        assert "call" not in log[log.index("stop") :]
        assert log.index("stop") < log.index("Interrupted")

    def test_ends_a_motion_of_the_simulated_arm_within_a_tick(self, number, tmp_path):
        log, status, errors, _ = interrupt(tmp_path, *MOTION[:2], number, ("--sim", "tabletop"), grace_s=2)
        assert_interrupted_with_a_whole_trace(tmp_path, log, status, errors)
        assert log[:12] == [*["tick"] * 10, "ready", "stop"]
        assert {"tick", "arrived"}.isdisjoint(log[12:])


def test_a_dropped_connection_stops_the_arm_as_sigterm_does(tmp_path):
    log, status, errors, _ = interrupt(tmp_path, *MOTION[:2], signal.SIGHUP, ("--sim", "tabletop"), grace_s=2)
    assert_interrupted_with_a_whole_trace(tmp_path, log, status, errors)
    assert log[:12] == [*["tick"] * 10, "ready", "stop"]
