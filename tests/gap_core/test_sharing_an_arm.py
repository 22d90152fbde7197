"""Runs that follow one another, run side by side, or lie inside one another."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import gap
from gap.errors import BadInput, GuardLimitExceeded, TaskCancelled
from gap_core.events import Note
from gap_core.tools import tool
from tests.arms import LoggingArm
from tests.graphs import WAIT_S, call, run, tools_of, workflow
from tests.listener import Listener

NUDGE = workflow({"nudge": call("robot.nudge")})
CALLER = workflow({"outer": call("t.outer")})


def executor_of(graph, arm=None, **functions):
    return gap.WorkflowExecutor(graph, arm, tools=tools_of(**functions), trace=False)


def fail():
    raise OSError("No camera.")


def test_a_run_that_fails_or_is_cancelled_never_stops_the_arm_of_another():
    arm, holding, may_go_on = LoggingArm(), threading.Event(), threading.Event()

    def hold():
        holding.set()
        assert may_go_on.wait(WAIT_S)

    first = workflow({"a": call("robot.nudge"), "hold": call("t.hold"), "b": call("robot.nudge")})
    with ThreadPoolExecutor() as pool, executor_of(NUDGE, arm) as waiter:
        held = pool.submit(run, first, arm, hold=hold)
        assert holding.wait(WAIT_S)
        assert not run(workflow({"a": call("t.fail")}), arm, fail=fail).success
        cancelled = waiter.attempt(on_start=lambda run: pool.submit(waiter.cancel))
        may_go_on.set()
    assert isinstance(cancelled.error, TaskCancelled) and held.result().success
    assert arm.log == ["nudge", "nudge"]


def test_the_arm_works_again_between_runs_whatever_ended_the_last():
    arm = LoggingArm()
    assert not run(workflow({"a": call("robot.nudge"), "b": call("t.fail")}), arm, fail=fail).success
    arm.nudge("by hand")
    assert run(NUDGE, arm).success and arm.log == ["nudge", "stop", "by hand", "nudge"]


@pytest.mark.parametrize("passes_the_arm", [False, True])
def test_a_child_run_uses_the_arm_that_its_parent_holds_and_counts_for_its_guards(passes_the_arm):
    arm = LoggingArm()

    def outer(ctx):
        ctx.tool("robot.nudge", by="parent")
        for _ in range(3):
            run(NUDGE, arm if passes_the_arm else None)

    result = run(CALLER, arm, {"max_calls": {"sim_step": 3}}, outer=outer)
    assert isinstance(result.error, GuardLimitExceeded)
    assert arm.log == ["parent", "nudge", "nudge", "stop"]


def test_a_child_that_starts_after_a_stop_moves_nothing_and_does_not_lift_the_stop():
    arm, children = LoggingArm(), []

    def outer():
        executor.cancel()
        children.append((run(NUDGE, arm).error, arm.is_stopped))

    with executor_of(CALLER, arm, outer=outer) as executor:
        assert isinstance(executor.attempt().error, TaskCancelled)
    [(error, still_stopped)] = children
    assert isinstance(error, TaskCancelled) and still_stopped and arm.log == ["stop"]


def test_a_childs_failure_is_only_a_result_and_its_trace_is_linked():
    arm, listener = LoggingArm(), Listener()

    def outer(ctx):
        child = run(workflow({"a": call("t.fail")}), None, {"trace": True}, fail=fail)
        return {**ctx.tool("robot.nudge"), "child": child}

    result = run(CALLER, arm, {"plugins": [listener]}, outer=outer)
    child = result.outputs["outer"]["child"]
    assert result.success and not child.success and arm.log == ["nudge"]
    assert [(note.kind, note.data["trace"]) for note in listener.of(Note)] == [
        ("child_run", child.trace_path)
    ]


def in_a_fork(job):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=lambda: theirs.send(job()))
    process.start()
    assert ours.poll(WAIT_S)
    process.join()
    return ours.recv()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_in_a_fork_an_executor_refuses_at_once_and_a_new_one_works():
    both = workflow({"a": call("t.idle"), "b": call("t.idle")}, "START a done; START b done")

    def try_both():
        error = executor.attempt().error
        return type(error) is BadInput, str(error), run(both, idle=lambda: None).success

    with executor_of(both, idle=lambda: None) as executor:
        executor.execute()
        refused, said, new_one_works = in_a_fork(try_both)
        assert refused and "forked" in said and new_one_works and executor.execute().success


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_that_a_node_forks_cannot_use_the_parents_connections():
    @tool(name="t.outer")
    def outer(ctx):
        def try_to_move():
            with pytest.raises(Exception) as caught:
                ctx.tool("robot.nudge")
            return str(caught.value)

        return {"said": in_a_fork(try_to_move)}

    result = gap.execute(CALLER, LoggingArm(), tools=[outer], trace=False)
    assert "forked process" in result.outputs["outer"]["said"]
