import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import gap
from gap.errors import BadInput, TaskCancelled
from gap.jobs import ContextBinding, Graph, JobFactory, JobManager, JobResult, JobSpec, Message
from gap_context_gate.graph import traces
from gap_core.connector import Connector
from gap_core.tools import tool
from tests.gap_context_gate.helpers import JOB, POSE, Probe
from tests.graphs import WAIT_S, call, ref, tools_of, workflow


def graph_of(function, **options):
    step = call("t.step", frame=ref("in.frame"), pose=ref("in.pose"))
    return Graph(workflow({"step": step}), tools=tools_of(step=function), **options)


def outputs(graph, frames, pose=1):
    events = []
    with (
        graph,
        JobManager(JobFactory([JobSpec("s", graph, "frame", [POSE])]), on_event=events.append) as manager,
    ):
        manager.schedule("s", "/cam")
        manager.process([Message("/pose", 0, pose), *(Message("/cam", 1, frame) for frame in frames)])
    return [each.outputs.get("step") for each in events if isinstance(each, JobResult)]


def test_a_graph_runs_for_each_frame_and_outlives_a_failure():
    assert outputs(graph_of(lambda frame, pose: {"q": pose / frame}), [1, 0, 2]) == [
        {"q": 1},
        None,
        {"q": 0.5},
    ]
    assert list(Path().iterdir()) == []


def test_a_node_that_changes_its_inputs_changes_nothing_for_later_frames():
    def change(frame, pose):
        pose["xs"][0]["x"] += 1
        frame += 1
        return {"sum": pose["xs"][0]["x"] + int(frame[0])}

    assert outputs(graph_of(change), [np.zeros(1)] * 2, {"xs": [{"x": 0}]}) == [{"sum": 2}] * 2


def test_plain_outputs_hold_no_secret_from_the_context():
    graph = graph_of(lambda frame, pose: {"said": pose["api_key"]}, plain=True)
    assert outputs(graph, [0], {"api_key": "hunter22"}) == [{"said": "<redacted>"}]


def test_stopping_a_live_job_cancels_its_run():
    entered, cancelled = threading.Event(), threading.Event()

    def wait(ctx, frame, pose):
        with ctx.cancel_token.on_cancel(cancelled.set):
            entered.set()
            cancelled.wait(WAIT_S)

    with JobManager(JobFactory([JobSpec("s", graph_of(wait), "frame", [POSE])]), live=True) as manager:
        manager.schedule("s", "/cam")
        manager.process([Message("/pose", 0, 1), Message("/cam", 0, 1)])
        assert entered.wait(WAIT_S)
        manager.stop(JOB)
        assert cancelled.wait(WAIT_S)


class Arm(Connector):
    """It logs what it is told. A move to "far" lasts until the arm is stopped or `arrived` is set."""

    def __init__(self):
        self.log, self.moving, self.arrived = [], threading.Event(), threading.Event()

    @tool(name="robot.move")
    def move(self, to):
        self.log.append(to)
        if to == "far":
            self.moving.set()
            assert self.arrived.wait(WAIT_S)

    def begin_run(self):
        self.log.append("begin")

    def stop(self):
        self.log.append("stop")
        self.arrived.set()


@contextmanager
def jobs_on(arm, max_wait_s=None, **steps):
    """A live job for each function, on a stream of its name. The first is on its way to "far"."""
    graph = workflow({"step": call("t.step", frame=ref("in.frame"))})
    specs = [
        JobSpec(name, Graph(graph, arm, tools=tools_of(step=f)), "frame", max_wait_s=max_wait_s)
        for name, f in steps.items()
    ]
    with JobManager(JobFactory(specs), live=True) as manager:
        for name in steps:
            manager.schedule(name, name)
        manager.process([Message(specs[0].name, 0, "far")])
        assert arm.moving.wait(WAIT_S)
        yield manager


def go_and_return(ctx, frame):
    ctx.tool("robot.move", to=frame)
    ctx.tool("robot.move", to=f"back from {frame}")


def test_a_job_that_does_not_use_the_arm_neither_stops_it_nor_lifts_a_stop():
    arm, results = Arm(), queue.SimpleQueue()
    with jobs_on(arm, move=go_and_return, look=lambda frame: {"q": 1 / frame}) as manager:
        manager.on_event = lambda event: isinstance(event, JobResult) and results.put(event.success)
        for frame in 0, 1:
            manager.process([Message("look", 1, frame)])
            assert results.get(timeout=WAIT_S) is bool(frame)
        assert arm.log == ["begin", "far"]
        manager.stop("move:move")
        manager.process([Message("look", 2, 1)])
        manager.drain()
    assert arm.log == ["begin", "far", "stop", "begin"]  # The stop is lifted as its own run ends.


@pytest.mark.parametrize("second_is_stopped", [False, True])
def test_jobs_take_turns_with_the_arm_a_whole_run_at_a_time(second_is_stopped):
    arm, asking = Arm(), threading.Event()

    def second(ctx, frame):
        asking.set()
        go_and_return(ctx, frame)

    with jobs_on(arm, first=go_and_return, second=second) as manager:
        manager.process([Message("second", 1, "near")])
        assert asking.wait(WAIT_S)
        if second_is_stopped:
            manager.stop("second:second")
        arm.arrived.set()
        manager.drain()
    later = [] if second_is_stopped else ["begin", "near", "back from near"]
    assert arm.log == ["begin", "far", "back from far", *later]


@pytest.mark.parametrize("nested", [False, True])
def test_a_frame_that_grows_old_while_it_waits_for_the_arm_never_moves_it(clock, nested):
    arm, may_ask, started = Arm(), threading.Event(), queue.SimpleQueue()

    def second(ctx, frame):
        started.put(frame)
        assert may_ask.wait(WAIT_S)
        if nested:
            gap.execute(workflow({"move": call("robot.move", to=frame)}), arm, trace=False)
        else:
            ctx.tool("robot.move", to=frame)

    with jobs_on(arm, max_wait_s=100, first=go_and_return, second=second) as manager:
        nearly_too_old = clock.now - 99.99
        manager.process([Message("second", 1, "old", received=nearly_too_old)])
        assert started.get(timeout=WAIT_S) == "old"
        manager.process([Message("second", 2, "skipped"), Message("second", 3, "newest")])
        may_ask.set()
        assert started.get(timeout=WAIT_S) == "newest"
        arm.arrived.set()
        manager.drain()
        status = manager.status("second:second")
    assert arm.log == ["begin", "far", "back from far", "begin", "newest"]
    assert (status.state, status.processed, status.failed, status.drops) == ("active", 1, 0, {"behind": 2})


def test_a_workflows_own_work_is_not_waiting(clock):
    arm = Arm()

    def slow(ctx, frame):
        clock.now += 1000
        ctx.tool("robot.move", to=frame)

    with jobs_on(arm, max_wait_s=100, slow=slow) as manager:
        arm.arrived.set()
        manager.drain()
        assert (manager.status("slow:slow").processed, arm.log) == (1, ["begin", "far"])


def test_a_job_that_waits_for_the_arm_does_not_get_it_from_one_that_is_aborted_first():
    arm, asking, over = Arm(), threading.Event(), threading.Event()

    class SlowToCancel(Probe):
        def cancel(self):
            assert over.wait(WAIT_S)

    def waiting(ctx, frame):
        asking.set()
        try:
            ctx.tool("robot.move", to=frame)
        finally:
            over.set()

    with jobs_on(arm, first=go_and_return, last=waiting) as manager:
        manager.factory.specs["between"] = JobSpec("between", SlowToCancel, "frame")
        manager.remove("last:last")
        manager.schedule("between", "between")
        manager.schedule("last", "last")
        manager.process([Message("last", 1, "near")])
        assert asking.wait(WAIT_S)
        manager.abort()
    assert over.is_set() and "near" not in arm.log


def test_a_node_may_call_the_arm_from_a_thread_of_its_own():
    arm = Arm()

    def step(ctx, frame, pose):
        with ThreadPoolExecutor() as threads:
            threads.submit(ctx.tool, "robot.move", to=frame).result()
        return {"moved": True}

    assert outputs(graph_of(step, connector=arm), ["near"]) == [{"moved": True}]
    assert arm.log == ["begin", "near"]


def test_a_node_that_is_cancelled_while_it_waits_for_the_arm_never_moves_it():
    arm, asking, gave_up = Arm(), queue.SimpleQueue(), threading.Event()

    def second(ctx, frame):
        branch = ctx.branch()
        asking.put(branch.cancel_token)
        with suppress(TaskCancelled):
            branch.ctx.tool("robot.move", to=frame)
        gave_up.set()

    with jobs_on(arm, first=go_and_return, second=second) as manager:
        manager.process([Message("second", 1, "near")])
        token = asking.get(timeout=WAIT_S)
        assert not gave_up.wait(0.05)
        token.cancel()
        assert gave_up.wait(WAIT_S)
        arm.arrived.set()
        manager.drain()
    assert arm.log == ["begin", "far", "back from far"]


def test_a_run_that_hangs_gives_up_the_arm_after_a_reset(monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0")
    arm, done = Arm(), threading.Event()

    def step(ctx, frame):
        ctx.tool("robot.move", to=frame)
        assert done.wait(WAIT_S) if frame == "far" else not done.set()

    with jobs_on(arm, move=step) as manager:
        manager.reset("move:move")
        manager.process([Message("move", 1, "near")])
        assert done.wait(WAIT_S)
        manager.drain()
    assert arm.log == ["begin", "far", "stop", "begin", "begin", "near"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({}, r"does not bind in\.pose"),
        ({"context": [ContextBinding("/pose", "posee")]}, "It binds 'posee': is that a misspelling"),
        ({"context": [ContextBinding("/pose", "pose", ["/camm"])]}, "only for the sources '/camm'"),
        ({"context": [POSE], "aux": {"roi": "/roi"}}, r"binds in\.roi, which its workflow never reads"),
        ({"context": [POSE], "dynamic_aux": {"m": "/m"}}, "cannot accumulate"),
    ],
)
def test_bindings_that_do_not_fit_the_graph_are_refused(more, message):
    factory = JobFactory([JobSpec("s", graph_of(lambda frame, pose: {}), "frame", **more)])
    with pytest.raises(BadInput, match=message):
        factory.create("s", "/cam")


def test_traces_stay_bounded_and_keep_the_failures(monkeypatch):
    for limit in ("LATEST_SUCCESSES", "FIRST_FAILURES", "LATEST_FAILURES"):
        monkeypatch.setattr(traces, limit, 2)

    def step(frame, pose):
        if frame % 2:
            raise KeyError if frame == 15 else ValueError

    outputs(graph_of(step, trace_dir="traces"), range(30))
    outputs(graph_of(step, trace_dir="traces"), range(6))
    first, second = sorted(Path("traces").iterdir())
    kept = [(path.name[:-9], int(path.name[-8:])) for path in sorted(first.iterdir())]
    assert kept == [*(("failed", n) for n in (1, 3, 15, 27, 29)), ("run", 26), ("run", 28)]
    assert (
        json.loads((first / "failed_00000015/node_data/step/resolved_inputs.json").read_text())["frame"] == 15
    )
    assert len(list(second.iterdir())) == 5
