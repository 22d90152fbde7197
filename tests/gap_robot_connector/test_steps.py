"""What the connector reports of each control step, and the frames that it gives to train on."""

import numpy as np
import pytest

import gap
from gap.errors import BadInput
from gap_robot_connector.connector import RobotConnector
from gap_trace.reader import open_trace
from gap_trace.steps import control_steps
from tests.gap_robot_connector.helpers import down, fingertips
from tests.gap_trace.helpers import wait_until
from tests.graphs import call, tools_of, workflow


def test_the_trace_has_each_steps_joints_command_gripper_and_wrench(sim):
    graph = workflow(
        {"go": call("robot.go_to_pose", pose=down(0.4, 0, 0.3)), "grip": call("robot.close_gripper")}
    )
    [steps] = control_steps(open_trace(gap.execute(graph, sim).trace_path))
    columns, last = steps.columns, {name: column[-1] for name, column in steps.columns.items()}
    assert len(steps) == sim.arm.episode.ticks and steps.joint_names == sim.arm.kinematics.joint_names
    assert last["joints"] == pytest.approx(sim.arm.joints(), abs=1e-6)
    assert last["wrench"] == pytest.approx(sim.arm.wrench(), abs=1e-5)
    assert last["fingertips"][3::4] == pytest.approx(fingertips(sim), abs=1e-4)
    assert 0 < np.abs(columns["command"] - columns["joints"]).max() < 0.02
    assert (columns["gripper_command"][0], last["gripper_command"]) == (1, 0)
    assert columns["gripper"][0] > 0.9 and last["gripper"] < 0.05


def test_a_real_arms_nonblocking_motion_has_steps_while_no_tool_waits_for_it(sim):
    def let_it_move(ctx):
        for _ in range(10):
            sim.arm.tick()
        joints = sim.arm.joints().astype(np.float32)
        trace = open_trace(ctx.run.result.trace_path)
        wait_until(lambda: any((s.columns["joints"][-1] == joints).all() for s in control_steps(trace)))

    go = call("robot.go_to_pose", pose=down(0.4, 0, 0.3), nonblocking=True)
    graph = workflow({"go": go, "wait": call("t.a")})
    result = gap.execute(graph, RobotConnector(sim.arm), tools=tools_of(a=let_it_move))
    assert result.success, result.error
    assert not next(control_steps(open_trace(result.trace_path))).simulated


def test_a_frames_action_is_where_the_arm_is_sent_by_the_next_frame(sim):
    demonstration, start = sim.demonstration(2), sim.get_observation()
    sim.go_to_pose(down(0.4, 0, 0.3))
    sim.close_gripper(settle_steps=30)
    frames = list(demonstration)
    states, actions = (np.array([frame[key] for frame in frames]) for key in ("state", "action"))
    assert len(frames) == sim.arm.episode.ticks // 25 + 1
    assert frames[0]["names"] == [*sim.arm.kinematics.joint_names, "gripper"]
    assert (frames[0]["images"]["wrist"] == start["cameras"][1]["rgb"]).all()
    assert states[0, :-1].tolist() == start["arms"][0]["joint_state"]["positions"]
    assert actions[:-1, :-1] == pytest.approx(states[1:, :-1], abs=0.02)
    assert np.abs(actions[0] - states[0]).max() > 0.05 and (actions[0, -1], actions[-1, -1]) == (1, 0)


def test_a_demonstration_changes_nothing_in_the_scene_and_begins_again_at_a_reset(sim):
    sim.close_gripper(settle_steps=10)
    alone = sim.arm.episode.data.qpos.copy()
    demonstration = sim.demonstration(1)
    sim.close_gripper(settle_steps=200)
    sim.reset()
    sim.close_gripper(settle_steps=10)
    assert len(list(demonstration)) == 1
    assert (sim.arm.episode.data.qpos == alone).all()


def test_a_rate_that_steps_cannot_meet_is_refused(sim):
    with pytest.raises(BadInput, match="Choose from 1, 2, 5, 10, 25, 50"):
        sim.demonstration(30)
