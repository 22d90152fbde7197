import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import gap_codec as codec
from gap.errors import PipelineError
from gap.runtime.verify import Body, Robot, World

CUBE = (0.02, 0.02, 0.02)
TABLE = Body("table", (0, 0, -0.02), (1, 1, 0.02))
# Long in x, then turned by 45 degrees.
BIN = Body("bin", (0.5, 0, 0.035), (0.12, 0.05, 0.035), (np.cos(np.pi / 8), 0, 0, np.sin(np.pi / 8)))


def world_with(position, gripper=0.5, **fields):
    robot = Robot((0, 0, 0.2), gripper, ("left", "right"))
    return World([TABLE, BIN, Body("cube", position, CUBE, **fields)], robot)


def test_bodies_are_found_by_name():
    world = world_with((0, 0, 0.02))
    assert world.body_names() == ["table", "bin", "cube"]
    assert world.has_body("cube") and not world.has_body("ball")
    with pytest.raises(PipelineError, match="Did you mean 'cube'"):
        world.body("cub")


@pytest.mark.parametrize(
    ("position", "inside"),
    [
        ((0.5, 0, 0.025), True),
        ((0.57, 0.07, 0.025), True),
        ((0.57, -0.07, 0.025), False),
        ((0.5, 0, 0.09), False),
        ((0.5, 0, 0.2), False),
        ((0.5, 0, -0.5), False),
    ],
    ids=["middle", "far end", "beside the turned bin", "level with the rim", "above", "under the table"],
)
def test_being_in_a_container_follows_its_turned_outline_and_its_rim(position, inside):
    world = world_with(position)
    assert world.body("cube").is_in("bin") is inside
    assert world.body("cube").is_in(world.body("bin")) is inside
    assert world.body("bin").contains("cube") is inside


def test_nothing_is_in_itself():
    assert not world_with((0, 0, 0)).body("bin").is_in("bin")


def test_being_on_needs_contact_from_above_and_being_above_does_not():
    resting = world_with((0, 0, 0.0199), contacts=["table"]).body("cube")
    hovering = world_with((0, 0, 0.025)).body("cube")
    leaning = world_with((0.5, 0.1, 0.02), contacts=["bin"]).body("cube")
    assert resting.is_on("table") and resting.is_above("table")
    assert hovering.is_above("table") and not hovering.is_on("table")
    assert not hovering.is_above("bin") and not leaning.is_on("bin")


def test_a_round_top_has_no_corners():
    plate = Body("plate", (0, 0, 0), (0.1, 0.1, 0.01), shape="cylinder")
    assert Body("a", (0.09, 0, 0.1), CUBE).is_above(plate)
    assert not Body("a", (0.09, 0.09, 0.1), CUBE).is_above(plate)


def test_a_grasp_needs_every_finger():
    assert world_with((0, 0, 0.2), contacts=["left", "right"]).held_body().name == "cube"
    assert world_with((0, 0, 0.2), contacts=["left", "table"]).held_body() is None
    assert not World([TABLE], Robot((0, 0, 0), 0)).body("table").is_grasped()


def test_the_gripper_is_neither_open_nor_closed_around_an_object():
    robots = [world_with((0, 0, 0), gripper).robot() for gripper in (0, 0.5, 1)]
    assert [robot.gripper_is_closed() for robot in robots] == [True, False, False]
    assert [robot.gripper_is_open() for robot in robots] == [False, False, True]
    assert robots[0].ee_position.tolist() == [0, 0, 0.2]


def test_a_body_that_moves_or_spins_is_not_settled():
    assert world_with((0, 0, 0)).body("cube").is_settled()
    assert not world_with((0, 0, 0), linear_velocity=(0, 0.1, 0)).body("cube").is_settled()
    assert not world_with((0, 0, 0), angular_velocity=(0, 0, 2)).body("cube").is_settled()


def test_distance_is_between_centres():
    cube = world_with((0.5, 0.3, 0.435)).body("cube")
    assert (cube.distance_to("bin"), cube.xy_distance_to("bin")) == pytest.approx((0.5, 0.3))
    assert (cube.x, cube.y, cube.z, cube.xy.tolist()) == (0.5, 0.3, 0.435, [0.5, 0.3])


@settings(max_examples=25)
@given(st.tuples(*[st.floats(-3, 3)] * 3))
def test_top_and_bottom_are_those_of_the_turned_surface(turn):
    rotation, half = Rotation.from_rotvec(turn), np.array([0.03, 0.03, 0.05])
    angles = np.linspace(0, 2 * np.pi, 2000)
    surfaces = {
        "box": np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T * half,
        "cylinder": np.array([(np.cos(a), np.sin(a), z) for a in angles for z in (-1, 1)]) * half,
    }
    quaternion = np.roll(rotation.as_quat(), 1)
    for shape, points in surfaces.items():
        body, heights = Body("a", (0, 0, 1), half, quaternion, shape), 1 + rotation.apply(points)[:, 2]
        assert (body.bottom_z, body.top_z) == pytest.approx((heights.min(), heights.max()), abs=1e-6)
        turned = body.position + rotation.apply(points)
        assert body.aabb_lower == pytest.approx(turned.min(axis=0), abs=1e-6)
        assert body.aabb_upper == pytest.approx(turned.max(axis=0), abs=1e-6)
    assert Body("a", (0, 0, 1), CUBE, quaternion, "sphere").top_z == pytest.approx(1.02)


def test_a_snapshot_does_not_follow_the_simulator():
    live = np.zeros(3)
    world = world_with(live)
    live += 1
    assert world.body("cube").position.tolist() == [0, 0, 0]


def test_it_survives_the_codec_and_json():
    data = world_with((0, 0, 0.2), contacts={"left", "right"}, joints={"lid": np.float32(1)}).to_data()
    for copy in (codec.unpack(codec.pack(data)), json.loads(json.dumps(data))):
        assert World.from_data(copy).to_data() == data


@pytest.mark.parametrize(("version", "joints"), [(1, {}), (2, {"lid": 0.25})])
def test_a_stored_world_of_each_format_opens_and_a_later_one_is_refused(version, joints):
    data = json.loads((Path(__file__).parent / f"world-{version}.json").read_text())
    cube = World.from_data(data).held_body()
    assert cube.is_above("table") and cube.joints == joints
    assert ("table" in cube.touched) == (version > 1)
    with pytest.raises(PipelineError, match="format 3"):
        World.from_data(data | {"version": 3})
