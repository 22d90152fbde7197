"""What a failure halts, and that it is never taken for a success."""

import bdb
import queue
import threading
from pathlib import Path

import pytest

import gap
from gap.errors import (
    GraspFailed,
    PerceptionFailed,
    PlanningFailed,
    TaskCancelled,
    ToolError,
    ValidationFailed,
)
from gap_core.tools import tool
from tests.arms import LoggingArm
from tests.graphs import (
    ABORT,
    DONE,
    WAIT_S,
    Bench,
    by,
    call,
    router,
    run,
    steps,
    subgraph,
    tools_of,
    use,
    workflow,
)

RETREAT = {**ABORT, "recovery": [{"tool": "robot.nudge", "inputs": {"by": "recovery"}}]}


def calling(inner, failed="abort", **nodes):
    routes = {"task": by("exit", ok="done", failed=failed)}
    nodes = {"task": use("task"), "abort": RETREAT, **nodes}
    return workflow(nodes, "START task", routes, subgraphs={"task": inner})


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    "graph",
    [
        calling(subgraph({"go": call("robot.set_off"), "fail": call("t.fail")}, on_error="failed")),
        calling(subgraph({"both": call("t.go_and_fail")}, on_error="failed")),
        workflow(
            {"go": call("robot.set_off"), "check": call("t.check"), "abort": RETREAT},
            "START go check",
            {"check": by("go", good="done", bad="abort")},
        ),
    ],
    ids=["a later node fails", "its own node fails", "a route to failure"],
)
def test_a_motion_that_was_left_going_halts_before_the_recovery(graph):
    def go_and_fail(ctx):
        ctx.tool("robot.set_off")
        raise GraspFailed

    arm = LoggingArm()
    result = run(
        graph, arm, fail=raising(GraspFailed()), go_and_fail=go_and_fail, check=lambda: {"go": "bad"}
    )
    assert result.exit_status == "failure" and arm.log == ["halted", "recovery"]


def test_a_failure_leaves_a_motion_from_outside_its_subgraph_going():
    graph = calling(subgraph({"fail": call("t.fail")}, on_error="failed"), "done", go=call("robot.set_off"))
    graph["edges"] = [["START", "go"], ["go", "task"]]
    arm = LoggingArm()
    assert run(graph, arm, fail=raising(GraspFailed())).success and arm.log == []


MOVE_AND_CHECK = {"move": call("robot.travel"), "check": call("t.check")}


@pytest.mark.parametrize(
    "graph",
    [
        workflow(
            {**MOVE_AND_CHECK, "log": call("t.idle"), "abort": RETREAT},
            "START move done; START check; log abort",
            {"check": by("go", good="done", bad="log")},
        ),
        calling(
            subgraph(
                MOVE_AND_CHECK,
                "START move ok; START check",
                {"check": by("go", good="ok", bad="failed")},
                exits=("ok", "failed"),
            )
        ),
    ],
    ids=["at the top level", "by a subgraph's exit"],
)
def test_choosing_a_route_to_failure_cancels_the_motion_beside_it_before_the_recovery(graph):
    arm = LoggingArm()
    result = run(graph, arm, check=lambda: {"go": arm.moving.wait(WAIT_S) and "bad"}, idle=lambda: None)
    assert result.exit_status == "failure" and arm.log == ["halted", "recovery"]


def test_a_deadline_halts_the_motion_of_its_branch_and_the_run_goes_on():
    def limited(ctx):
        branch = ctx.branch(catches=True)

        def go(branch):
            branch.ctx.tool("robot.set_off")
            branch.expire()
            branch.ctx.tool("robot.nudge", by="too late")

        with pytest.raises(TimeoutError):
            branch.gather([go], timeout_s=WAIT_S)
        return ctx.tool("robot.nudge", by="after")

    arm = LoggingArm()
    assert run(workflow({"a": call("t.limited")}), arm, limited=limited).success
    assert arm.log == ["halted", "after"]


@pytest.mark.parametrize(("verdict", "status"), [("good", "success"), ("bad", "failure")])
def test_a_success_end_waits_for_a_longer_branch_that_may_still_fail(verdict, status):
    nodes = {**steps("work a b check"), "abort": ABORT, "fine": DONE}
    graph = workflow(nodes, "START work done; START a b check", {"check": by("go", good="fine", bad="abort")})
    assert Bench(check=[verdict]).run(graph).exit_status == status


@pytest.mark.parametrize("error", [PerceptionFailed, PlanningFailed, GraspFailed, ValidationFailed])
def test_a_declared_failure_may_go_straight_to_success(error):
    graph = calling(subgraph({"fail": call("t.fail")}, on_error="failed"), failed="done")
    result = run(graph, LoggingArm(), fail=raising(error("Nothing is left.")))
    assert result.success and [type(each.cause) for each in result.caught_errors] == [error]


@pytest.mark.parametrize("error", [KeyError("box"), ToolError("vision.detect", "No model."), SystemExit(0)])
def test_a_crash_may_not(error):
    graph = calling(subgraph({"fail": call("t.fail")}, on_error="failed"), failed="done")
    result = run(graph, LoggingArm(), fail=raising(error))
    assert not result.success and result.error.cause is error


def test_a_recovery_call_that_fails_is_among_the_caught_errors():
    end = {**DONE, "recovery": [{"tool": "t.fail"}, {"tool": "robot.nudge"}]}
    arm, error = LoggingArm(), OSError("The gripper is off.")
    result = run(workflow({"done": end}), arm, fail=raising(error))
    assert [(each.node_id, each.cause) for each in result.caught_errors] == [("done", error)]
    assert arm.log == ["nudge"]


def test_a_node_that_cancels_itself_is_not_just_skipped():
    nodes = {"a": call("t.give_up"), "check": call("t.check"), "abort": ABORT}
    graph = workflow(nodes, "START a done; START check", {"check": by("go", good="done", bad="abort")})
    result = run(graph, give_up=lambda ctx: ctx.cancel_token.cancel(), check=lambda: {"go": "good"})
    assert isinstance(result.error, TaskCancelled)


def test_quitting_a_debugger_is_a_stop_that_no_route_handles():
    arm, graph = LoggingArm(), calling(subgraph({"fail": call("t.fail")}, on_error="failed"))
    result = run(graph, arm, fail=raising(bdb.BdbQuit()))
    assert isinstance(result.error, TaskCancelled) and arm.log == ["stop"]


def test_a_subgraph_that_can_only_fail_halts_the_motion_outside_it_before_it_goes_on():
    nodes = {"check": call("t.check"), "retreat": call("robot.nudge", by="retreat")}
    routes = {"check": by("go", good="ok", bad="retreat")}
    graph = calling(subgraph(nodes, "START check; retreat failed", routes, exits=("ok", "failed")))
    graph["nodes"]["move"] = call("robot.travel")
    graph["edges"] += [["START", "move"], ["move", "done"]]
    arm = LoggingArm()
    result = run(graph, arm, check=lambda: {"go": arm.moving.wait(WAIT_S) and "bad"})
    assert result.exit_status == "failure" and arm.log == ["halted", "retreat", "recovery"]


def test_on_error_cannot_lead_a_subgraph_that_has_chosen_failure_back_to_success():
    nodes = {"check": call("t.check"), "fail": call("t.fail")}
    routes = {"check": by("go", good="ok", bad="fail")}
    inner = subgraph(nodes, "START check; fail failed", routes, exits=("ok", "failed"), on_error="slipped")
    graph = calling(inner)
    graph["conditional_edges"]["task"]["mapping"]["slipped"] = "done"
    result = run(graph, LoggingArm(), check=lambda: {"go": "bad"}, fail=raising(GraspFailed()))
    assert not result.success and isinstance(result.error.cause, GraspFailed)


def test_a_copy_that_chooses_failure_halts_the_other_copies_and_the_nodes_beside_its_router():
    Path("fan.py").write_text("def run(ctx):\n    return {'route': [{'to': 'work'}] * 2}\n")
    arm, all_began = LoggingArm(), threading.Barrier(3)

    @tool(name="t.work", tags=("sim_step",))
    def work(ctx):
        all_began.wait(WAIT_S)
        if ctx.copy != 1:
            arm.travel(ctx)
        return {"go": "bad"}

    nodes = {"fan": {**router("fan.py"), "sends": ["work"]}, "work": call("t.work"), "beside": call("t.work")}
    routes = {"work": by("go", good="done", bad="abort")}
    graph = workflow({**nodes, "abort": RETREAT}, "START fan; START beside done", routes)
    result = gap.execute(graph, arm, tools=[work], trace=False)
    assert result.outputs == {"fan": [{"go": "bad"}], "work": [{"go": "bad"}]}
    assert arm.log == ["halted", "halted", "recovery"]


def test_on_a_route_to_failure_a_stream_that_moves_ends_and_one_that_watches_goes_on():
    arm, tokens = LoggingArm(), queue.SimpleQueue()

    @tool(name="t.servo", streaming=True)
    def servo(ctx):
        while True:
            ctx.tool("robot.travel")

    @tool(name="t.watch", streaming=True)
    def watch(ctx):
        tokens.put(ctx.cancel_token)
        ctx.cancel_token.wait(WAIT_S)

    nodes = {name: {**call(f"t.{name}"), "streaming": True} for name in ("servo", "watch")}
    nodes |= {"check": call("t.check"), "log": call("t.log"), "abort": RETREAT}
    routes = {"check": by("go", good="done", bad="log")}
    others = tools_of(
        check=lambda: {"go": arm.moving.wait(WAIT_S) and "bad"},
        log=lambda: {"arm": arm.log.copy(), "watching": not tokens.get(timeout=WAIT_S).is_set()},
    )
    graph = workflow(nodes, "START servo; START watch; START check; log abort", routes)
    result = gap.execute(graph, arm, tools=[servo, watch, *others], trace=False)
    assert result.outputs["log"] == {"arm": ["halted"], "watching": True}


def test_a_crash_whose_exit_leads_nowhere_is_not_hidden_by_another_branchs_success():
    inner = subgraph({"fail": call("t.fail")}, on_error="failed")
    graph = workflow({"task": use("task")}, "START task END; START done", subgraphs={"task": inner})
    assert isinstance(run(graph, fail=raising(KeyError("box"))).error.cause, KeyError)
