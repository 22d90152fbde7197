import inspect
import threading
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap.errors import PlanningFailed, TaskCancelled, ToolError
from gap.types import pose_to_matrix
from gap_core.context import CancelToken
from gap_robot_connector.arm import TICK_S
from gap_robot_connector.sim.description import PANDA
from tests.gap_robot_connector.helpers import after_each_tick, down, fingertips, pick_up, position_of

HOME = np.array(PANDA.home)
NAN = float("nan")


def test_the_hand_at_home_is_where_the_published_kinematics_put_it(sim):
    pose = pose_to_matrix(sim.get_ee_pose()["pose"])
    assert pose[:3, 3] == pytest.approx([0.3069, 0, 0.5903], abs=3e-4)
    assert pose[:3, :3] == pytest.approx(np.diag([1, -1, -1]), abs=1e-3)
    assert sim.get_gripper_pose() == sim.get_ee_pose()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0.3, 0.65), st.floats(-0.35, 0.35), st.floats(0.15, 0.45), st.floats(-np.pi, np.pi))
def test_the_fingertips_reach_any_pose_over_the_table_with_the_hand_behind_them(sim, x, y, z, yaw):
    sim.arm.reset(0)
    hand = pose_to_matrix(sim.go_to_pose(down(x, y, z, yaw))["ee_pose"])
    assert fingertips(sim) == pytest.approx([x, y, z], abs=0.002)
    assert hand[:3, 3] == pytest.approx([x, y, z + 0.1034], abs=0.003)
    assert hand[:3, :3] == pytest.approx(pose_to_matrix(down(x, y, z, yaw))[:3, :3], abs=0.02)


def test_a_cartesian_move_is_straight_and_keeps_the_speed_limits(sim):
    start, goal, tips, joints = fingertips(sim), np.array([0.6, -0.3, 0.15]), [], []
    after_each_tick(sim, lambda: (tips.append(fingertips(sim)), joints.append(sim.arm.joints())))
    sim.go_to_pose_cartesian(down(*goal, yaw=1))
    direction = (goal - start) / np.linalg.norm(goal - start)
    assert np.linalg.norm(np.cross(tips - start, direction), axis=1).max() < 0.003
    assert np.linalg.norm(np.diff(tips, axis=0), axis=1).max() / TICK_S < 1.1 * sim.arm.limits.tip_speed_m_s
    assert np.abs(np.diff(joints, axis=0)).max() / TICK_S < 1.1 * sim.arm.limits.joint_speed_rad_s


def test_only_go_to_pose_may_bend_round_the_base(sim):
    sim.go_to_pose(down(0.05, 0.4, 0.3))
    with pytest.raises(ToolError, match="cannot follow a straight line"):
        sim.go_to_pose_cartesian(down(0.05, -0.4, 0.3))
    sim.go_to_pose(down(0.05, -0.4, 0.3))
    assert fingertips(sim) == pytest.approx([0.05, -0.4, 0.3], abs=0.002)


def test_z_approach_comes_down_from_above(sim):
    tips = []
    after_each_tick(sim, lambda: tips.append(fingertips(sim)))
    sim.go_to_pose(down(0.55, 0.05, 0.03), z_approach=0.15)
    low = np.array([tip for tip in tips if tip[2] < 0.17])
    assert np.abs(low[:, :2] - (0.55, 0.05)).max() < 0.003


def test_tcp_offset_puts_a_point_beyond_the_fingertips_on_the_target(sim):
    sim.go_to_pose(down(0.5, 0, 0.2), tcp_offset={"x": 0, "y": 0, "z": 0.05})
    assert fingertips(sim) == pytest.approx([0.5, 0, 0.25], abs=0.002)


def test_a_nonblocking_move_goes_on_as_time_passes(sim):
    sim.go_to_pose(down(0.5, 0, 0.3), nonblocking=True)
    assert sim.arm.episode.ticks == 0
    sim.open_gripper(settle_steps=80)
    assert fingertips(sim) == pytest.approx([0.5, 0, 0.3], abs=0.002)


def test_solve_ik_gives_joints_that_reach_the_pose_and_moves_nothing(sim):
    solution = sim.solve_ik(down(0.5, 0.2, 0.25, yaw=0.5))
    assert solution["success"]
    assert sim.arm.episode.ticks == 0
    sim.move_to_joints(solution["joint_config"], tolerance=0.001)
    assert fingertips(sim) == pytest.approx([0.5, 0.2, 0.25], abs=0.001)
    assert sim.go_home()["joint_state"]["positions"] == pytest.approx(HOME, abs=0.005)


def test_solve_ik_gives_the_solution_nearest_to_a_seed(still_sim):
    pose, seed = down(0.5, 0, 0.3), [1, 0.3, -1, -2, 0.3, 2, 0.5]
    usual, seeded = (still_sim.solve_ik(pose, seed_config=each)["joint_config"] for each in (None, seed))
    assert abs(usual["positions"][0]) < 0.05 and seeded["positions"][0] > 0.7
    again = still_sim.solve_ik(pose, seed_config=seeded)["joint_config"]
    assert again["positions"] == pytest.approx(seeded["positions"], abs=1e-4)


@pytest.mark.parametrize("x", [2, 1e6])
def test_solve_ik_raises_a_declared_failure_for_a_pose_out_of_reach(still_sim, x):
    with pytest.raises(PlanningFailed, match="out of reach"):
        still_sim.solve_ik(down(x, 0, 0.2))


def test_named_joints_may_come_in_any_order(sim):
    goal = HOME + np.linspace(0, 0.3, 7)
    state = sim.move_to_joints(
        {"positions": goal[::-1], "names": np.array(sim.arm.kinematics.joint_names[::-1])}
    )
    assert state["joint_state"]["positions"] == pytest.approx(goal, abs=0.005)


@pytest.mark.parametrize(("subsample", "furthest"), [(0, 0.5), (2, 0.2)])
def test_a_trajectory_visits_the_waypoints_that_subsampling_keeps(sim, subsample, furthest):
    turns = []
    after_each_tick(sim, lambda: turns.append(sim.arm.joints()[0]))
    waypoints = [{"positions": [turn, *HOME[1:]]} for turn in (0, 0.5, 0.2, -0.1)]
    sim.execute_trajectory({"waypoints": waypoints}, subsample=subsample)
    assert (max(turns), turns[-1]) == pytest.approx((furthest, -0.1), abs=0.01)


INTO_TABLE = [0, 1.2, 0, -2.0, 0, 3.0, 0.8]


@pytest.fixture(scope="module")
def still_sim():
    """One for all the requests that must not move it."""
    with gap.connector.sim() as sim:
        yield sim


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("go_to_pose", {"pose": down(0.5, 0, -0.05)}, "Fingertip z .* outside the workspace"),
        ("go_to_pose", {"pose": down(0.85, 0.5, 0.3)}, "out of reach"),
        ("go_to_pose", {"pose": down(-0.7, 0, 0.1)}, "step limit"),
        ("go_to_pose", {"pose": down(NAN, 0, 0.2)}, "pose.position .* finite"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2, yaw=NAN)}, "pose.rotation .* finite"),
        ("go_to_pose", {"pose": down("0.5", 0, 0.2)}, "pose.position"),
        (
            "go_to_pose",
            {"pose": {**down(0.5, 0, 0.2), "rotation": dict.fromkeys("wxyz", 0)}},
            "not a rotation",
        ),
        (
            "go_to_pose",
            {"pose": {**down(0.5, 0, 0.2), "rotation": {"w": 1, "x": 3.14, "y": 0, "z": 0}}},
            "unit quaternion",
        ),
        ("go_to_pose", {"pose": down(500, 0, 200)}, "outside the workspace"),
        ("go_to_pose", {"pose": down(0.5, 0, True)}, "pose.position"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "z_approach": True}, "z_approach"),
        ("move_to_joints", {"joint_config": np.degrees(HOME)}, "joint limits"),
        ("close_gripper", {"settle_steps": 1e9}, "over an hour"),
        ("enable_video", {"enabled": "false"}, "true or false"),
        ("go_to_pose", {"pose": [0.5, 0, 0.2]}, "a position and a rotation"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "tolerance": NAN}, "tolerance"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "z_approach": -0.1}, "z_approach"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "tcp_offset": {"x": NAN, "y": 0, "z": 0}}, "tcp_offset"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "max_steps": 3}, "only 3 are allowed"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "max_steps": 3, "nonblocking": True}, "only 3"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "arm_id": 1}, "one arm"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "nonblocking": "false"}, "true or false"),
        ("go_to_pose", {"pose": down(0.5, 0, 0.2), "max_steps": 10**400}, "max_steps"),
        ("move_to_joints", {"joint_config": {"positions": HOME, "names": [["a"], "b"]}}, "names the joints"),
        ("go_to_pose_cartesian", {"pose": down(0.5, 0, float("inf"))}, "finite"),
        ("move_to_joints", {"joint_config": [3.0, *HOME[1:]]}, "panda_joint1 .* joint limits"),
        ("move_to_joints", {"joint_config": [*HOME[:6], -2.8]}, "panda_joint7 .* step limit"),
        ("move_to_joints", {"joint_config": [NAN, *HOME[1:]]}, "7 finite numbers"),
        ("move_to_joints", {"joint_config": HOME[:6]}, "7 finite numbers"),
        (
            "move_to_joints",
            {"joint_config": {"positions": HOME, "names": list("abcdefg")}},
            "names the joints",
        ),
        ("move_to_joints", {"joint_config": INTO_TABLE}, "outside the workspace"),
        ("execute_trajectory", {"trajectory": {"waypoints": []}}, "no waypoints"),
        ("execute_trajectory", {"trajectory": {"waypoints": [HOME + 0.1, HOME * NAN]}}, "waypoint 1"),
        ("execute_trajectory", {"trajectory": {"waypoints": [INTO_TABLE, HOME]}}, "outside the workspace"),
        ("go_to_pose", {"pose": {**down(0.4, 0, 0.4), "frame": "cam"}}, "pose has the unknown key 'frame'"),
        ("go_to_pose_cartesian", {"pose": {**down(0.4, 0, 0.4), "frame": "cam"}}, "unknown key 'frame'"),
        (
            "go_to_pose",
            {"pose": down(0.4, 0, 0.4), "tcp_offset": {"x": 0, "y": 0, "z": 0, "unit": "mm"}},
            "tcp_offset has the unknown key 'unit'",
        ),
        ("move_to_joints", {"joint_config": {"positions": HOME, "unit": "deg"}}, "unknown key 'unit'"),
        (
            "execute_trajectory",
            {"trajectory": {"waypoints": [HOME + 0.1, {"positions": HOME, "unit": "deg"}]}},
            "waypoint 1 has the unknown key 'unit'",
        ),
        ("execute_trajectory", {"trajectory": {"waypoints": [HOME], "dt": 1}}, "unknown key 'dt'"),
        ("close_gripper", {"settle_steps": NAN}, "settle_steps"),
        ("step", {"gripper_fraction": NAN}, "gripper_fraction"),
        ("apply_policy_action", {"action": [NAN] * 7}, "7 finite numbers"),
        ("reset", {"seed": -1}, "seed"),
        ("get_camera_pose", {"camera_name": "top"}, "scene, wrist"),
    ],
)
def test_a_bad_request_is_refused_before_anything_moves(still_sim, name, arguments, message):
    with pytest.raises(ToolError, match=message) as refusal:
        getattr(still_sim, name)(**arguments)
    assert refusal.value.tool.endswith(name)
    assert still_sim.arm.episode.ticks == 0


def test_every_tool_takes_arm_id_0_and_refuses_another_before_it_acts(sim):
    required = {
        "pose": down(0.4, 0, 0.4),
        "joint_config": HOME + 0.01,
        "trajectory": {"waypoints": [HOME + 0.02]},
        "camera_name": "wrist",
        "action": [0] * 7,
        "output_path": "clip.gif",
        "poses": [],
        "points": [[0.4, 0, 0.4]],
        "name": "post",
        "obb": {"center": {"x": 1, "y": 1, "z": 1}, "extent": {"x": 0.1, "y": 0.1, "z": 0.1}},
    }
    for method in sim.tools():
        arguments = {
            name: required[name] for name in inspect.signature(method).parameters if name in required
        }
        if method == sim.plan_motion:
            del arguments["pose"]
        sim.enable_video()
        before = sim.arm.episode, sim.arm.episode.ticks
        with pytest.raises(ToolError, match="arm_id is 1, but there is one arm"):
            method(**arguments, arm_id=1)
        assert (sim.arm.episode, sim.arm.episode.ticks) == before
        sim.arm.reset(0)
        sim.add_obstacle("post", required["obb"])
        needs_an_object = method in (sim.move_until_contact, sim.set_held)
        with suppress(ToolError) if needs_an_object else nullcontext():
            method(**arguments, arm_id=0)


def test_an_arm_outside_the_workspace_may_come_back_but_go_no_further(sim):
    sim.arm.limits = attrs.evolve(sim.arm.limits, workspace=((-1, 1), (-1, 1), (0, 0.4)))
    with pytest.raises(ToolError, match="workspace"):
        sim.go_to_pose(down(0.31, 0, 0.55))
    sim.go_to_pose(down(0.35, 0, 0.3))
    assert fingertips(sim)[2] == pytest.approx(0.3, abs=0.002)


def test_an_arm_above_the_workspace_may_not_leave_it_through_the_floor(sim):
    sim.arm.limits = attrs.evolve(sim.arm.limits, workspace=((-1, 1), (-1, 1), (0.01, 0.2)))
    for move in lambda: sim.go_to_pose(down(0.5, 0, -0.05)), lambda: sim.move_to_joints(INTO_TABLE):
        with pytest.raises(ToolError, match=r"Fingertip z would be -.* outside the workspace"):
            move()
    assert sim.arm.episode.ticks == 0


def test_an_arm_below_the_workspace_may_not_come_up_and_go_down_again_elsewhere(sim):
    sim.arm.limits = attrs.evolve(sim.arm.limits, workspace=((-1, 1), (-1, 1), (0.55, 1)))
    with pytest.raises(ToolError, match="outside the workspace"):
        sim.go_to_pose(down(0.4, 0, 0.5), z_approach=0.1)
    assert sim.arm.episode.ticks == 0


@pytest.mark.parametrize("status", ["success", "failure"])
def test_a_nonblocking_move_ends_with_its_run(sim, status):
    inputs = {"pose": down(0.5, 0.3, 0.3), "nonblocking": True}
    nodes = {
        "go": {"type": "tool", "tool": "robot.go_to_pose", "inputs": inputs},
        "end": {"type": "end", "status": status},
    }
    graph = {"version": 3, "nodes": nodes, "edges": [["START", "go"], ["go", "end"]]}
    assert gap.execute(graph, sim, trace=False).exit_status == status
    sim.open_gripper()
    assert sim.arm.joints() == pytest.approx(HOME, abs=0.001)


def test_go_home_is_not_bound_by_the_step_limit(sim):
    sim.move_to_joints(HOME + 0.4)
    sim.arm.limits = attrs.evolve(sim.arm.limits, max_step_rad=0.1)
    assert sim.go_home()["joint_state"]["positions"] == pytest.approx(HOME, abs=0.005)


def test_a_blocked_move_fails_and_stops_pushing(sim):
    x, y, _ = position_of(sim, "bin")
    sim.go_to_pose(down(x, y, 0.2))
    with pytest.raises(ToolError, match=r"blocked|not reached"):
        sim.go_to_pose(down(x, y, 0.02), max_force_n=1e5)
    assert sim.arm.commanded == pytest.approx(sim.arm.joints())


def test_a_blocked_nonblocking_move_fails_the_tool_that_is_passing_the_time(sim):
    sim.go_to_pose(down(0.5, 0.05, 0.1))
    sim.arm.limits = attrs.evolve(sim.arm.limits, workspace=((-1, 1),) * 3)
    sim.go_to_pose(down(0.5, 0.05, -0.1), nonblocking=True, max_force_n=1e5, touch="anything")
    with pytest.raises(ToolError, match="blocked"):
        sim.open_gripper(settle_steps=100)
    assert not sim.arm.following()


@pytest.mark.parametrize("by", ["stop", "token"])
def test_a_stop_ends_the_motion_within_a_tick_and_keeps_the_grip(sim, by):
    pick_up(sim)
    token, last = CancelToken(), sim.arm.episode.ticks + 20
    interrupt = sim.stop if by == "stop" else token.cancel
    after_each_tick(sim, lambda: sim.arm.episode.ticks == last and interrupt())
    with pytest.raises(TaskCancelled):
        sim.go_to_pose(
            down(0.5, 0.3, 0.3),
            ctx=SimpleNamespace(
                cancel_token=token, stepped=lambda *step: None, run=SimpleNamespace(sinks=())
            ),
        )
    assert sim.arm.episode.ticks == last
    stopped_at = fingertips(sim)
    for _ in range(50):
        sim.arm.tick()
    assert fingertips(sim) == pytest.approx(stopped_at, abs=0.003)
    assert position_of(sim, "object_0") == pytest.approx(stopped_at, abs=0.01)


def test_a_stopped_arm_refuses_to_move_until_the_next_run(sim):
    sim.go_to_pose(down(0.5, 0, 0.3), nonblocking=True)
    sim.stop()
    with pytest.raises(TaskCancelled):
        sim.close_gripper()
    sim.begin_run()
    assert sim.close_gripper()["position"] < 0.01
    assert sim.arm.joints() == pytest.approx(HOME, abs=0.001)


def test_motions_from_two_threads_take_turns(sim):
    movers = []
    after_each_tick(sim, lambda: movers.append(threading.current_thread()))
    threads = [threading.Thread(target=sim.go_to_pose, args=(down(0.5, y, 0.3),)) for y in (-0.2, 0.2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(movers) == set(threads)
    assert movers == sorted(movers, key=movers.index)


def test_a_grasp_holds_the_heaviest_object_by_friction_alone(sim):
    episode = sim.arm.episode
    episode.data.body("object_0").xfrc_applied[2] = -9.81 * (0.3 - episode.model.body("object_0").mass[0])
    pick_up(sim)
    grip = position_of(sim, "object_0") - fingertips(sim)
    sim.go_to_pose(down(0.5, 0.3, 0.3))
    assert position_of(sim, "object_0") - fingertips(sim) == pytest.approx(grip, abs=0.002)
    assert 0.4 < sim.get_gripper()["position"] < 0.8
    assert sim.open_gripper()["position"] > 0.99
    assert position_of(sim, "object_0")[2] < 0.1


def test_policy_actions_add_up_and_work_the_gripper(sim):
    start = fingertips(sim)
    for _ in range(5):
        state = sim.apply_policy_action([1, 0, -7, 0, 0, 1, 1])
    assert fingertips(sim) - start == pytest.approx([0.05, 0, -0.05], abs=0.002)
    assert pose_to_matrix(state["ee_pose"])[1, 0] == pytest.approx(np.sin(0.25), abs=0.01)
    assert state["gripper_fraction"] < 0.05
