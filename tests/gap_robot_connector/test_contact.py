import numpy as np
import pytest

from gap.errors import ToolError
from gap_robot_connector.sim.description import PANDA
from tests.gap_robot_connector.helpers import down, fingertips, pick_up

TURNED = [0.2, *PANDA.home[1:]]
MOTIONS = {
    "go_to_pose": [down(0.35, 0, 0.45)],
    "go_to_pose_cartesian": [down(0.35, 0, 0.45)],
    "move_to_joints": [PANDA.home],
    "execute_trajectory": [{"waypoints": [PANDA.home]}],
    "go_home": [],
}


def vector(vec3):
    return np.array([vec3[axis] for axis in "xyz"])


@pytest.mark.parametrize("name", MOTIONS)
def test_every_motion_takes_a_speed_and_a_force_limit(sim, name):
    move, episode, ticks = getattr(sim, name), sim.arm.episode, []
    for speed in 1, 0.5:
        sim.move_to_joints(TURNED)
        began = episode.ticks
        move(*MOTIONS[name], speed=speed)
        ticks.append(episode.ticks - began)
    assert ticks[1] == pytest.approx(2 * ticks[0], abs=5)
    with pytest.raises(ToolError, match=r"speed is 50\. Give a fraction"):
        move(*MOTIONS[name], speed=50)
    sim.move_to_joints(TURNED)
    episode.data.body("arm/hand").xfrc_applied[0] = 10
    with pytest.raises(ToolError, match="10 N"):
        move(*MOTIONS[name], max_force_n=8)


def test_a_straight_move_takes_an_offset_and_an_approach(sim):
    sim.go_to_pose_cartesian(down(0.4, 0, 0.3), tcp_offset={"x": 0, "y": 0, "z": 0.05}, z_approach=0.02)
    assert fingertips(sim) == pytest.approx([0.4, 0, 0.35], abs=0.002)


def test_the_wrench_is_the_weight_of_what_is_held(sim):
    assert vector(sim.go_home()["wrench"]["force"]) == pytest.approx([0, 0, 0], abs=1e-6)
    pick_up(sim)
    weight_n = 9.81 * sim.arm.episode.model.body("object_0").mass[0]
    wrench = sim.go_to_pose(down(0.5, 0, 0.2), speed=0.5)["wrench"]
    assert vector(wrench["force"]) == pytest.approx([0, 0, -weight_n], abs=0.1)
    assert vector(wrench["torque"]) == pytest.approx([0, 0, 0], abs=0.02)
