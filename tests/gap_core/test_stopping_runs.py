import gc
import os
import signal
import sys
import threading
import weakref
from pathlib import Path

import pytest

import gap
from gap.errors import GraphValidationError, NodeExecutionError, TaskCancelled
from gap_core.connector import Connector
from gap_core.tools import tool
from tests.graphs import (
    ABORT,
    WAIT_S,
    Bench,
    call,
    ref,
    run,
    script,
    steps,
    subgraph,
    tools_of,
    use,
    workflow,
    write,
)


class Arm(Connector):
    """Moves until it is told to stop, and never looks at a cancel token."""

    def __init__(self):
        self.moving, self.stopped, self.stops, self.nudges = threading.Event(), threading.Event(), 0, 0

    @tool(name="robot.move")
    def move(self):
        self.moving.set()
        assert self.stopped.wait(WAIT_S)

    @tool(name="robot.nudge")
    def nudge(self):
        self.nudges += 1

    def stop(self):
        self.stops += 1
        self.stopped.set()


def test_cancel_stops_the_arm_once_and_refuses_later_calls_even_if_the_script_goes_on():
    arm = Arm()

    def stubborn(ctx):
        for name in ("robot.move", "robot.nudge", "robot.nudge"):
            try:
                ctx.tool(name)
            except BaseException:
                continue

    graph = workflow({"a": call("t.stubborn"), "done": {**ABORT, "recovery": [{"tool": "robot.nudge"}]}})
    executor = gap.WorkflowExecutor(graph, arm, tools=tools_of(stubborn=stubborn), trace=False)
    threading.Thread(
        target=lambda: arm.moving.wait(WAIT_S) and [executor.cancel(), executor.cancel()]
    ).start()
    with pytest.raises(TaskCancelled):
        executor.execute()
    assert (arm.stops, arm.nudges) == (1, 0)


def test_an_unhandled_error_stops_the_arm_while_its_sibling_is_still_moving(monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "600")
    arm = Arm()
    graph = workflow({"move": call("robot.move"), "fail": call("t.fail")}, "START move done; START fail done")
    result = run(graph, arm, fail=lambda: arm.moving.wait(WAIT_S) / 0)
    assert (result.error.node_id, arm.stops) == ("fail", 1)


def test_the_arm_is_not_stopped_by_an_end_node_a_handled_error_or_a_refusal():
    arm = Arm()
    caught = workflow({"s": use("s")}, subgraphs={"s": subgraph(steps("a"), on_error="failed")})
    assert Bench(a=[gap.errors.GraspFailed()]).run(caught, arm).success
    assert Bench().run(workflow({"done": ABORT}), arm).exit_status == "failure"
    refused = Bench().run(workflow({"a": call("robot.nudge"), "b": call("t.step", value=ref("in.x"))}), arm)
    assert isinstance(refused.error, GraphValidationError)
    assert (arm.stops, arm.nudges) == (0, 0)


def test_a_stuck_sibling_is_left_behind_after_the_grace_time_and_can_call_nothing(monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.01")
    arm, entered, release, refused = Arm(), threading.Event(), threading.Event(), threading.Event()

    def stuck(ctx):
        entered.set()
        release.wait(WAIT_S)
        with pytest.raises(TaskCancelled):
            ctx.tool("robot.nudge")
        refused.set()

    graph = workflow({"stuck": call("t.stuck"), "fail": call("t.fail")}, "START stuck done; START fail done")
    result = run(graph, arm, stuck=stuck, fail=lambda: entered.wait(WAIT_S) / 0)
    assert isinstance(result.error, NodeExecutionError) and not refused.is_set()
    release.set()
    assert refused.wait(WAIT_S) and arm.nudges == 0


def test_a_context_that_outlives_its_run_can_call_nothing():
    ctx = run(workflow({"a": call("t.leak")}), Arm(), leak=lambda ctx: ctx).outputs["a"]
    with pytest.raises(TaskCancelled):
        ctx.tool("robot.nudge")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_even_if_the_script_swallows_it(number):
    arm, before = Arm(), signal.getsignal(number)

    def swallow(ctx):
        try:
            os.kill(os.getpid(), number)
            threading.Event().wait(WAIT_S)
        except BaseException:
            arm.stopped.wait(WAIT_S)

    with pytest.raises(KeyboardInterrupt):
        run(workflow({"a": call("t.swallow"), "b": call("robot.nudge")}), arm, swallow=swallow)
    assert (arm.stops, arm.nudges) == (1, 0)
    assert signal.getsignal(number) is before


def test_a_thousand_runs_leave_no_thread_file_or_memory_behind():
    nodes = {"a": script("scripts/a.py"), "b": script("scripts/a.py"), "s": use("s")}
    graph = workflow(
        nodes, "START a s done; START b s", subgraphs={"s": subgraph({"c": script("scripts/a.py")})}
    )
    folder = write("w", graph, a="def run(ctx): return {'blob': bytes(10_000)}")

    def held_after(count):
        for index in range(count):
            assert gap.execute(folder, trace=index % 50 == 0, trace_dir="trace").success
        gc.collect()
        return (
            set(threading.enumerate()),
            len(list(Path("/dev/fd").iterdir())),
            sys.getallocatedblocks(),
        )

    threads, files, blocks = held_after(100)
    threads_after, files_after, blocks_after = held_after(900)
    assert threads_after <= threads and files_after <= files
    assert blocks_after - blocks < 900  # Less than one object for each run.


def test_a_finished_runs_values_are_freed_at_once_without_the_collector():
    class Frame:
        pass

    inner = subgraph({"a": call("t.see")}, outputs={"frame": ref("a")})
    graph = workflow({"a": call("t.see"), "s": use("s")}, subgraphs={"s": inner})
    executor = gap.WorkflowExecutor(graph, tools=tools_of(see=lambda: Frame()), trace=False)
    gc.disable()
    try:
        outputs = executor.execute().outputs
        held = [weakref.ref(outputs["a"]), weakref.ref(outputs["s"]["frame"])]
        del outputs
        assert [each() for each in held] == [None, None]
    finally:
        gc.enable()
