"""The real franky client against franky-sim. test_franka.py runs this file in a loopback-only network namespace."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs
import franky
import franky_sim
import numpy as np
import pytest

import gap
from gap.errors import BadInput, GraspFailed, GuardLimitExceeded, ToolError
from gap_authoring.testing import ConnectorContract
from gap_catalogue.frames import load_frames
from gap_core.tools import tool
from gap_core.types import pose_to_matrix
from gap_robot_connector.franka import motions
from gap_robot_connector.franka.cell import JOINT_RANGES
from gap_trace.reader import open_trace
from gap_trace.steps import control_steps
from tests.gap_robot_connector.helpers import FR3_LIMITS, after_each_tick, down, peaks_of, reversal_of
from tests.gap_robot_connector.ros_camera import CAMERA, K, image, publishing
from tests.graphs import call, subgraph, use, workflow

assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run test_franka.py instead."
ADDRESS = "127.0.0.1"


class Robot:
    """The simulated robot, as one who stands beside it sees it."""

    def __init__(self, folder):
        self.folder = folder
        self._log = np.memmap(folder / "truth", np.float64, "w+", shape=(600_000, 16))
        command = [sys.executable, Path(__file__).with_name("franky_server.py"), folder / "truth"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder)
        assert self.process.stdout.readline() == b"ready\n"
        self.wait(0.01)

    step = property(lambda self: int(self._log[0, 0]))
    joints = property(lambda self: np.array(self._log[self.step, 1:8]))
    width_m = property(lambda self: self._log[self.step, 15])

    def commanded_since(self, step):
        return np.array(self._log[step : self.step, 8:15])

    def push(self, force):
        self._log[0, 1:4] = force

    def wait_until(self, condition):
        while not condition():
            assert self.process.poll() is None
            time.sleep(0.002)

    def wait(self, simulated_s):
        end = self.step + 1000 * simulated_s
        self.wait_until(lambda: self.step >= end)

    def joints_at_rest(self):
        """franky-sim has no brakes, so its arm coasts for some milliradians after a client has hung up."""
        while True:
            before = self.joints
            self.wait(0.05)
            if np.abs(self.joints - before).max() < 1e-4:
                return self.joints

    def cell(self, **settings):
        path = self.folder / "cell é.json"
        path.write_text(json.dumps({"version": 1, "realtime": False, **settings}))
        return path

    def connect(self, **settings):
        self.wait(0.005)  # It takes one client at a time, and must see the last one leave.
        return gap.connector.real("franka", address=ADDRESS, cell=self.cell(**settings), yes=True)

    def command(self, graph, *flags, **settings):
        self.wait(0.005)
        (self.folder / "graph.json").write_text(json.dumps(graph))
        real = ["--real", "franka", "--address", ADDRESS, "--cell", self.cell(**settings)]
        return [sys.executable, "-m", "gap", "run", self.folder / "graph.json", "--no-trace", *real, *flags]

    def turned(self, angle_rad):
        """Its joints, with the first turned towards the middle."""
        joints = self.joints
        joints[0] -= np.copysign(angle_rad, joints[0])
        return joints.tolist()

    def assert_rests_within(self, distance_rad, of):
        self.wait(0.15)
        start = self.step
        self.wait(0.05)
        commanded = self.commanded_since(start)
        assert np.ptp(commanded, axis=0).max() < 1e-3
        assert np.abs(commanded[-1] - of).max() < distance_rad


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    robot = Robot(tmp_path_factory.mktemp("franka"))
    yield robot
    robot.process.kill()
    robot.process.communicate()


def calls(*steps):
    nodes = {
        f"n{at}": {"type": "tool", "tool": f"robot.{tool}", "inputs": inputs}
        for at, (tool, inputs) in enumerate(steps)
    }
    order = ["START", *nodes, "done"]
    edges = [list(pair) for pair in zip(order, order[1:], strict=False)]  # noqa: RUF007
    return {"version": 3, "nodes": {**nodes, "done": {"type": "end", "status": "success"}}, "edges": edges}


def tip_of(arm):
    return arm.arm.kinematics.fingertip(arm.arm.joints())[:3, 3]


@contextmanager
def at_a_terminal(command, typed_early=b""):
    """Gives the process, once it has asked, and a function that types."""
    ours, theirs = pty.openpty()
    os.write(ours, typed_early)

    def drain():
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            screen.read()

    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            shown = b""
            with suppress(OSError):  # It ended without asking.
                while b"type y and Enter" not in shown:
                    shown += os.read(ours, 1024)
            assert f"real Franka at {ADDRESS}".encode() in shown, shown.decode()
            threading.Thread(target=drain, daemon=True).start()
            yield process, lambda text: os.write(ours, text)
        finally:
            process.kill()


class TestTheContract(ConnectorContract):
    motion = ("robot.move_to_joints", {"joint_config": [0.02, 0, 0, -1.57, 0, 1.57, 0.785]})

    @pytest.fixture(autouse=True)
    def _use(self, robot):
        self.open = robot.connect


def test_our_model_has_the_robots_frames_and_lies_inside_its_joint_limits(robot):
    with robot.connect() as arm:
        kinematics, state = arm.arm.kinematics, arm.get_observation()["arms"][0]
    assert state["joint_state"]["positions"] == pytest.approx(robot.joints, abs=0.005)
    robot.wait(0.005)
    with ThreadPoolExecutor() as threads:  # The thread that connects gets real-time priority.
        client = threads.submit(franky.Robot, ADDRESS, realtime_config=franky.RealtimeConfig.Ignore).result()
    hand = client.state.F_T_EE
    for joints in np.random.default_rng(0).uniform(*np.array(JOINT_RANGES).T, (20, 7)):
        theirs = client.model.pose(franky.Frame.EndEffector, joints, hand, franky.Affine())
        assert kinematics.fingertip(joints) == pytest.approx(theirs.matrix, abs=1e-5)
    model = (Path(franky_sim.__file__).parent / "assets/fr3.xml").read_text()
    ranges = np.array(re.findall(r'"fr3_joint\d" axis="0 0 1" range="(\S+) (\S+)"', model), float)
    assert ((np.array(JOINT_RANGES) - ranges) * (1, -1) >= 0.02).all()


def test_a_tool_or_a_kernel_that_is_not_as_expected_is_refused(robot):
    with pytest.raises(BadInput, match="end effector 50 mm"):
        robot.connect(hand_offset_m=0.1534)
    if not Path("/sys/kernel/realtime").exists():
        with pytest.raises(BadInput, match="real-time kernel"):
            robot.connect(realtime=True)


def test_a_monitor_that_raises_has_the_arm_at_rest_before_the_next_route(robot):
    start, seen = robot.joints_at_rest(), {}

    @tool(name="t.watch")
    def watch(ctx):
        if abs(ctx.tool("robot.get_observation")["arms"][0]["joint_state"]["positions"][0] - start[0]) > 0.15:
            seen["raised"] = robot.step
            raise GraspFailed("It fell.")

    @tool(name="t.recover")
    def recover():
        seen["recovered"] = robot.step
        robot.assert_rests_within(0.003, of=robot.commanded_since(robot.step - 1)[-1])

    move = call("robot.move_to_joints", joint_config=robot.turned(0.8)) | {"monitors": [call("t.watch")]}
    graph = workflow(
        {"carry": use("carry"), "recover": call("t.recover")},
        subgraphs={"carry": subgraph({"move": move}, on_error="lost")},
    )
    with robot.connect() as arm:
        result = gap.execute(graph, arm, tools=[watch, recover], trace=False)
    assert result.success, result.error
    assert isinstance(result.caught_errors[0].cause, GraspFailed)
    assert 0.15 < abs(robot.joints[0] - start[0]) < 0.6
    # The robot's own clock steps each millisecond. With -s this prints the delays that the manual quotes.
    path = robot.commanded_since(seen["raised"] - 10)[: seen["recovered"] - seen["raised"] + 10, 0]
    speeds = np.abs(path[10:] - path[:-10])
    braking_ms, at_rest_ms = np.flatnonzero(speeds > 0.95 * speeds[0])[-1], np.flatnonzero(speeds > 1e-5)[-1]
    print(f"From the raise: slowing after {braking_ms} ms, at rest after {at_rest_ms} ms.")


def test_what_breaks_a_limit_is_refused_before_anything_moves(robot):
    start, nan = robot.joints_at_rest(), float("nan")
    with robot.connect() as arm:
        for move, reason in (
            (lambda: arm.go_home(), "has no home"),
            (lambda: arm.go_to_pose(down(0.5, 0, -0.1)), "outside the workspace"),
            (lambda: arm.go_to_pose(down(0.5, 0, nan)), "finite"),
            (lambda: arm.go_to_pose(down(0.3, 0.4, 0.1)), "step limit is 0.5 m"),
            (lambda: arm.move_to_joints([*start[:6], nan]), "finite"),
            (lambda: arm.move_to_joints([*start[:6], -1]), "step limit is 1.5 rad"),
            (lambda: arm.move_to_joints([*start[:5], 0.3, start[6]]), "joint limits"),
        ):
            with pytest.raises(ToolError, match=reason):
                move()
    robot.assert_rests_within(0.005, of=start)


def test_the_arm_keeps_to_a_straight_line_at_a_low_speed_and_goes_to_the_users_home(robot):
    home = robot.joints_at_rest()
    with robot.connect(home=home.tolist()) as arm:
        start, began = tip_of(arm), robot.step
        state = arm.go_to_pose_cartesian(down(*start + np.array([0, 0, -0.07])))
        commanded = robot.commanded_since(began)[::20]
        arm.go_home()
    assert state["ee_pose"]["position"]["z"] == pytest.approx(start[2] - 0.07 + 0.1034, abs=0.002)
    tips = arm.arm.kinematics.fingertips(commanded)[:, :3, 3]
    assert np.abs(tips[:, :2] - start[:2]).max() < 0.002
    assert 0.08 < np.abs(tips[5:, 2] - tips[:-5, 2]).max() / 0.1 < 0.125
    assert robot.joints == pytest.approx(home, abs=0.005)


@pytest.mark.parametrize("stop_after_s", [0.23, 0.6])
def test_what_franky_commands_in_a_fast_motion_and_its_stop_is_within_the_fr3s_limits(robot, stop_after_s):
    start = robot.joints_at_rest()
    with robot.connect(joint_speed_rad_s=0.6, tip_speed_m_s=0.3) as arm:
        began = robot.step
        after_each_tick(arm, lambda: robot.step > began + 1000 * stop_after_s and arm.stop())
        with pytest.raises(gap.errors.TaskCancelled):
            arm.move_to_joints([*start[:6], start[6] + np.copysign(0.8, 0.8 - start[6])])
        robot.wait_until(lambda: not arm.arm.following())
        commanded = robot.commanded_since(began)
    # As a motion begins, franky-sim's command jumps to the measured joints.
    under_way = np.flatnonzero(np.abs(commanded[:, 6] - commanded[0, 6]) > 0.002)[0]
    peaks, reversal_rad = peaks_of(commanded[under_way:]), reversal_of(commanded[under_way:])
    print(
        f"\nfranky, stopped after {stop_after_s} s: peaks {peaks.round(2).tolist()}, back {reversal_rad:.5f} rad"
    )
    assert peaks[0] > 0.1
    assert (peaks < FR3_LIMITS * 0.5).all()
    assert reversal_rad < 0.001


@pytest.fixture
def pushed(robot):
    yield robot
    robot.push(0)


def test_a_force_is_read_in_the_worlds_frame_and_halts_a_motion(pushed):
    with pushed.connect() as arm:
        pushed.push([3, -4, 5])
        pushed.wait(0.02)
        assert arm.get_wrench()["force"] == pytest.approx({"x": 3, "y": -4, "z": 5}, abs=0.01)
        start, far = pushed.joints, pushed.turned(0.5)
        with pytest.raises(ToolError, match="robot stops itself at 30 N"):
            arm.move_to_joints(far, max_force_n=50)
        after_each_tick(arm, lambda: abs(pushed.joints[0] - start[0]) > 0.01 and pushed.push([0, 25, 0]))
        with pytest.raises(ToolError, match=r"25 N on the hand .* direction \(0.00, 1.00, 0.00\)\. If"):
            arm.move_to_joints(far)
        pushed.assert_rests_within(0.05, of=start)


def test_a_move_until_contact_stops_where_it_is_resisted(pushed):
    with pushed.connect() as arm:
        start = tip_of(arm)
        after_each_tick(arm, lambda: tip_of(arm)[2] < start[2] - 0.005 and pushed.push([0, 0, 8]))
        contact = arm.move_until_contact(down(*start - np.array([0, 0, 0.1])))["contact"]
        assert contact["force"]["z"] == pytest.approx(8, abs=0.01)
        assert tip_of(arm)[2] == pytest.approx(start[2] - 0.006, abs=0.003)


def test_a_compliant_move_gives_way_sideways_and_a_stiff_one_can_follow(pushed):
    with pushed.connect() as arm:
        start, joints = tip_of(arm), pushed.joints
        pushed.push([0, 6, 0])
        arm.move_compliantly(down(*start - np.array([0.05, 0, 0])))
        # The friction in its joints takes some of the force.
        assert (tip_of(arm) - start)[:2] == pytest.approx([-0.05, 0.02], abs=0.007)
        pushed.push(0)
        arm.move_to_joints(joints.tolist())


def test_a_stop_ends_a_compliant_move(robot):
    with robot.connect() as arm:
        start = tip_of(arm)
        after_each_tick(arm, lambda: tip_of(arm)[0] < start[0] - 0.01 and arm.stop())
        with pytest.raises(gap.errors.TaskCancelled):
            arm.move_compliantly(down(*start - np.array([0.2, 0, 0])))
        robot.wait_until(lambda: not arm.arm.following())
        robot.joints_at_rest()
        assert np.linalg.norm(tip_of(arm) - start) < 0.03


def test_the_hand_opens_to_a_width_and_grasps_with_a_force_that_it_can_apply(robot, monkeypatch):
    forces, grasp = [], franky.Gripper.grasp

    def noted(hand, width_m, speed, force_n, *tolerances):
        forces.append(force_n)
        return grasp(hand, width_m, speed, force_n, *tolerances)

    monkeypatch.setattr(franky.Gripper, "grasp", noted)
    with robot.connect() as arm:
        assert arm.open_gripper(1, width_m=0.02)["width_m"] == pytest.approx(0.02, abs=0.002)
        with pytest.raises(ToolError, match="applies 30 to 70 N"):
            arm.close_gripper(force_n=10)
        arm.close_gripper(1, force_n=45)
    assert forces == [45]


def test_only_frankys_threads_get_real_time_priority(robot):
    if subprocess.run(["chrt", "--fifo", "99", "true"], capture_output=True).returncode:
        pytest.skip("Real-time priority is not allowed here.")

    def real_time_threads():
        threads = [int(each.name) for each in Path("/proc/self/task").iterdir()]
        return {each for each in threads if os.sched_getscheduler(each) == os.SCHED_FIFO}

    with robot.connect() as arm:
        idle = real_time_threads()
        assert threading.get_native_id() not in idle
        # A workflow may move the arm from any thread.
        far = down(*tip_of(arm) + np.array([0, 0, 0.05]))
        with ThreadPoolExecutor() as threads:
            threads.submit(arm.go_to_pose, far, nonblocking=True).result()
            (control_thread,) = real_time_threads() - idle
        assert os.sched_getparam(control_thread).sched_priority == 99


def test_a_failure_of_frankys_planner_is_not_called_a_lost_connection(robot, monkeypatch):
    monkeypatch.setattr(motions, "SPEED_HEADROOM", 0.01)  # The waypoints are then too fast for ruckig.
    with robot.connect() as arm, pytest.raises(ToolError, match="franky could not compute the motion"):
        arm.move_to_joints(robot.turned(0.1))


def test_a_force_that_the_hand_cannot_keep_to_refuses_only_closing(robot, caplog):
    with robot.connect(grip_force_n=20) as arm:
        assert "applies at least 30 N" in caplog.text
        width_m = robot.width_m
        with pytest.raises(ToolError, match="grip_force_n is 20, and a Franka Hand applies at least 30 N"):
            arm.close_gripper()
        arm.move_to_joints(robot.turned(0.01))
        assert robot.width_m == pytest.approx(width_m, abs=5e-4)


def test_no_reading_waits_for_the_hand(robot, monkeypatch):
    readers, state = set(), franky.Gripper.state

    def read(gripper):
        readers.add(threading.current_thread())
        return state.fget(gripper)

    with robot.connect() as arm:
        monkeypatch.setattr(franky.Gripper, "state", property(read))
        robot.wait_until(lambda: readers)
        arm.get_ee_pose()
        (seen,) = arm.get_observation()["arms"]
    assert seen["gripper_fraction"] == pytest.approx(robot.width_m / 0.08, abs=0.01)
    assert threading.current_thread() not in readers


def test_a_hand_that_ignores_a_stop_counts_as_moving_until_its_stroke_ends(robot, monkeypatch):
    monkeypatch.setattr(franky.Gripper, "stop", lambda gripper: True)
    with robot.connect() as arm:
        arm.open_gripper(settle_steps=1)
        after_each_tick(arm, lambda: robot.width_m < 0.06 and arm.stop())
        with pytest.raises(gap.errors.TaskCancelled):
            arm.close_gripper()
        assert arm.arm.gripping()
        robot.wait_until(lambda: not arm.arm.gripping())
        assert arm.get_gripper()["position"] < 0.05


def test_a_gripper_tool_waits_for_the_hand_and_a_stop_halts_the_fingers(robot):
    with robot.connect() as arm:
        assert arm.close_gripper(settle_steps=1)["position"] < 0.05
        after_each_tick(arm, lambda: robot.width_m > 0.01 and arm.stop())
        with pytest.raises(gap.errors.TaskCancelled):
            arm.open_gripper()
        robot.wait(0.2)
        width_m = robot.width_m
        robot.wait(0.1)
        assert robot.width_m == pytest.approx(width_m, abs=5e-4)
        assert width_m < 0.06


def test_a_tripped_guard_stops_a_motion_that_is_under_way(robot):
    with robot.connect() as arm:
        start, far = robot.joints, down(*tip_of(arm) + np.array([0, 0.3, 0]))
        graph = calls(
            ("go_to_pose", {"pose": far, "nonblocking": True}),
            ("close_gripper", {"settle_steps": 1}),
            ("go_home", {}),
        )
        result = gap.execute(graph, arm, trace=False, max_calls={"sim_step": 2})
        assert isinstance(result.error, GuardLimitExceeded)
        robot.assert_rests_within(0.3, of=start)
        assert abs(robot.joints[0] - start[0]) > 0.002


def test_a_failed_run_does_not_leave_the_arm_moving(robot):
    with robot.connect() as arm:
        start, far = robot.joints, down(*tip_of(arm) + np.array([0, -0.3, 0]))
        graph = calls(("go_to_pose", {"pose": far, "nonblocking": True}))
        graph["nodes"]["done"]["status"] = "failure"
        assert gap.execute(graph, arm, trace=False).exit_status == "failure"
        robot.assert_rests_within(0.1, of=start)


def test_the_trace_has_the_steps_of_a_nonblocking_motion_with_frankys_commands(robot):
    with robot.connect() as arm:
        goal = tip_of(arm) + np.array([0, 0, 0.03])

        @tool(name="idle.wait")
        def idle():
            robot.wait_until(lambda: not arm.arm.following())

        graph = calls(("go_to_pose", {"pose": down(*goal), "nonblocking": True}), ("wait", {}))
        graph["nodes"]["n1"]["tool"] = "idle.wait"
        [steps] = control_steps(open_trace(gap.execute(graph, arm, tools=[idle]).trace_path))
        assert not steps.simulated and steps.columns["wrench"].shape == (len(steps), 6)
        assert 0 < np.abs(steps.columns["command"] - steps.columns["joints"]).max() < 0.05
        assert steps.columns["fingertips"][-1, 3::4] == pytest.approx(goal, abs=0.01)


def test_a_nonblocking_motion_that_is_blocked_stops_while_no_tool_runs_and_is_reported(robot):
    with robot.connect() as arm:
        start = robot.joints
        # Nothing stands in franky-sim's world, so its servos' small lag is made to count as a block.
        arm.arm.limits = attrs.evolve(arm.arm.limits, max_lag_rad=1e-6)
        far = down(*tip_of(arm) + np.array([0, 0.3, 0]))

        @tool(name="idle.wait")
        def idle():
            robot.wait_until(lambda: not arm.arm.following())

        graph = calls(("go_to_pose", {"pose": far, "nonblocking": True}), ("wait", {}))
        graph["nodes"]["n1"]["tool"] = "idle.wait"
        error = gap.execute(graph, arm, tools=[idle], trace=False).error
        assert "A nonblocking motion failed. The arm is blocked" in str(error)
        robot.assert_rests_within(0.05, of=start)
        arm.begin_run()
        arm.go_to_pose(far, nonblocking=True)
        idle()
        with pytest.raises(ToolError, match="A nonblocking motion failed"):
            arm.open_gripper()


@pytest.mark.parametrize("name", ["go_to_pose", "move_to_joints"])
def test_a_motion_that_replaces_a_nonblocking_one_is_planned_from_where_the_arm_came_to_rest(robot, name):
    start, begun = robot.joints, []
    with robot.connect() as arm:
        tip = tip_of(arm)
        arm.go_to_pose(down(*tip - np.array([0, np.copysign(0.2, tip[1]), 0])), nonblocking=True)
        robot.wait_until(lambda: abs(robot.joints[0] - start[0]) > 0.01)

        def note(path):
            begun.append((arm.arm.following(), path[0], robot.joints_at_rest()))
            arm.stop()

        arm.arm.follow = note
        with pytest.raises(gap.errors.TaskCancelled):
            getattr(arm, name)(down(*tip) if name == "go_to_pose" else start.tolist())
    ((was_moving, planned_from, at_rest),) = begun
    assert not was_moving
    assert planned_from == pytest.approx(at_rest, abs=0.005)


def test_a_slow_camera_on_a_moving_hand_is_placed_where_it_was_when_it_took_the_image(robot):
    def first_joint_as_depth():
        return image(np.full((6, 8), 10 + robot.joints[0], np.float32), "32FC1")

    with (
        publishing(latency_s=0.4, depth=first_joint_as_depth) as (endpoint, _),
        robot.connect(zenoh=[endpoint], cameras=[CAMERA]) as arm,
    ):
        arm.get_observation()
        start, tip = robot.joints, tip_of(arm)
        arm.go_to_pose(down(*tip - np.array([0, np.copysign(0.3, tip[1]), 0])), nonblocking=True)
        robot.wait_until(lambda: abs(robot.joints[0] - start[0]) > 0.02)
        observation, now_rad = arm.get_observation(), robot.joints[0]
    (frame,), (state,) = observation["cameras"], observation["arms"]
    then_rad = frame["depth"][0, 0] - 10
    assert abs(state["joint_state"]["positions"][0] - then_rad) < abs(now_rad - then_rad) / 3
    on_hand = pose_to_matrix(state["ee_pose"]) @ pose_to_matrix(CAMERA["pose"])
    assert pose_to_matrix(frame["pose"]) == pytest.approx(on_hand)


def test_views_to_teach_from_are_taken_on_the_robot(robot, tmp_path):
    with publishing() as (endpoint, _):
        cell = robot.cell(zenoh=[endpoint], cameras=[CAMERA])
        teach = ["teach", "views", "--real", "franka", "--address", ADDRESS, "--cell", cell]
        subprocess.run([sys.executable, "-m", "gap", *teach], cwd=tmp_path, check=True)
    (frame,) = load_frames(tmp_path / "views.npz")
    assert frame["depth"] == pytest.approx(0.75)


def test_the_hand_keeps_still_while_the_arm_is_not_ready(robot, monkeypatch):
    with robot.connect() as arm:
        width_m = robot.width_m
        # franky-sim has no reflexes, so the client is made to report one.
        monkeypatch.setattr(franky.RobotState, "robot_mode", franky.RobotMode.Reflex)
        for move in arm.open_gripper, lambda: arm.move_to_joints(robot.turned(0.1)):
            with pytest.raises(ToolError, match="in the mode Reflex"):
                move()
        robot.wait(0.05)
    assert robot.width_m == pytest.approx(width_m, abs=5e-4)


def test_nothing_moves_without_a_yes(robot):
    start = robot.joints_at_rest()
    graph = calls(("get_ee_pose", {}), ("move_to_joints", {"joint_config": robot.turned(0.5)}))
    piped = subprocess.run(robot.command(graph), input="yes\n", capture_output=True, text=True)
    assert piped.returncode == 1
    assert "no terminal to ask at" in piped.stderr
    with at_a_terminal(robot.command(graph), typed_early=b"y\n") as (process, type_in):
        type_in(b"\n")
        assert process.wait() == 1
    robot.assert_rests_within(0.005, of=start)


def test_after_a_yes_the_arm_moves_until_ctrl_c(robot):
    start = robot.joints
    with at_a_terminal(robot.command(calls(("move_to_joints", {"joint_config": robot.turned(0.8)})))) as (
        process,
        type_in,
    ):
        type_in(b"y\n")
        robot.wait_until(lambda: abs(robot.joints[0] - start[0]) > 0.03 or process.poll() is not None)
        signalled = robot.step
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    robot.assert_rests_within(0.4, of=start)
    # It braked. A client that only hangs up would have gone from full speed to none in a step.
    speeds = np.abs(np.diff(robot.commanded_since(signalled)[:, 0])) * 1000
    assert ((speeds > 0.02) & (speeds < 0.1)).sum() > 3


def test_a_resume_checks_the_arm_and_asks_again_and_repeats_no_motion(robot, tmp_path):
    def resume():
        robot.wait(0.005)
        return [sys.executable, "-m", "gap", "resume", tmp_path / "first", "--no-trace"]

    def refusal(status):
        done = subprocess.run(resume(), input="yes\n", capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr

    def by_hand(joints, opening):
        with robot.connect() as arm:
            arm.move_to_joints(joints)
            arm.open_gripper() if opening else arm.close_gripper()

    by_hand(robot.joints_at_rest().tolist(), opening=1)
    away, there, last = (robot.turned(angle_rad) for angle_rad in (-0.1, 0.1, 0.15))
    moves = [("move_to_joints", {"joint_config": joints}) for joints in (away, there, [9] * 7)]
    command = robot.command(calls(*moves), "--yes", "--trace-dir", tmp_path / "first")
    command.remove("--no-trace")
    assert subprocess.run(command, capture_output=True).returncode == 1
    robot.command(calls(*moves[:2], ("move_to_joints", {"joint_config": last})))

    by_hand(last, opening=1)
    assert "panda_joint1 is 0.05 rad off" in refusal(2)
    by_hand(there, opening=0)
    assert "The gripper is 0% open" in refusal(2)
    by_hand(there, opening=1)
    assert "no terminal to ask at" in refusal(1)
    with at_a_terminal(resume()) as (process, type_in):
        robot.assert_rests_within(0.01, of=there)
        asked = robot.step
        type_in(b"y\n")
        assert process.wait() == 0
    robot.assert_rests_within(0.01, of=last)
    low, high = sorted((there[0], last[0]))
    assert all(low - 0.01 < angle < high + 0.01 for angle in robot.commanded_since(asked)[:, 0])


def test_a_recording_replays_where_franky_cannot_be_imported(robot, tmp_path):
    graph = calls(
        ("move_to_joints", {"joint_config": robot.turned(0.02)}),
        ("get_observation", {}),
        ("get_camera_pose", {"camera_name": "wrist"}),
    )
    with publishing() as (endpoint, _):
        command = robot.command(graph, "--yes", "--json", zenoh=[endpoint], cameras=[CAMERA])
        recorded = subprocess.run(
            [*command, "--record", "run.mcap"], cwd=tmp_path, capture_output=True, text=True
        )
    assert recorded.returncode == 0, recorded.stderr
    for name in ("franky", "zenoh", "mujoco", "numba"):
        (tmp_path / f"{name}.py").write_text(f"raise ImportError('no {name}')")
    live = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert live.returncode == 2
    assert "extra `franka`" in live.stderr
    replayed = subprocess.run(
        [*command[: command.index("--real")], "--json", "--replay", "run.mcap"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert replayed.returncode == 0, replayed.stderr
    outputs = json.loads(replayed.stdout)["outputs"]
    assert outputs == json.loads(recorded.stdout)["outputs"]
    (frame,), (state,) = outputs["n1"]["cameras"], outputs["n1"]["arms"]
    assert frame["intrinsics"] == K.tolist()
    on_hand = pose_to_matrix(state["ee_pose"]) @ pose_to_matrix(CAMERA["pose"])
    assert pose_to_matrix(frame["pose"]) == pytest.approx(on_hand)


def test_a_lost_connection_ends_the_motion_and_nothing_moves_when_it_is_back(robot):
    with robot.connect() as arm:
        start = robot.joints
        after_each_tick(
            arm, lambda: abs(robot.joints[0] - start[0]) > 0.01 and robot.process.send_signal(signal.SIGSTOP)
        )
        with pytest.raises(ToolError, match="connection to the robot was lost") as kept:
            arm.move_to_joints(robot.turned(0.8))
        robot.process.send_signal(signal.SIGCONT)
        del arm.arm.tick
        for move in (lambda: arm.move_to_joints(robot.turned(0.1)), arm.open_gripper):
            with pytest.raises(ToolError, match="was lost"):
                move()
    robot.assert_rests_within(0.2, of=start)
    with pytest.raises(ToolError, match="connector is closed"):
        arm.get_ee_pose()
    # The robot takes one client, so an error that is still about must not keep the old one connected.
    with robot.connect() as again:
        assert kept.value and again.get_gripper()["position"] >= 0


def test_a_robot_that_does_not_answer_is_one_clear_message(robot):
    robot.process.kill()
    robot.process.wait()
    with pytest.raises(BadInput, match=r"Cannot connect to a Franka at 127\.0\.0\.1.*FCI"):
        gap.connector.real("franka", address=ADDRESS, cell=robot.cell())
