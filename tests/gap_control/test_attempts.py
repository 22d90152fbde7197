"""timeout_s and retry."""

import threading

import pytest

import gap
from gap.errors import GraspFailed, NodeTimeout, PlanningFailed, TaskCancelled
from gap_trace.reader import open_trace
from tests.gap_control.rig import Rig, run_and_replay
from tests.graphs import (
    ABORT,
    WAIT_S,
    Bench,
    by,
    call,
    codes,
    findings,
    ref,
    run,
    script,
    subgraph,
    use,
    workflow,
    write,
)

workers = pytest.mark.parametrize("workers", [1, 8])


@workers
def test_a_call_that_is_stuck_for_good_times_out_is_retried_and_replays(workers):
    node = call("robot.sticky") | {"timeout_s": 0.5, "retry": {"attempts": 2, "on": ["NodeTimeout"]}}
    result = run_and_replay(workflow({"read": node}), Rig(), workers)
    assert result.outputs == {"read": {"call": 2}}
    assert [type(each.cause) for each in result.caught_errors] == [NodeTimeout]


def test_a_stuck_call_that_returns_at_last_is_not_replayed_as_a_later_attempts():
    folder = write(
        "w",
        workflow({"read": script("scripts/read.py") | {"timeout_s": 0.5, "retry": {"attempts": 2}}}),
        read="""
        def run(ctx):
            return {"calls": [ctx.tool("robot.sticky")["call"], ctx.tool("robot.nudge")["count"]]}
        """,
    )

    class Freed(Rig):
        def count(self, name):
            if (number := super().count(name)) == 1:
                self.first = threading.current_thread()
            else:
                self.unstick.set()
                self.first.join(WAIT_S)
            return number

    rig = Freed()
    assert run_and_replay(folder, rig).outputs == {"read": {"calls": [2, 1]}}
    assert rig.log == ["nudge"]


def test_a_node_that_timed_out_can_call_no_more_tools():
    go_on, done, refused = threading.Event(), threading.Event(), []

    def dawdle(ctx):
        go_on.wait(WAIT_S)
        try:
            ctx.tool("robot.nudge")
        except TaskCancelled as fault:
            refused.append(fault)
        done.set()

    def release():
        go_on.set()
        assert done.wait(WAIT_S)

    slow = subgraph({"dawdle": call("t.dawdle") | {"timeout_s": 0.2}}, on_error="late")
    graph = workflow({"slow": use("slow"), "after": call("t.release")}, subgraphs={"slow": slow})
    rig = Rig()
    assert run(graph, rig, dawdle=dawdle, release=release).success
    assert refused and rig.log == []


@workers
def test_a_motion_that_times_out_halts_before_the_next_route(workers):
    reach = subgraph({"go": call("robot.travel") | {"timeout_s": 0.3}}, on_error="late")
    graph = workflow(
        {"reach": use("reach"), "back": call("robot.nudge", by="back")}, subgraphs={"reach": reach}
    )
    result = run_and_replay(graph, rig := Rig(), workers)
    assert rig.log == ["halted", "back"]
    assert (
        str(result.caught_errors[0])
        == "Node 'reach.go' failed: NodeTimeout: It took more than its timeout_s of 0.3 s."
    )


def test_a_subgraph_that_times_out_fails_as_a_node():
    slow = subgraph({"first": call("robot.nudge"), "go": call("robot.travel")})
    result = run_and_replay(
        workflow({"all": use("slow") | {"timeout_s": 0.3}}, subgraphs={"slow": slow}), Rig()
    )
    assert (result.error.node_id, type(result.error.cause)) == ("all", NodeTimeout)


def test_a_nodes_own_timeout_error_is_not_its_time_limit():
    def connect():
        raise TimeoutError("The socket timed out.")

    result = run(workflow({"a": call("t.connect") | {"timeout_s": WAIT_S}}), connect=connect)
    assert type(result.error.cause) is TimeoutError


def test_the_last_attempts_error_fails_the_node_and_each_attempt_is_in_the_trace():
    graph = workflow({"plan": call("robot.flaky", times=5) | {"retry": {"attempts": 3}}})
    result = gap.execute(graph, Rig(), trace_dir="trace")
    assert str(result.error.cause) == "No path on call 3."
    (visit,) = [each for each in open_trace(result.trace_path).visits if each.node == "plan"]
    assert [(note.data["attempt"], note.data["error"]) for note in visit.notes] == [
        (number, f"PlanningFailed: No path on call {number}.") for number in (1, 2, 3)
    ]


@pytest.mark.parametrize(("on", "calls"), [(["PipelineError"], 2), (["GraspFailed", "MyOwnError"], 1)])
def test_only_the_named_errors_and_their_subclasses_are_retried(on, calls):
    graph = workflow({"plan": call("robot.flaky") | {"retry": {"attempts": 3, "on": on}}})
    result = run(graph, rig := Rig())
    assert (rig.calls["flaky"], result.success) == (calls, calls == 2)


def test_each_attempt_gets_the_inputs_afresh_and_the_last_ones_motion_has_halted():
    def take(ctx, items):
        ctx.tool("robot.nudge", by=items.pop())
        ctx.tool("robot.set_off")
        raise PlanningFailed

    graph = workflow({"take": call("t.take", items=["a", "b"]) | {"retry": {"attempts": 2}}})
    run(graph, rig := Rig(), take=take)
    assert rig.log[:4] == ["b", "halted", "b", "halted"]


@workers
def test_a_retried_subgraph_starts_again_at_new_addresses_and_replays(workers):
    steps = subgraph(
        {"look": call("robot.nudge"), "plan": call("robot.flaky")}, outputs={"n": ref("look.count")}
    )
    graph = workflow({"all": use("steps") | {"retry": {"attempts": 2}}}, subgraphs={"steps": steps})
    result = run_and_replay(graph, Rig(), workers, trace=True)
    assert result.outputs == {"steps": {"n": 2}}
    addresses = [visit.address for visit in open_trace(result.trace_path).visits]
    assert [each for each in addresses if "look" in each] == ["all@0/look@0", "all@0/look@1"]


def test_a_stop_and_a_guard_are_never_retried():
    def twice(ctx):
        for _ in range(2):
            ctx.tool("robot.nudge")

    graph = workflow({"a": call("t.twice") | {"retry": {"attempts": 5}}})
    result = run(graph, rig := Rig(), options={"max_calls": {"sim_step": 1}}, twice=twice)
    assert isinstance(result.error, gap.errors.GuardLimitExceeded)
    assert (rig.log.count("nudge"), result.caught_errors) == (1, [])


def test_a_retry_does_not_cancel_the_nodes_beside_it():
    bench = Bench(plan=[PlanningFailed(), None])
    graph = workflow(
        {"all": use("steps") | {"retry": {"attempts": 2}}, "other": call("t.step"), "abort": ABORT},
        "START all; START other done",
        {"all": by("exit", ok="done")},
        subgraphs={"steps": subgraph({"plan": call("t.step")})},
    )
    assert bench.run(graph).success
    assert sorted(bench.ran) == ["other", "steps.plan", "steps.plan"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"timeout_s": 0}, "timeout_s: This is not a time limit."),
        ({"timeout_s": "5"}, "timeout_s: "),
        ({"timeout": 5}, "Did you mean 'timeout_s'?"),
        ({"retry": 3}, "retry: "),
        ({"retry": {"attempts": 0}}, "The first attempt counts."),
        ({"retry": {"attempts": 2, "wait_s": -1}}, "This is not a time to wait."),
        ({"retry": {"attempts": 2, "on": ["PlaningFailed"]}}, "Did you mean 'PlanningFailed'?"),
        ({"retry": {"attempts": 2, "on": ["TaskCancelled"]}}, "is never caught"),
        ({"retry": {"attempts": 2, "on": ["gap.errors.ToolError"]}}, "Write it with no module."),
    ],
)
def test_a_mistake_in_a_key_is_one_finding(keys, message):
    (finding,) = findings(workflow({"a": call("t.step") | keys}))
    assert message in str(finding)


@pytest.mark.parametrize(
    ("keys", "visits"),
    [({}, 3), ({"timeout_s": WAIT_S}, 3), ({"retry": {"attempts": 3, "on": ["PlanningFailed"]}}, 1)],
)
def test_a_subgraph_takes_its_exit_on_an_error_after_its_last_attempt(keys, visits):
    graph = workflow(
        {"a": use("s") | {"retry": {"attempts": 3}} | keys},
        subgraphs={"s": subgraph({"b": script("scripts/slip.py")}, on_error="bad")},
    )
    slip = """
    from gap.errors import GraspFailed

    def run(ctx):
        ctx.tool("robot.nudge")
        raise GraspFailed("slipped")
    """
    rig = Rig()
    result = run_and_replay(write("w", graph, slip=slip), rig)
    assert rig.log == ["nudge"] * visits == ["nudge"] * len(result.caught_errors)


def test_a_reference_to_a_node_with_a_time_limit_is_still_checked():
    graph = workflow(
        {"a": call("robot.get_gripper") | {"timeout_s": 1}, "b": call("t.step", value=ref("a.positon"))}
    )
    assert codes(graph) == ["unknown-field"]


@pytest.mark.parametrize(
    ("error", "taken"), [(GraspFailed(), "slipped"), (PlanningFailed(), "other"), (KeyError(), "failed")]
)
def test_catch_chooses_the_exit_by_the_nearest_class_of_the_error(error, taken):
    carry = subgraph({"go": call("t.step")}, on_error="failed")
    carry["catch"] = {"PipelineError": "other", "GraspFailed": "slipped"}
    graph = workflow({"s": use("s"), "then": call("t.step", value=ref("s._exit"))}, subgraphs={"s": carry})
    assert Bench(go=[error]).run(graph).outputs["then"]["value"] == taken
    carry["catch"] = {"GraspFaild": "slipped", "OSError": "other"}
    assert [each.fix for each in findings(graph)] == ["Did you mean 'GraspFailed'?"]
