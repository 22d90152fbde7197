import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gap_motion import InverseKinematics


def within(chain, rows):
    return ((chain.lower <= rows) & (rows <= chain.upper)).all()


def assert_straight(chain, start, rows, target, turning=True):
    assert rows is not None and within(chain, rows)
    path = np.vstack([start, rows])
    poses = chain.fingertips(np.linspace(path[:-1], path[1:], 7, axis=1).reshape(-1, len(start)))
    assert poses[-1] == pytest.approx(target, abs=1e-3)
    way, offsets = target[:3, 3] - poses[0, :3, 3], poses[:, :3, 3] - poses[0, :3, 3]
    parts = offsets @ way / (way @ way)
    assert np.linalg.norm(offsets - parts[:, None] * way, axis=1).max() < 3e-4
    if turning:
        turns = Rotation.from_matrix(poses[0, :3, :3].T @ poses[:, :3, :3]).as_rotvec()
        assert turns == pytest.approx(parts[:, None] * turns[-1], abs=0.02)


def test_every_reachable_pose_is_found_within_the_limits(robot):
    chain, inverse = robot.chain, InverseKinematics(robot.chain, robot.home)
    targets = chain.fingertips(robot.random(300))
    found = np.array([inverse.solve(target, robot.home) for target in targets])
    assert within(chain, found)
    assert chain.fingertips(found)[:, :3, 3] == pytest.approx(targets[:, :3, 3], abs=1e-4)
    assert chain.fingertips(found) == pytest.approx(targets, abs=1e-3)


def test_the_solution_is_no_farther_than_a_known_one_nearby(robot):
    chain, inverse, known = robot.chain, InverseKinematics(robot.chain, robot.home), robot.random(100)
    starts = np.clip(known + np.random.default_rng(1).normal(0, 0.15, known.shape), chain.lower, chain.upper)
    for joints, target, start in zip(known, chain.fingertips(known), starts, strict=True):
        assert np.linalg.norm(inverse.solve(target, start) - start) < np.linalg.norm(joints - start) + 0.02


def test_a_joint_that_turns_twice_round_stays_on_its_turn(ur5e):
    near = ur5e.home + 2 * np.pi * np.array([-1, 0, 0, 0, 1, 1])
    target = ur5e.chain.fingertips([ur5e.home + 0.1])[0]
    assert InverseKinematics(ur5e.chain).solve(target, near) == pytest.approx(near + 0.1, abs=1e-3)


def test_the_eight_solutions_of_a_ur5e_come_nearest_first_and_repeat(ur5e):
    inverse, target = InverseKinematics(ur5e.chain), ur5e.chain.fingertips([ur5e.home])[0]
    rows = inverse.solutions(target, ur5e.home, count=20)
    assert len(rows) == 8 and ur5e.chain.fingertips(rows) == pytest.approx(
        np.tile(target, (8, 1, 1)), abs=1e-3
    )
    assert (np.diff(np.linalg.norm(rows - ur5e.home, axis=1)) > 0).all()
    assert np.array_equal(rows, inverse.solutions(target, ur5e.home, count=20))


@pytest.mark.parametrize("away_m", [3, 1e300])
def test_a_pose_out_of_reach_has_no_solution_and_no_line(robot, away_m):
    inverse, target = InverseKinematics(robot.chain), (away_m, 0, 0)
    assert inverse.solve(target, robot.home) is None and inverse.line(target, robot.home) is None
    assert inverse.solutions(target, robot.home).shape == (0, len(robot.home))


def test_five_joints_reach_the_position_and_the_rotation_only_within_the_tolerance(odd):
    target = odd.chain.fingertips([odd.home])[0]
    target[:3, :3] = Rotation.from_rotvec([0, 0, 0.04]).as_matrix() @ target[:3, :3]
    assert InverseKinematics(odd.chain).solve(target, odd.home) is None
    joints = InverseKinematics(odd.chain, tolerance_rad=0.05).solve(target, odd.home)
    assert odd.chain.fingertips([joints])[0, :3, 3] == pytest.approx(target[:3, 3], abs=1e-4)


def test_lines_are_straight_and_turn_evenly(robot):
    chain, inverse = robot.chain, InverseKinematics(robot.chain, robot.home)
    spread = 0.4 if len(robot.home) > 5 else 0.2  # The odd arm's shoulder is singular at 0.3.
    moves = np.random.default_rng(0).uniform(-spread, spread, (20, len(robot.home)))
    ends = np.clip(robot.home + moves, chain.lower, chain.upper)
    for target in chain.fingertips(ends):
        assert_straight(
            chain, robot.home, inverse.line(target, robot.home), target, turning=len(robot.home) > 5
        )


@pytest.mark.parametrize("joint", [0, 2, 6])
def test_a_line_stays_straight_when_a_joint_meets_its_limit(panda, joint):
    chain, start = panda.chain, np.array([0, 0.3, 0, -2, 0, 2.2, 0.8])
    start[joint] = chain.upper[joint] - 0.02
    beyond = start + 0.2 * np.eye(7)[joint] + [0, 0, 0, 0.1, 0, 0, 0]
    target = chain.fingertips([beyond])[0]
    assert_straight(chain, start, InverseKinematics(chain, panda.home).line(target, start), target)


def test_a_line_stays_straight_as_the_arm_stretches_out(ur5e):
    start, end = np.array([[3, -1, 0.7, -1.2, -1.57, 0], [3, -0.65, 0.08, -0.93, -1.57, 0]])
    target = ur5e.chain.fingertips([end])[0]
    assert_straight(ur5e.chain, start, InverseKinematics(ur5e.chain).line(target, start), target)


def test_a_line_to_where_the_arm_is_moves_nothing(robot):
    start = robot.random(1)[0]
    rows = InverseKinematics(robot.chain, robot.home).line(robot.chain.fingertips([start])[0], start)
    assert rows == pytest.approx(start[None], abs=1e-4)
