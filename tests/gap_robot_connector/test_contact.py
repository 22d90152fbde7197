import re
from contextlib import suppress
from types import SimpleNamespace

import attrs
import mujoco
import numpy as np
import pytest

import gap
from gap.errors import ToolError
from gap_robot_connector.arm import TICK_S, Arm
from gap_robot_connector.connector import RobotConnector
from gap_robot_connector.sim.description import PANDA
from tests.gap_robot_connector.helpers import after_each_tick, down, fingertips, pick_up, position_of

TURNED = [0.3, *PANDA.home[1:]]
MOTIONS = {
    "go_to_pose": [down(0.35, 0, 0.45)],
    "go_to_pose_cartesian": [down(0.35, 0, 0.45)],
    "move_compliantly": [down(0.35, 0, 0.45)],
    "move_to_joints": [PANDA.home],
    "execute_trajectory": [{"waypoints": [PANDA.home]}],
    "go_home": [],
}


def vector(vec3):
    return np.array([vec3[axis] for axis in "xyz"])


def push(sim, body, force):
    sim.arm.episode.data.body(body).xfrc_applied[:3] = force


@pytest.mark.parametrize("name", MOTIONS)
def test_every_motion_takes_a_speed_and_a_force_limit(sim, name):
    move, joints = getattr(sim, name), []
    with pytest.raises(ToolError, match=r"speed is 50\. Give a fraction"):
        move(*MOTIONS[name], speed=50)
    sim.move_to_joints(TURNED)
    after_each_tick(sim, lambda: sim.arm.following() and joints.append(sim.arm.commanded))
    move(*MOTIONS[name], speed=0.2)
    turn_rad = np.abs(np.diff(joints, axis=0)).max()
    shift_m = np.linalg.norm(
        np.diff(sim.arm.kinematics.fingertips(np.array(joints))[:, :3, 3], axis=0), axis=1
    ).max()
    assert max(turn_rad / 1.5, shift_m / 0.6) / TICK_S == pytest.approx(0.2, rel=0.02)
    sim.move_to_joints(TURNED)
    push(sim, "arm/hand", [10, 0, 0])
    with pytest.raises(ToolError, match=r"10 N on the hand .* direction \(1.00, 0.00, 0.00\)"):
        move(*MOTIONS[name], max_force_n=8)


def test_a_straight_move_takes_an_offset_and_an_approach(sim):
    sim.go_to_pose_cartesian(down(0.4, 0, 0.3), tcp_offset={"x": 0, "y": 0, "z": 0.05}, z_approach=0.02)
    assert fingertips(sim) == pytest.approx([0.4, 0, 0.35], abs=0.002)


def test_the_wrench_is_the_weight_of_what_is_held(sim):
    assert vector(sim.go_home()["wrench"]["force"]) == pytest.approx([0, 0, 0], abs=1e-6)
    pick_up(sim)
    sim.close_gripper(settle_steps=5)
    weight_n = 9.81 * sim.arm.episode.model.body("object_0").mass[0]
    assert vector(sim.get_wrench()["force"]) == pytest.approx([0, 0, -weight_n], abs=0.02)
    assert vector(sim.get_wrench()["torque"]) == pytest.approx([0, 0, 0], abs=0.005)
    about_a_tool = sim.get_wrench(tcp_offset={"x": 0.1, "y": 0, "z": 0})["torque"]
    assert vector(about_a_tool) == pytest.approx([0, -0.1 * weight_n, 0], abs=0.005)


def test_a_force_halts_a_motion_in_the_step_that_it_arises_and_the_arm_can_then_leave(sim):
    episode = sim.arm.episode
    after_each_tick(sim, lambda: episode.ticks == 10 and push(sim, "arm/hand", [0, -40, 0]))
    moving = []
    after_each_tick(sim, lambda: moving.append(sim.arm.following()))
    with pytest.raises(ToolError, match=r"hit something.* 40 N on the hand near \(0.3.*max_force_n from 30"):
        sim.go_to_pose(down(0.4, 0.3, 0.4))
    assert sum(moving) == 11
    sim.go_home(tolerance=0.02)


@pytest.mark.parametrize("sensor", ["at the wrist", "estimated from the joints"])
def test_a_push_on_the_forearm_halts_a_motion_and_is_located(sim, sensor):
    episode = sim.arm.episode

    def estimated_wrench():
        jacobian = np.empty((6, episode.model.nv))
        mujoco.mj_jacSite(
            episode.model, episode.data, jacobian[:3], jacobian[3:], episode.model.site("arm/fingertips").id
        )
        return np.linalg.pinv(jacobian[:, :7].T) @ sim.arm.external_torques()

    if sensor != "at the wrist":
        sim.arm.wrench = estimated_wrench
    push(sim, "arm/link5", [0, 36, -48])
    with pytest.raises(ToolError, match=r"N on link[45] near") as failure:
        sim.move_to_joints(TURNED)
    size_n, *numbers = map(float, re.findall(r"-?\d+\.\d+|\d+(?= N on)", str(failure.value)))
    assert size_n == pytest.approx(60, rel=0.2)
    assert numbers[:3] == pytest.approx(episode.data.body("arm/link5").xipos, abs=0.08)
    assert numbers[3:] == pytest.approx([0, 0.6, -0.8], abs=0.25)


def test_a_force_that_has_eased_may_not_come_back(sim):
    push(sim, "arm/hand", [0, 0, 60])
    sim.step()
    after_each_tick(sim, lambda: push(sim, "arm/hand", [0, 0, 0 if sim.arm.episode.ticks < 10 else 40]))
    with pytest.raises(ToolError, match="40 N on the hand"):
        sim.move_to_joints(TURNED)


def test_a_force_halts_a_nonblocking_motion_too(sim):
    sim.go_to_pose(down(0.4, 0.3, 0.4), nonblocking=True)
    push(sim, "arm/hand", [0, -40, 0])
    with pytest.raises(ToolError, match="hit something"):
        sim.open_gripper()
    assert not sim.arm.following()


def test_an_object_that_meets_a_surface_just_above_its_target_is_placed_and_one_far_above_is_a_hit(sim):
    x, y, z = position_of(sim, "object_0")
    pick_up(sim)
    sim.go_to_pose(down(x, y, z - 0.008))
    assert sim.world().body("object_0").is_on("table") and sim.world().held_body()
    assert fingertips(sim)[2] > z - 0.006
    sim.go_to_pose(down(x, y, 0.1))
    sim.arm.limits = attrs.evolve(sim.arm.limits, workspace=((-1, 1),) * 3)
    with pytest.raises(ToolError, match=r"hit something.*simulator says that it touches 'table'"):
        sim.go_to_pose(down(x, y, z - 0.04), speed=0.2, touch="anything")


def test_a_move_until_contact_finds_a_surface_and_fails_where_there_is_none(sim):
    box = sim.world().body("object_1")
    sim.close_gripper(settle_steps=20)
    sim.go_to_pose(down(box.x, box.y, box.top_z + 0.025))
    with pytest.raises(ToolError, match="nothing resisted with 5 N"):
        sim.move_until_contact(down(box.x, box.y, box.top_z + 0.02))
    contact = sim.move_until_contact(down(box.x, box.y, 0.011))["contact"]
    assert contact["link"] == "hand" and contact["force"]["z"] >= 5
    assert vector(contact["position"]) == pytest.approx([box.x, box.y, box.top_z], abs=0.015)
    assert fingertips(sim)[2] == pytest.approx(
        box.top_z + 0.0085, abs=0.001
    )  # The pads reach beyond that point.
    with pytest.raises(ToolError, match="nothing resisted"):
        sim.move_until_contact(down(box.x, box.y, box.top_z + 0.015))


def test_the_fingers_open_to_a_width_and_press_with_a_force(sim):
    episode = sim.arm.episode
    x, y, z = position_of(sim, "object_0")
    assert sim.open_gripper(width_m=0.07)["width_m"] == pytest.approx(0.07, abs=5e-4)
    sim.go_to_pose(down(x, y, z), z_approach=0.1)
    for force_n in 4, 30:
        width_m = sim.close_gripper(force_n=force_n)["width_m"]
        assert width_m == pytest.approx(2 * sim.world().body("object_0").half_size[0], abs=0.001)
        assert -episode.data.joint("arm/panda_finger_joint1").qfrc_actuator[0] == pytest.approx(
            force_n, rel=0.02
        )
    with pytest.raises(ToolError, match="gives at most 35 N"):
        sim.close_gripper(force_n=60)
    with pytest.raises(ToolError, match=r"opens to 0\.080 m"):
        sim.open_gripper(width_m=50)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_compliant_pull_opens_a_drawer_whose_axis_is_10_degrees_off_and_a_stiff_one_does_not(seed):
    with gap.connector.sim("drawer", seed=seed) as sim:
        x, y, z = sim.world().body("knob").position
        sim.go_to_pose(down(x, y, z + 0.005), z_approach=0.1)
        sim.close_gripper(settle_steps=25)
        grasped, pulled, forces = sim.snapshot(), down(x - 0.15, y, z + 0.005), []
        with suppress(ToolError):  # It is halted, or else the knob is torn from its fingers.
            sim.go_to_pose_cartesian(pulled)
        assert not sim.check_success()["task_completed"]
        sim.restore(grasped)
        after_each_tick(sim, lambda: forces.append(np.linalg.norm(sim.arm.wrench()[:3])))
        sim.move_compliantly(pulled)
        assert sim.check_success()["task_completed"] and max(forces) < 15
        assert abs(fingertips(sim)[1] - y) == pytest.approx(0.15 * np.tan(np.radians(10)), abs=0.002)
        with pytest.raises(ToolError, match="slipped out"):  # The drawer comes to its stop.
            sim.move_compliantly(down(x - 0.25, fingertips(sim)[1], z + 0.005))


def test_an_arm_with_none_of_the_optional_parts_moves_and_refuses_what_needs_them(sim):
    names = [name for name in vars(Arm) if not name.startswith("_")]
    plain = RobotConnector(SimpleNamespace(**{name: getattr(sim.arm, name) for name in names}))
    assert "wrench" not in plain.move_to_joints(TURNED)
    ticks = sim.arm.episode.ticks
    for request, message in (
        (plain.get_wrench, "needs a force sensor"),
        (lambda: plain.go_home(max_force_n=10), "needs a force sensor"),
        (lambda: plain.move_until_contact(down(0.4, 0, 0.4)), "needs a force sensor"),
        (lambda: plain.move_compliantly(down(0.4, 0, 0.4)), "no compliant mode"),
        (lambda: plain.open_gripper(width_m=0.02), "width is not known"),
        (lambda: plain.close_gripper(force_n=20), "force cannot be chosen"),
    ):
        with pytest.raises(ToolError, match=message):
            request()
    assert sim.arm.episode.ticks == ticks


def test_a_speed_of_zero_is_not_taken_for_full_speed(sim):
    with pytest.raises(ToolError, match=r"speed is 0\. Give a fraction"):
        sim.go_home(speed=0)
