"""Motions among obstacles. The simulator's true state is only used to judge them."""

from pathlib import Path

import numpy as np
import pytest

import gap
import gap_codec as codec
from gap.errors import PlanningFailed, TaskCancelled, ToolError
from gap_core import hookimpl
from gap_core.events import Note
from gap_motion import plan
from gap_robot_connector import example
from gap_robot_connector.avoidance.declared import Avoid
from gap_robot_connector.connector import RobotConnector
from gap_robot_connector.planners import Planner
from gap_robot_connector.sim.connector import SimConnector
from tests.gap_robot_connector.helpers import down, fingertips, pick_up, position_of, put
from tests.gap_robot_connector.test_scene_files import written
from tests.listener import Listener

LEFT, RIGHT = down(0.5, 0.08, 0.3), down(0.5, -0.25, 0.25)


def box(center, extent):
    return {"center": dict(zip("xyz", center, strict=True)), "extent": dict(zip("xyz", extent, strict=True))}


def touched(sim):
    return {name for name in sim.world().robot().touched if not name.startswith("arm/")}


def near(cloud, position, radius_m=0.04):
    return int((np.linalg.norm(cloud["points"] - position, axis=1) < radius_m).sum())


@pytest.fixture
def walled():
    """The fingertips are on the left of a wall, and lower than its top."""
    with SimConnector("shelf", seed=1) as sim:
        sim.go_to_pose(down(0.45, 0.08, 0.2))
        yield sim


class OtherCameras:
    """The simulated arm, as a driver that can only `observe`, with each depth image changed by a function."""

    def __init__(self, arm, change=lambda depth: depth):
        self._arm, self._change, self.frames = arm, change, 0

    def __getattr__(self, name):
        if name == "look":
            raise AttributeError(name)
        return getattr(self._arm, name)

    def observe(self):
        self.frames += 1
        observation = self._arm.observe()
        for frame in observation["cameras"]:
            before, frame["depth"] = frame["depth"], self._change(frame["depth"])
            if frame["depth"].size > before.size:
                frame["intrinsics"][:2] *= len(frame["depth"]) / len(before)
        return observation


class Simulated(RobotConnector):
    simulated = True


def test_a_move_goes_round_a_wall_that_only_the_cameras_tell_of(walled):
    assert walled.go_to_pose(down(0.45, 0.1, 0.22))["path"] == "straight"
    assert walled.go_to_pose(RIGHT)["path"] == "around"
    assert fingertips(walled) == pytest.approx((0.5, -0.25, 0.25), abs=0.003)
    walled.go_home()
    assert touched(walled) == set()


def test_a_blocked_line_or_trajectory_is_refused_with_its_link_and_place(walled):
    ticks, trajectory = walled.arm.episode.ticks, {"waypoints": [walled.solve_ik(RIGHT)["joint_config"]]}
    with pytest.raises(ToolError, match=r"line is blocked: \w+ would .* at \(0\.\d+, -0\.\d+, 0\.\d+\)"):
        walled.go_to_pose_cartesian(RIGHT)
    with pytest.raises(ToolError, match="trajectory is blocked"):
        walled.execute_trajectory(trajectory)
    verdict = walled.check_motion(trajectory)
    assert not verdict["free"] and verdict["link"] in verdict["reason"]
    assert verdict["position"]["y"] == pytest.approx(position_of(walled, "wall")[1], abs=0.04)
    assert walled.arm.episode.ticks == ticks


def test_a_plan_moves_nothing_and_can_be_followed(walled):
    ticks, planned = walled.arm.episode.ticks, walled.plan_motion(RIGHT)
    assert (planned["path"], walled.arm.episode.ticks) == ("around", ticks)
    assert walled.check_motion(planned["trajectory"])["free"]
    walled.execute_trajectory(planned["trajectory"])
    assert fingertips(walled) == pytest.approx((0.5, -0.25, 0.25), abs=0.005)
    with pytest.raises(PlanningFailed, match="target is blocked"):
        walled.plan_motion(down(*position_of(walled, "wall")[:2], 0.1))


def test_grasps_are_tried_without_moving_at_any_opening(sim):
    x, y, z = position_of(sim, "object_0")
    above, grasp, beside = down(x, y, z + 0.1), down(x, y, z), down(x, y + 0.04, z)
    answer = sim.reachable([[above, grasp, above], grasp, beside, down(2, 0, 0.2), down(0.85, 0.6, 0.2)])
    assert answer["reachable"] == [True, True, False, False, False]
    assert "finger" in answer["reasons"][2] and "out of reach" in answer["reasons"][4]
    assert 0 < answer["turns_rad"][0] < 2 and answer["turns_rad"][2] is None
    assert sim.reachable([grasp], z_approach=0.1, width_m=0.01)["reachable"] == [False]
    assert sim.arm.episode.ticks == 0


def test_a_push_needs_leave_to_touch(sim):
    x, y, _ = before = position_of(sim, "object_1")
    sim.close_gripper(25)
    sim.go_to_pose(down(x - 0.08, y, 0.015), z_approach=0.1)
    with pytest.raises(ToolError, match="say so with `touch`"):
        sim.go_to_pose_cartesian(down(x, y, 0.015))
    sim.go_to_pose_cartesian(
        down(x, y, 0.015), touch=box(before, (0.04, 0.04, 0.04)), speed=0.2, max_force_n=100, tolerance=0.005
    )
    assert position_of(sim, "object_1")[0] > x + 0.01
    # Both ways start in contact, and the first leads through where the object was.
    assert sim.plan_motion(down(x - 0.08, y, 0.015))["path"] == "straight"
    sim.go_home()


@pytest.mark.parametrize(
    ("touch", "message"),
    [
        ("tabel", "Did you mean 'table'"),
        (3, "Give a box"),
        (box((0, 0, 0), (1, -1, 1)), "extent is negative"),
    ],
)
def test_a_mistake_in_touch_is_explained(sim, touch, message):
    for tool in (sim.go_to_pose, sim.plan_motion):
        with pytest.raises(ToolError, match=message):
            tool(LEFT, touch=touch)


def test_what_has_gone_is_forgotten_and_what_is_hidden_is_remembered(sim):
    ball, other = position_of(sim, "object_0"), position_of(sim, "object_1")
    assert near(sim.get_obstacles()["seen"], ball) > 20
    put(sim, "object_0", (-1.5, 0, -0.7))
    sim.step()
    assert near(sim.get_obstacles()["seen"], np.add(ball, (0, 0, 0.02)), 0.025) == 0

    def left_half(depth):
        return np.where(np.arange(depth.shape[1]) < 5, depth, np.nan).astype(np.float32)

    dazzled = Simulated(OtherCameras(sim.arm, left_half))
    assert near(dazzled.get_obstacles()["seen"], other) == 0
    dazzled.restore({**dazzled.snapshot(), "surroundings": sim.snapshot()["surroundings"]})
    assert near(dazzled.get_obstacles()["seen"], other) > 20


def test_a_held_object_leaves_the_map_and_is_kept_clear_also_after_a_restore(sim):
    start = position_of(sim, "object_0")
    pick_up(sim)
    known = sim.get_obstacles()
    assert known["held"]["points"].mean(axis=0) == pytest.approx(position_of(sim, "object_0"), abs=0.015)
    assert near(known["seen"], np.add(start, (0, 0, 0.02)), 0.025) == 0
    sim.add_obstacle("wire", box((0.5, 0, 0.18), (0.001, 0.001, 0.001)))
    with SimConnector("tabletop") as other:
        other.restore(codec.unpack(codec.pack(sim.snapshot())))
        with pytest.raises(ToolError, match=r"the held object would .* the obstacle 'wire'"):
            other.go_to_pose(down(0.5, 0, 0.19))


def test_an_arm_that_starts_inside_an_obstacle_may_leave_it_but_not_come_back(sim):
    sim.go_to_pose(LEFT)
    sim.add_obstacle("glass", box((0.5, 0.08, 0.2), (0.1, 0.1, 0.11)))
    sim.go_home()
    with pytest.raises(ToolError, match="the obstacle 'glass'"):
        sim.go_to_pose(LEFT)
    sim.go_to_pose(LEFT, touch="glass")
    assert sim.remove_obstacle("glass") == {"obstacles": []}
    with pytest.raises(ToolError, match="There is no obstacle 'glass'"):
        sim.remove_obstacle("glass")


def test_an_obstacle_in_millimetres_is_refused(sim):
    with pytest.raises(ToolError, match=r"center is 500 m away\. Give metres"):
        sim.add_obstacle("glass", box((400, 0, 300), (100, 5, 100)))


def caged(sim, timeout_s):
    """A plane from the base outward, which has the arm on one side."""
    arm = Simulated(sim.arm, Avoid(timeout_s=timeout_s))
    arm.go_to_pose(down(0.3, 0.45, 0.3))
    arm.add_obstacle("front", box((1.15, 0, 1), (1, 0.01, 1)))
    arm.add_obstacle("back", box((-1.25, 0, 1), (1, 0.01, 1)))
    arm.add_obstacle("top", box((0, 0, 1.8), (1, 0.01, 1.3)))
    return arm


def test_a_goal_with_no_path_is_refused_when_the_time_is_up(sim):
    arm = caged(sim, timeout_s=0.2)
    with pytest.raises(ToolError, match=r"No way round was found.*the obstacle '(front|top)'"):
        arm.go_to_pose(down(0.3, -0.45, 0.3))


@pytest.mark.parametrize(
    "change",
    [
        lambda depth: depth[:0, :0],
        lambda depth: depth * np.nan,
        lambda depth: depth * 0,
        lambda depth: -depth,
    ],
    ids=["empty", "nan", "zero", "negative"],
)
def test_an_arm_whose_cameras_give_nothing_moves_only_when_told_to_do_without(sim, change):
    arm = Simulated(OtherCameras(sim.arm, change))
    for tool in (arm.go_to_pose, arm.plan_motion):
        with pytest.raises(ToolError, match=r"No camera gives any depth \(scene, wrist\)"):
            tool(LEFT)
    assert arm.go_to_pose(LEFT, touch="anything")["path"] == "straight"


def test_depth_in_millimetres_is_refused(sim):
    arm = Simulated(OtherCameras(sim.arm, lambda depth: (depth * 1000).astype(np.uint16)))
    with pytest.raises(ToolError, match=r"'scene' gives depth as uint16.*in metres"):
        arm.go_to_pose(LEFT)


def test_a_4k_depth_image_shows_the_wall(walled):
    arm = Simulated(OtherCameras(walled.arm, lambda depth: depth.repeat(12, 0).repeat(12, 1)))
    assert arm.plan_motion(RIGHT)["path"] == "around"


@pytest.mark.parametrize(("look", "frames"), [("always", [1, 2, 3, 4]), ("when_blocked", [1, 1, 2, 3])])
def test_frames_are_taken_only_when_needed(sim, look, frames):
    cameras, counts = OtherCameras(sim.arm), []
    arm = Simulated(cameras, Avoid(look=look))
    arm.get_observation()
    arm.go_to_pose(LEFT)
    counts.append(cameras.frames)
    arm.go_to_pose(RIGHT)
    counts.append(cameras.frames)
    x, y, z = position_of(sim, "keep")
    with pytest.raises(ToolError, match="blocked"):
        arm.go_to_pose(down(x, y + 0.04, z))
    counts.append(cameras.frames)
    put(sim, "keep", (-1.5, 0, -0.7))
    arm.open_gripper(1)
    arm.go_to_pose(down(x, y + 0.04, z + 0.01))
    assert [*counts, cameras.frames] == frames


def moving_right(walled, **options):
    move = {"type": "tool", "tool": "robot.go_to_pose", "inputs": {"pose": RIGHT}}
    graph = {
        "version": 3,
        "nodes": {"move": move, "done": {"type": "end", "status": "success"}},
        "edges": [["START", "move"], ["move", "done"]],
    }
    return gap.execute(graph, walled, trace=False, **options)


def planning_with(function):
    class Plugin:
        @hookimpl
        def gap_motion_planners(self):
            return [Planner("mine", function)]

    return {"plugins": [Plugin()], "planner": "mine"}


def test_a_plugin_gives_another_planner_whose_path_is_checked(walled):
    through = moving_right(walled, **planning_with(lambda checker, start, goals, **_: [start, goals[0]]))
    assert "The planner 'mine' gave a path on which" in str(through.error)
    assert "Did you mean 'rrt-connect'" in str(moving_right(walled, planner="rrt-conect").error)
    assert moving_right(walled, **planning_with(plan)).outputs["move"]["path"] == "around"


def test_a_stop_ends_a_search(sim):
    arm = caged(sim, timeout_s=600)
    fingertip = arm.arm.kinematics.fingertip
    arm.arm.kinematics.fingertip = lambda joints: arm.stop() or fingertip(joints)
    with pytest.raises(TaskCancelled):
        arm.go_to_pose(down(0.3, -0.45, 0.3))


def test_the_trace_is_told_of_the_cloud_and_the_path(walled):
    listener = Listener()
    assert moving_right(walled, plugins=[listener]).success
    (note,) = [each.data for each in listener.of(Note) if each.kind == "motion"]
    assert note["path"] == "around" and len(note["seen"]["points"]) > 1000
    assert note["fingertips"][-1] == pytest.approx((0.5, -0.25, 0.25), abs=0.001)


def test_a_scene_file_declares_obstacles():
    window = {"name": "window", **box((0.5, 0.08, 0.3), (0.1, 0.1, 0.01))}
    scene = written(Path("cell"), avoid={"obstacles": [window], "clearance_m": 0.02})
    with gap.connector.sim(scene) as sim, pytest.raises(ToolError, match="the obstacle 'window'"):
        sim.go_to_pose(LEFT)


@pytest.mark.parametrize("seed", [2, 3])
def test_the_shelf_example_puts_the_can_on_the_lower_shelf(seed):
    with gap.connector.sim("shelf", seed=seed) as sim:
        result = gap.execute(example("shelf"), sim, trace=False)
        assert (result.error, sim.check_success()["problems"]) == (None, [])
        assert result.outputs["carry"]["path"] == "around" and touched(sim) == {"can"}
    assert [each.passed for each in result.checkpoint_results] == [True, True]


def test_a_skill_can_ask_the_hands_shape_and_say_what_it_holds():
    with gap.connector.sim("stack") as sim:
        hand, cube = sim.get_hand(), sim.world().body("red_cube")
        assert hand["widths_m"][-1] == pytest.approx(0.08, abs=0.001) == hand["width_m"]
        rod = np.add(cube.position, [(x, 0, z) for x in np.linspace(-0.1, 0.1, 40) for z in (0, 0.01)])
        with pytest.raises(ToolError, match="The fingers hold nothing"):
            sim.set_held(rod)
        sim.go_to_pose(down(*cube.position), z_approach=0.1)
        sim.close_gripper()
        with pytest.raises(ToolError, match="within 1 m of the fingertips"):
            sim.set_held(rod * 1000)
        sim.set_held(np.add(rod, (0, 0, 0.02)))
        sim.go_to_pose(down(cube.x, cube.y, 0.2), touch="anything")
        assert np.ptp(sim.snapshot()["surroundings"]["load"], axis=0).max() == pytest.approx(0.2, abs=0.015)


def test_a_held_object_is_lowered_close_by_the_wall_of_a_bin():
    with gap.connector.sim("tabletop", seed=80252) as sim:
        result = gap.execute(example("pack-bin"), sim, trace=False)
    assert (result.success, result.caught_errors) == (True, [])
