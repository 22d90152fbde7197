"""The motions that franky is given, replayed through ruckig at 1 kHz as franky does. `pytest -s` prints the peaks."""

from types import SimpleNamespace

import numpy as np
import pytest

import gap
from gap.types import pose_to_matrix
from gap_robot_connector import paths
from gap_robot_connector.franka.cell import Cell
from tests.gap_robot_connector.helpers import FR3_LIMITS, down, peaks_of, reversal_of

franky = pytest.importorskip("franky")
ruckig = pytest.importorskip("ruckig")
motions = pytest.importorskip("gap_robot_connector.franka.motions")

CELLS = {"default": Cell(), "fastest": Cell(joint_speed_rad_s=0.6, tip_speed_m_s=0.3)}
STATE_AGE_MS = 3
"""From reading the arm's velocity to the first command of the stop."""


def replay(motion, start, cell):
    """The position, velocity and acceleration of each joint, for each millisecond from the state `start`."""
    generator, trajectory, given = ruckig.Ruckig(7), ruckig.Trajectory(7), ruckig.InputParameter(7)
    states = [start]
    for waypoint in motion.waypoints:
        origin = start[0] if waypoint.reference_type == franky.ReferenceType.Relative else 0
        given.current_position, given.current_velocity, given.current_acceleration = states[-1]
        given.target_position = origin + waypoint.target.position
        given.target_velocity = waypoint.target.velocity
        part = waypoint.relative_dynamics_factor * motion.relative_dynamics_factor
        given.max_velocity = [part.velocity * motions.SPEED_HEADROOM * cell.joint_speed_rad_s] * 7
        given.max_acceleration = [part.acceleration * motions.MAX_ACCELERATION_RAD_S2] * 7
        given.max_jerk = [part.jerk * motions.MAX_JERK_RAD_S3] * 7
        if part.max_dynamics:
            given.synchronization = ruckig.Synchronization.TimeIfNecessary
        else:
            given.minimum_duration = waypoint.minimum_time.to_sec()
        assert generator.calculate(given, trajectory) == ruckig.Result.Working
        states += [trajectory.at_time(ms / 1000) for ms in range(1, int(trajectory.duration * 1000) + 2)]
    return np.array(states)


@pytest.fixture(scope="module")
def panda():
    with gap.connector.sim() as sim:
        yield sim.arm


@pytest.fixture(scope="module", params=CELLS)
def replayed(request, panda):
    """The cell, and its paths with their replays: straight lines, all joints at once, corners, full speed, a tiny step."""
    cell, home = CELLS[request.param], panda.home
    arm = SimpleNamespace(kinematics=panda.kinematics, limits=cell.limits)
    above, target = (pose_to_matrix(down(0.4, 0.1, z, yaw=0.5)) for z in (0.45, 0.38))
    wrist = np.eye(7)[6], np.eye(7)[4]
    # The sharpest corners that are taken without resting, and one that is not.
    zigzag = np.cumsum([0.12 * (wrist[0] + side * 0.3 * wrist[1]) for side in (0, 1, -1, 1, -1)], axis=0)
    routes = [
        [0.4 * np.array([1, 1, -1, 1, 1, 1, -1])],
        [*zigzag, zigzag[-2]],
        [0.5 * wrist[0]],
        [1e-4 * wrist[0]],
    ]
    timed = [
        paths.through_poses(arm, home, [above, target]),
        *(paths.through_joints(arm, np.vstack([home, home + route])) for route in routes),
    ]
    at_rest = np.vstack([home, np.zeros((2, 7))])
    return cell, [(path, replay(motions.path_motion(path), at_rest, cell)) for path in timed]


def test_motions_stay_within_the_fr3s_limits_and_on_their_paths(replayed, panda):
    cell, replays = replayed
    peaks = np.max([peaks_of(states[:, 0]) for _, states in replays], axis=0)
    off_path_rad = 0
    for path, states in replays:
        assert states[-1, :2] == pytest.approx(np.array([path[-1], np.zeros(7)]), abs=1e-6)
        route = paths.subdivided(path, 0.001)
        off_path_rad = max(off_path_rad, *(np.abs(route - q).max(axis=1).min() for q in states[::10, 0]))
    print(
        f"\nMotions at {cell.joint_speed_rad_s} rad/s: peaks {peaks.round(2).tolist()}, off path {off_path_rad:.4f} rad"
    )
    assert (peaks <= 0.41 * FR3_LIMITS).all()
    assert off_path_rad < 0.01


def test_a_stop_at_any_moment_stays_within_the_fr3s_limits_and_does_not_drive_back(replayed, panda):
    cell, replays = replayed
    peaks, reversal_rad, travel_m, longest_ms = np.zeros(3), 0, 0, 0
    for _, states in replays:
        for ms in range(STATE_AGE_MS, len(states), 29):
            stop = replay(motions.braking_motion(states[ms - STATE_AGE_MS, 1]), states[ms], cell)
            assert stop[-1, 1:] == pytest.approx(0, abs=1e-6)
            peaks = np.maximum(peaks, peaks_of(np.vstack([states[ms - STATE_AGE_MS : ms, 0], stop[:, 0]])))
            reversal_rad = max(reversal_rad, reversal_of(stop[:, 0]))
            first, last = panda.kinematics.fingertips(stop[[0, -1], 0])
            travel_m = max(travel_m, paths.pose_distance(first, last)[0])
            longest_ms = max(longest_ms, len(stop))
    print(
        f"\nStops at {cell.joint_speed_rad_s} rad/s: peaks {peaks.round(2).tolist()}, back {reversal_rad:.5f} rad, "
        f"fingertips travel {travel_m * 1000:.1f} mm in {longest_ms} ms"
    )
    assert (peaks <= 0.41 * FR3_LIMITS).all()
    assert reversal_rad < 0.001
    assert travel_m < 0.1 * cell.tip_speed_m_s
