"""`--real ros2` against real rclpy and served_arm.py. test_ros2.py runs this file under with-ros."""

import json
import os
import pty
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import gap
from gap.errors import BadInput, ToolError
from gap_trace.reader import open_trace
from gap_trace.steps import control_steps
from tests.gap_robot_connector.helpers import down
from tests.gap_ros2.processes import Program, cell_file, without_ros
from tests.graphs import WAIT_S, call, cli, workflow, write

HOME = [0, -0.7854, 0, -2.3562, 0, 1.5708, 0.7854]
NEAR, FAR = [0.1, *HOME[1:]], [1.0, *HOME[1:]]
PATIENT = {"max_state_age_s": 3, "answer_timeout_s": WAIT_S, "camera_timeout_s": 30, "connect_timeout_s": 30}
"""For a busy machine. A test of one of these limits lowers it."""


class Served(Program):
    def have(self, fault):
        self.order(fault)
        self.expect(fault)

    def judged(self):
        self.order("judge")
        return self.expect("judged")


@contextmanager
def serving(namespace="/"):
    with Served("served_arm", "tabletop", 0, "--ros-args", "-r", f"__ns:={namespace}") as served:
        served.expect("ready", 6 * WAIT_S)
        yield served


@pytest.fixture(scope="module")
def shared_server():
    with serving() as served:
        yield served


@pytest.fixture
def served(shared_server):
    shared_server.have("reset")
    return shared_server


def connect(**changes):
    return gap.connector.real("ros2", cell=cell_file(**{**PATIENT, "cameras": None, **changes}), yes=True)


def command(graph, *more):
    cell = cell_file(**PATIENT, cameras=None)
    return ["gap", "run", write("graph", graph), "--real", "ros2", "--cell", cell, *more]


def swing():
    return workflow({"move": call("robot.move_to_joints", joint_config=FAR, speed=0.1)})


def failure_in_mid_motion(served, arm, fault):
    with ThreadPoolExecutor() as threads:
        moving = threads.submit(arm.move_to_joints, FAR, speed=0.1)
        served.expect("under way", 6 * WAIT_S)
        fault()
        return str(moving.exception(3 * WAIT_S))


@pytest.mark.timeout(600)
def test_the_demo_packs_a_bin_and_replays_with_no_ros(served):
    cli("new", "workflow", "demo", "--example", "pack-bin")
    assert not served.judged()["task_completed"]
    real = ["--real", "ros2", "--cell", cell_file(**PATIENT), "--yes", "--record", "demo.mcap"]
    done = subprocess.run(["gap", "run", "demo", *real], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert served.judged()["problems"] == []
    assert cli("run", "demo", "--replay", "demo.mcap", env=without_ros()).returncode == 0


def test_a_motion_goes_round_a_declared_obstacle_and_refuses_to_end_in_a_seen_one(served):
    post = {
        "name": "post",
        "center": {"x": 0.4, "y": 0, "z": 0.2},
        "extent": {"x": 0.03, "y": 0.01, "z": 0.2},
    }
    cameras = json.loads(Path(cell_file()).read_text())["cameras"]
    with connect(cameras=cameras, avoid={"obstacles": [post]}) as arm:
        arm.go_to_pose(down(0.4, -0.25, 0.3))
        assert arm.go_to_pose(down(0.4, 0.25, 0.3))["path"] == "around"
        x, y, _ = served.judged()["bin"]
        astride_its_wall = down(x, y + 0.08, 0.02)
        with pytest.raises(ToolError, match="hand would hit what is between the fingers"):
            arm.go_to_pose(astride_its_wall)


def test_each_control_step_has_its_command_and_the_gripper_its_width(served):
    nodes = {"move": call("robot.move_to_joints", joint_config=NEAR), "close": call("robot.close_gripper")}
    with connect() as arm:
        result = gap.execute(workflow(nodes), arm)
        assert arm.open_gripper(1, width_m=0.03)["width_m"] == pytest.approx(0.03, abs=0.002)
    [steps] = control_steps(open_trace(result.trace_path))
    command, joints = steps.columns["command"][:, 0], steps.columns["joints"][:, 0]
    assert (command[0], command[-1], joints[-1]) == pytest.approx((0, 0.1, 0.1), abs=0.005)
    assert len(set(command)) > 5 and "wrench" not in steps.columns
    assert steps.columns["gripper_command"][[0, -1]] == pytest.approx([1, 0], abs=0.01)


@pytest.mark.parametrize("answer", ["y", "n"])
def test_the_first_motion_is_confirmed_at_the_terminal(served, answer):
    ours, theirs = pty.openpty()
    graph = workflow({"move": call("robot.move_to_joints", joint_config=NEAR)})
    with subprocess.Popen(command(graph, "--no-progress"), stdin=theirs, stderr=theirs) as running:
        shown = b""
        while b"Anything else refuses" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, f"{answer}\n".encode())
    assert b"the real arm behind /follow" in shown and running.returncode == (answer == "n")
    assert served.judged()["joints"] == pytest.approx(NEAR if answer == "y" else HOME, abs=0.005)


def test_a_motion_that_fails_the_checks_sends_no_goal(served):
    with connect(max_step_rad=0.5, workspace=[[0.2, 0.4], [-0.1, 0.1], [0.1, 0.8]]) as arm:
        with pytest.raises(ToolError, match="outside its joint limits"):
            arm.move_to_joints([3, *HOME[1:]])
        with pytest.raises(ToolError, match="outside the workspace"):
            arm.move_to_joints([0.45, *HOME[1:]])
        with pytest.raises(ToolError, match="needs a force sensor"):
            arm.move_to_joints(NEAR, max_force_n=10)
    assert not served.so_far()


def test_ctrl_c_in_mid_motion_cancels_the_goal(served):
    with subprocess.Popen(command(swing(), "--yes"), stderr=subprocess.PIPE, text=True) as running:
        served.expect("under way", 6 * WAIT_S)
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.stderr.read()
    assert running.returncode == 130 and served.events.get(timeout=WAIT_S) == {"event": "follow canceled"}
    assert 0 < served.judged()["joints"][0] < 0.5


def test_a_nonblocking_motion_is_cancelled_by_the_next_motion_and_by_closing(served):
    with connect() as arm:
        pose = arm.get_ee_pose()["pose"]
        pose["position"]["y"], pose["position"]["z"] = 0.3, 0.4
        arm.go_to_pose(pose, nonblocking=True, speed=0.05)
        served.expect("under way")
        arm.go_home()
        assert served.so_far()[:2] == ["follow canceled", "follow begun"]
        served.have("well")
        arm.go_to_pose(pose, nonblocking=True, speed=0.05)
        served.expect("under way")
    assert served.events.get(timeout=WAIT_S) == {"event": "follow canceled"}


@pytest.mark.parametrize(("fault", "advice"), [("no states", "its driver"), ("slow clock", "their clock")])
def test_stale_joint_states_cancel_a_motion_and_refuse_the_next(served, fault, advice):
    with connect(max_state_age_s=1) as arm:
        assert "joint states are stale" in failure_in_mid_motion(served, arm, lambda: served.order(fault))
        served.expect("follow canceled")
        for move in arm.go_home, arm.close_gripper:
            with pytest.raises(ToolError, match=f"stale: .* {advice}"):
                move()
        assert not served.so_far()
        served.have("well")
        arm.go_home()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("tolerance", "was aborted, .*path tolerance violation.* strayed from the path"),
        ("blocked", "The arm is blocked: panda_joint1"),
    ],
)
def test_a_motion_that_goes_wrong_says_why_and_leaves_the_arm_free_to_recover(served, fault, message):
    with connect() as arm:
        assert re.search(message, failure_in_mid_motion(served, arm, lambda: served.order(fault)))
        served.have("well")
        arm.go_home()


def test_nothing_moves_while_two_publishers_disagree_on_the_joints(served):
    with connect(max_state_age_s=1) as arm:
        served.have("second publisher")
        with pytest.raises(ToolError, match=r"jumped from .* joint_state_publisher"):
            arm.move_to_joints(NEAR)
    assert not served.so_far()


def test_feedback_with_no_positions_still_shows_that_the_controller_lives(served, caplog):
    served.have("bare feedback")
    with connect() as arm:
        arm.move_to_joints(NEAR)
    assert not caplog.text


def test_a_rejected_goal_is_an_error(served):
    served.have("inactive")
    with connect() as arm:
        for move, name in (arm.go_home, "/follow"), (arm.close_gripper, "/grip"):
            with pytest.raises(ToolError, match=f"The goal of '{name}' was rejected"):
                move()


def test_a_controller_that_hangs_fails_the_motion_and_nothing_moves_again(served):
    with connect(answer_timeout_s=2) as arm:
        failure = failure_in_mid_motion(served, arm, lambda: served.order("hung"))
        assert "has not answered for 2 s. It may still be moving" in failure
        served.have("well")
        served.expect("follow canceled")
        with pytest.raises(ToolError, match="Nothing moves after a fault"):
            arm.open_gripper()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=lambda number: number.name)
def test_a_server_that_dies_or_freezes_fails_the_motion(number, caplog):
    # It has a namespace of its own, as DDS goes on listing a dead server for a while.
    names = {"trajectory_action": "follow", "gripper_action": "grip", "joint_states": "joint_states"}
    names = {key: f"/{number.name}/{name}" for key, name in names.items()}
    with serving(f"/{number.name}") as served, connect(**names, max_state_age_s=1, answer_timeout_s=3) as arm:
        assert "stale" in failure_in_mid_motion(served, arm, lambda: served.process.send_signal(number))
        assert "It may still be moving" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trajectory_action": "/folow"}, "No server .* Did you mean '/follow'"),
        ({"gripper_action": "/follow"}, "has the type 'control_msgs/action/FollowJointTrajectory'"),
        ({"joint_states": "/joint_state"}, "No joint states .* Did you mean '/joint_states'"),
        ({"joint_states": "/scene/info"}, "has the type 'sensor_msgs/msg/CameraInfo'"),
        ({"ros_names": None}, "no position for 'panda_finger_joint1'. .* Correct ros_names"),
    ],
)
def test_connecting_says_what_is_missing(served, changes, message):
    with pytest.raises(BadInput, match=message):
        connect(**changes, connect_timeout_s=2)
