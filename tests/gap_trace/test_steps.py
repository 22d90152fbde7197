"""The control steps in a trace."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gap
from gap.errors import BadInput
from gap_trace.reader import open_trace
from gap_trace.steps import control_steps
from tests.gap_trace.helpers import SAMPLES, one_node, traced, wait_until
from tests.graphs import call, tools_of, workflow

ROOT = Path(__file__).parents[2]


def take_steps(ctx, numbers):
    joints = np.zeros(2)
    for number in numbers:
        joints[:] = number, -number
        ctx.stepped(0.02, lambda: {"joint_names": ["é", "b"], "joints": joints, "gripper": 0.5}, 0.0)


def kept(folder="trace"):
    blocks = control_steps(open_trace(folder))
    return [number for steps in blocks for number in steps.columns["joints"][:, 0].tolist()]


def test_every_step_is_kept_as_it_was_with_its_visit_and_time():
    graph = workflow({"a": call("t.a"), "control_steps": call("t.a")})
    assert traced(graph, a=lambda ctx: take_steps(ctx, range(3))).trace_error is None
    trace = open_trace("trace")
    [steps] = control_steps(trace)
    assert (steps.joint_names, steps.duration_s, steps.simulated) == (("é", "b"), 0.02, True)
    assert steps.columns["joints"].tolist() == [[0, 0], [1, -1], [2, -2]] * 2
    assert steps.columns["gripper"].tolist() == [[0.5]] * 6
    visits = [trace.visit(int(number)) for number in steps.visits]
    assert [visit.node for visit in visits] == ["a"] * 3 + ["control_steps"] * 3
    assert all(v.started_at <= at <= v.finished_at for v, at in zip(visits, steps.times, strict=True))


def test_a_reading_may_fail_or_change_its_keys_and_the_trace_goes_on():
    def a(ctx):
        take_steps(ctx, [1])
        ctx.stepped(0.02, lambda: 1 / 0)
        ctx.stepped(0.02, lambda: {"joints": [2], "wrench": np.ones(6), "mode": "idle", "torques": None})

    assert traced(one_node(), a=a).trace_error is None
    assert [list(steps.columns) for steps in control_steps(open_trace("trace"))] == [
        ["joints", "gripper"],
        ["joints", "wrench"],
    ]


def test_the_steps_of_a_killed_run_are_kept_though_its_last_row_is_cut_short():
    program = (
        "import time; from tests.gap_trace.test_steps import *;"
        "traced(one_node(), a=lambda ctx: (take_steps(ctx, range(100)), print(flush=True), time.sleep(600)))"
    )
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); {program}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            wait_until(lambda: len(kept()) == 100)
        finally:
            process.kill()
    with Path("trace/node_data/control_steps/000000.steps").open("ab") as file:
        file.write(b"half")
    assert (open_trace("trace").state, kept()) == ("killed", [*range(100)])


def test_past_a_tenth_of_the_budget_the_oldest_steps_go_also_from_child_runs():
    def a(ctx):
        gap.execute(one_node(), tools=tools_of(a=lambda ctx: take_steps(ctx, range(100))))
        take_steps(ctx, range(5000))

    assert traced(one_node(), options={"trace_budget_gb": 280e-6}, a=a).trace_error is None
    trace = open_trace("trace")
    [child] = trace.child_runs(trace.visit("a@0"))
    assert {len(steps) for steps in control_steps(open_trace(child.folder))} == {0}
    newest = kept()
    assert 850 < len(newest) <= 1000  # A row takes 28 bytes.
    assert newest == [*range(5000 - len(newest), 5000)]


def test_the_sample_of_version_1_opens_and_a_damaged_or_newer_file_is_named():
    traced(one_node(), a=lambda ctx: take_steps(ctx, [0]))
    file = Path("trace/node_data/control_steps/000000.steps")
    shutil.copy(SAMPLES / "version-1.steps", file)
    assert kept() == [0, 1, 2]
    for content, message in (b'{"version": 2}\n', "needs a newer"), (b"[]\n", r"000000\.steps is damaged"):
        file.write_bytes(content)
        with pytest.raises(BadInput, match=message):
            kept()
