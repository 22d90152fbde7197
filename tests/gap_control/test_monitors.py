import numba
import numpy as np
import pytest

import gap
from gap.errors import GraspFailed, NodeTimeout
from gap_core.tools import tool
from gap_trace.reader import open_trace
from tests.gap_control.rig import Rig, run_and_replay
from tests.graphs import (
    WAIT_S,
    call,
    codes,
    findings,
    ref,
    run,
    script,
    subgraph,
    tools_of,
    use,
    workflow,
    write,
)

FAR = {"position": {"x": 0.5, "y": 0.3, "z": 0.3}, "rotation": {"w": 0, "x": 1, "y": 0, "z": 0}}
REACH = call("robot.go_to_pose", pose=FAR)


def monitored(node, *monitors):
    return node | {"monitors": list(monitors)}


def recovering(node, then):
    return workflow(
        {"carry": use("carry"), "then": then}, subgraphs={"carry": subgraph({"go": node}, on_error="lost")}
    )


@pytest.fixture(scope="module")
def sim():
    with gap.connector.sim("tabletop") as connector:
        yield connector


@pytest.mark.parametrize("workers", [1, 8])
def test_a_monitor_that_raises_halts_the_node_before_any_other_route_and_replays(workers):
    graph = recovering(
        monitored(call("robot.travel"), call("robot.holding")), call("robot.nudge", by="recover")
    )
    result = run_and_replay(graph, rig := Rig(), workers)
    assert rig.log == ["halted", "recover"]
    assert [str(each) for each in result.caught_errors] == ["Node 'carry.go' failed: GraspFailed: It fell."]
    assert result.caught_errors[0].declared


def test_a_monitor_is_called_before_the_node_starts():
    rig = Rig()
    rig.moving.set()
    result = run_and_replay(workflow({"go": monitored(call("robot.nudge"), call("robot.holding"))}), rig)
    assert (result.error.node_id, type(result.error.cause)) == ("go", GraspFailed)
    assert "nudge" not in rig.log


def test_the_list_of_monitors_may_be_empty():
    assert gap.execute(workflow({"go": monitored(call("robot.nudge"))}), Rig(), trace=False).success


def test_a_monitor_on_a_subgraph_fails_it_and_can_be_retried():
    class Regrasping(Rig):
        def count(self, name):
            self.moving.clear()
            return super().count(name)

    node = monitored(use("s"), call("robot.holding")) | {"retry": {"attempts": 2, "on": ["GraspFailed"]}}
    graph = workflow({"all": node}, subgraphs={"s": subgraph({"go": call("robot.travel")})})
    result = run_and_replay(graph, rig := Regrasping())
    assert rig.log[0] == "halted"
    assert [(each.node_id, type(each.cause)) for each in (*result.caught_errors, result.error)] == [
        ("all", GraspFailed)
    ] * 2


def test_the_simulated_arm_takes_no_step_after_the_raise_and_halts_at_the_same_place_each_time(sim):
    def once(workers):
        ticks = []

        def beyond(ctx, y):
            ticks.append(sim.arm.episode.ticks)
            if ctx.tool("robot.get_ee_pose")["pose"]["position"]["y"] > y:
                raise GraspFailed("It fell.")

        def where():
            return {"tick": sim.arm.episode.ticks, "joints": sim.arm.joints(), "moving": sim.arm.following()}

        sim.reset()
        graph = recovering(monitored(REACH, call("t.beyond", y=0.1)), call("t.where"))
        after = run(graph, sim, options={"max_node_workers": workers}, beyond=beyond, where=where).outputs[
            "then"
        ]
        assert ticks == list(range(after["tick"] + 1)) and not after["moving"]
        return after["joints"]

    assert np.array_equal(once(1), once(8))
    assert 0.1 < sim.get_ee_pose()["pose"]["position"]["y"] < 0.12


def test_a_simulated_step_counts_as_its_simulated_duration(sim):
    sim.reset()
    node = call("robot.close_gripper", settle_steps=5000) | {"timeout_s": 20}
    assert isinstance(run(workflow({"wait": node}), sim).error.cause, NodeTimeout)
    assert 500 < sim.arm.episode.ticks <= 1000


def test_the_trace_keeps_the_first_check_and_the_one_that_failed(sim):
    sim.reset()
    folder = write(
        "w",
        workflow(
            {
                "aim": call("robot.get_gripper"),
                "go": monitored(REACH, script("scripts/m.py", was=ref("aim.position"))),
            }
        ),
        m="""
        from gap.errors import GraspFailed

        def run(ctx, was):
            ctx.tool("robot.get_gripper")
            if ctx.copy == 7:
                raise GraspFailed(f"It was at {was:.0f}.")
        """,
    )
    result = gap.execute(folder, sim)
    assert str(result.error) == "Node 'go' failed: GraspFailed: It was at 1."
    trace = open_trace(result.trace_path)
    checks = [each for each in trace.visits if "monitors" in each.node]
    assert [(each.node, each.status, len(trace.details(each).calls)) for each in checks] == [
        ("go.monitors[0]", "ok", 1),
        ("go.monitors[0]#7", "error", 1),
    ]


@pytest.mark.parametrize("name", ["robot.stop", "robot.open_gripper"])
def test_a_monitor_cannot_command_the_arm(sim, name):
    def meddle(ctx):
        if ctx.copy:
            ctx.tool(name)

    sim.reset()
    result = run(workflow({"go": monitored(REACH, call("t.meddle"))}), sim, meddle=meddle)
    assert "A monitor cannot command the arm." in str(result.error)


def test_robot_stop_ends_a_nonblocking_motion(sim):
    sim.reset()
    nodes = {"go": call("robot.go_to_pose", pose=FAR, nonblocking=True), "stop": call("robot.stop")}
    graph = workflow(nodes | {"wait": call("robot.open_gripper", settle_steps=100)})
    assert run(graph, sim).success
    assert abs(sim.get_ee_pose()["pose"]["position"]["y"]) < 0.01


def test_monitors_are_validated_as_nodes_are():
    def check(*monitors):
        nodes = {"go": monitored(call("t.step"), *monitors), "later": call("t.step")}
        return [str(each) for each in findings(workflow(nodes), tools=tools_of(needs=lambda what: None))]

    assert check(call("t.needs", what=1)) == []
    assert check(call("t.needs"))[0].startswith("$.nodes.go.monitors[0]: t.needs needs 'what'.")
    assert "cannot have run yet" in check(call("t.needs", what=ref("later.count")))[0]
    assert "$.nodes.go.monitors[1].script: There is no" in check(call("t.step"), script("gone.py"))[0]
    assert "This cannot be a monitor." in check({"type": "noop"})[0]
    assert "of their own" in check(monitored(call("t.step"), call("t.step")))[0]


def test_a_monitor_is_no_way_out_for_its_node():
    graph = workflow({"go": monitored(call("t.step"), call("t.step"))}, "START go; START done")
    assert codes(graph) == ["W5"]


def test_a_monitor_that_hangs_halts_the_arm(monkeypatch):
    class Hanging(Rig):
        @tool(name="robot.holding")
        def holding(self, ctx):
            if self.moving.is_set():
                ctx.run.clock.step(6)
                self.unstick.wait(WAIT_S)

    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.1")
    graph = workflow({"go": monitored(call("robot.travel"), call("robot.holding"))})
    result = run_and_replay(graph, rig := Hanging())
    assert isinstance(result.error.cause, NodeTimeout) and rig.log[0] == "halted"


def test_the_time_that_numba_compiles_for_counts_towards_no_limit(sim):
    def compiling(ctx):
        with numba.core.event.trigger_event("numba:compile", {"dispatcher": compiling}):
            ctx.run.clock.step(60)

    assert run(workflow({"plan": call("t.compiling") | {"timeout_s": 30}}), sim, compiling=compiling).success
