"""`stack` and `stow`. These tests read the true poses, to show that either arm can do each task."""

import itertools

import numpy as np
import pytest

import gap
from tests.gap_robot_connector.helpers import down, position_of, put, world_points

ARMS = pytest.mark.parametrize("arm", ["", "ur5e-"])
CUBES = ["blue_cube", "green_cube", "red_cube"]


def yaw_of(body):
    w, _, _, z = body.orientation
    return 2 * np.arctan2(z, w)


def square_with(body):
    """The least turn of the hand that lines it up with a cube's sides."""
    return (yaw_of(body) + np.pi / 4) % (np.pi / 2) - np.pi / 4


def carry(sim, name, place, yaw):
    cube = sim.world().body(name)
    sim.open_gripper(settle_steps=20)
    sim.go_to_pose(down(*cube.position, square_with(cube)), z_approach=0.2)
    sim.close_gripper(settle_steps=30)
    sim.go_to_pose(down(cube.x, cube.y, 0.25, square_with(cube)))
    x, y, z = place
    sim.go_to_pose(down(x, y, z + cube.half_size[2] + 0.002, yaw), z_approach=0.1)
    assert not sim.check_success()["task_completed"]
    sim.open_gripper(settle_steps=20)
    sim.go_to_pose(down(x, y, z + 0.13, yaw))


def slide(sim, by_m):
    """Take the handle from above, and pull the drawer out that far. Give a place in it, and a yaw that fits."""
    yaw = yaw_of(sim.world().body("cabinet"))
    bar, out = position_of(sim, "handle"), -np.array([np.cos(yaw), np.sin(yaw), 0])
    sim.open_gripper(width_m=0.04)
    sim.go_to_pose(down(*bar, yaw - np.pi / 2), z_approach=0.1)
    sim.close_gripper(settle_steps=20)
    sim.move_compliantly(down(*bar + by_m * out, yaw - np.pi / 2))
    sim.open_gripper(width_m=0.04)
    # The hand hides the place that the drawer has left, which may be remembered as full.
    sim.move_compliantly(down(*np.add(position_of(sim, "handle"), (0, 0, 0.1)), yaw - np.pi / 2))
    return bar + (by_m - 0.135) * out, yaw


@ARMS
def test_either_arm_can_stack_the_cubes(arm, seed=0):
    with gap.connector.sim(f"{arm}stack", seed=seed) as sim:
        for lower, upper in itertools.pairwise(CUBES):
            assert f"{upper} does not rest on {lower}" in sim.task_problems()
            base = sim.world().body(lower)
            carry(sim, upper, (base.x, base.y, base.top_z), square_with(base))
        assert sim.check_success() == {"task_completed": True, "reward": 1, "problems": []}


@ARMS
def test_either_arm_can_stow_the_cube(arm, seed=0):
    with gap.connector.sim(f"{arm}stow", seed=seed) as sim:
        assert sim.task_problems() == ["cube is not in the drawer"]
        (x, y, _), yaw = slide(sim, 0.16)
        carry(sim, "cube", (x, y, sim.world().body("drawer").bottom_z + 0.006), yaw)
        (problem,) = sim.task_problems()
        assert problem.startswith("drawer is at 0.1")
        slide(sim, -sim.world().body("drawer").joints["drawer"])
        assert sim.check_success() == {"task_completed": True, "reward": 1, "problems": []}


@pytest.mark.parametrize(
    ("scene", "order", "problems"),
    [
        ("stack", ["blue_cube", "red_cube", "green_cube"], 2),
        ("stack", CUBES[:2], 1),
        ("stack", CUBES, 0),
        ("stow", ["cabinet", "cube"], 1),
    ],
)
def test_only_the_stated_outcome_completes_a_task(scene, order, problems):
    with gap.connector.sim(scene) as sim:
        for lower, upper in itertools.pairwise(order):
            base = sim.world().body(lower)
            put(sim, upper, (base.x, base.y, base.top_z + 0.022))
            sim.open_gripper(settle_steps=15)
        assert len(sim.task_problems()) == problems


@ARMS
@pytest.mark.parametrize(("scene", "names"), [("stack", CUBES), ("stow", ["cube", "handle"])])
def test_each_seed_gives_another_layout_that_the_scene_camera_sees(arm, scene, names, seeds=range(3)):
    places = set()
    with gap.connector.sim(arm + scene) as sim:
        for seed in seeds:
            points = world_points(sim.reset(seed)["observation"]["cameras"][0]).reshape(-1, 3)
            for name in names:
                place = position_of(sim, name)
                assert ((np.linalg.norm(points - place, axis=1) < 0.035) & (points[:, 2] > 0.01)).sum() > 50
                places.add(tuple(place[:2].round(4)))
    assert len(places) == len(seeds) * len(names)
