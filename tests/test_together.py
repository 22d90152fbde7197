"""Monitors, retries, nested workflows, planning, recording and resuming, all in one run."""

import os
import shutil
from pathlib import Path

import gap
import gap_codec as codec
import gap_manipulation
from tests.graphs import cli, ref, script, workflow, write

# It fails the first attempt while the arm carries the cube, and kills the process in the second.
MONITOR = """
import os, signal
from gap.errors import ValidationFailed

attempt = 0


def run(ctx):
    global attempt
    attempt += ctx.copy is None
    if ctx.copy == 20 and attempt == 1:
        raise ValidationFailed("Someone came near.")
    if ctx.copy == 20 and os.environ.get("KILL"):
        os.kill(os.getpid(), signal.SIGKILL)
"""


def task():
    pick = {"type": "workflow", "use": "manipulation/pick", "inputs": {"item": "green cube"}}
    place = {
        "type": "workflow",
        "use": "manipulation/place",
        "inputs": {"held": ref("pick.held"), "target": "blue cube"},
        "timeout_s": 120,
        "retry": {"attempts": 2, "on": ["ValidationFailed"]},
        "monitors": [script("scripts/watch.py")],
    }
    folder = write("task", workflow({"pick": pick, "place": place}), watch=MONITOR)
    shutil.copytree(
        Path(gap_manipulation.__file__).with_name("examples") / "stack/catalogue", folder / "catalogue"
    )
    return folder


def test_a_monitored_retried_nested_task_is_recorded_killed_resumed_and_replayed():
    folder, cassette = task(), "whole.mcap"
    with gap.connector.sim("stack") as sim:
        whole = gap.execute(folder, sim, record=cassette, trace=False)
        world = codec.pack(sim.world().to_data())
        assert whole.success and "Someone came near" in str(*whole.caught_errors)
        assert sim.world().body("green_cube").is_on("blue_cube")
    recorded = Path(cassette).read_bytes()

    flags = ["--sim", "stack", "--trace-dir", "killed", "--record", cassette]
    assert cli("run", folder, *flags, env=os.environ | {"KILL": "1"}).returncode == -9
    assert Path(cassette).read_bytes() == recorded

    with gap.connector.sim("stack") as sim:
        resumed = gap.execute(folder, sim, resume="killed", trace_dir="resumed")
        assert resumed.success and codec.pack(sim.world().to_data()) == world
    for recording in (cassette, "resumed"):
        replayed = gap.execute(folder, replay=recording, trace=False)
        assert replayed.success and "Someone came near" in str(*replayed.caught_errors)
