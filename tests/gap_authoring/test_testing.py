import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap.errors import GraspFailed, TaskCancelled, ToolError
from gap.testing import FakeContext, assert_graph_valid, make_test_observation
from gap_geometry import tools as geometry
from tests.graphs import NOOP, call, tools_of, workflow


def test_a_fake_context_answers_and_remembers():
    ctx = FakeContext({"a.fixed": {"n": 1}, "a.double": lambda n, name: 2 * n})
    assert ctx.tool("a.fixed") == {"n": 1}
    assert ctx.tool("a.double", n=4, name="x") == 8
    ctx.publish(3)
    assert [each.tool for each in ctx.calls] == ["a.fixed", "a.double"]
    assert ctx.calls_to("a.double")[0].kwargs == {"n": 4, "name": "x"}
    assert (ctx.call_count("a.fixed"), ctx.call_count("a.other"), ctx.published) == (1, 0, [3])


def test_a_fake_context_raises_for_an_unlisted_tool_or_a_listed_error():
    ctx = FakeContext({"robot.close_gripper": GraspFailed("empty")})
    with pytest.raises(ToolError, match=r"Did you mean 'robot\.close_gripper'"):
        ctx.tool("robot.close_griper")
    with pytest.raises(GraspFailed):
        ctx.tool("robot.close_gripper")


def test_a_cancelled_fake_context_refuses_calls_as_a_real_one_does():
    ctx = FakeContext({"a.b": 1})
    ctx.cancel_token.cancel()
    with pytest.raises(TaskCancelled):
        ctx.tool("a.b")
    with pytest.raises(TaskCancelled):
        ctx.publish(1)


def points_of(mask, camera):
    cloud = geometry.mask_to_world_points(mask, camera["depth"], camera["intrinsics"], camera["pose"])
    return cloud["points"]["points"]


@settings(max_examples=20)
@given(
    st.tuples(st.floats(-1, 1), st.floats(-1, 1)),
    st.tuples(*[st.floats(0.03, 0.2)] * 3),
    st.sampled_from([(120, 160), (91, 61)]),
)
def test_the_pixels_of_a_box_lie_on_it_and_the_rest_on_the_table(place, size, image_hw):
    centre = np.array([*place, size[2] / 2])
    observation, truth = make_test_observation([("box", centre, size)], image_hw=image_hw)
    camera, mask = observation["cameras"][0], truth["box"]["mask"]
    assert mask.dtype == bool and mask.shape == camera["depth"].shape == image_hw
    assert (camera["rgb"].dtype, camera["depth"].dtype) == (np.uint8, np.float32)
    assert mask.any() and mask.sum() == mask[1:-1, 1:-1].sum()
    outside_m = (np.abs(points_of(mask, camera) - centre) - np.array(size) / 2).max(axis=1)
    assert np.abs(outside_m).max() < 1e-5
    assert np.abs(points_of(~mask, camera)[:, 2]).max() < 1e-5


def test_a_nearer_box_hides_a_farther_one_and_each_has_its_colour():
    boxes = [("top", (0.5, 0, 0.06), (0.04,) * 3), ("base", (0.5, 0, 0.02), (0.1, 0.1, 0.04))]
    observation, truth = make_test_observation(boxes)
    camera = observation["cameras"][0]
    assert not (truth["top"]["mask"] & truth["base"]["mask"]).any()
    assert points_of(truth["top"]["mask"], camera)[:, 2].min() > 0.0399
    for each in truth.values():
        assert ((camera["rgb"] == each["color"]).all(axis=-1) == each["mask"]).all()


def test_an_empty_table_is_a_scene_and_a_flat_box_is_not():
    assert make_test_observation([])[1] == {}
    with pytest.raises(ValueError, match="sizes above zero"):
        make_test_observation([("a", (0, 0, 0), (1, 1, 0))])


def test_assert_graph_valid_lists_every_error():
    assert_graph_valid(workflow({"a": call("robot.go_home")}))
    assert_graph_valid(workflow({"a": call("t.mine")}), tools=tools_of(mine=lambda: None))
    with pytest.raises(AssertionError, match=r"(?s)(?=.*W4)(?=.*t\.mine)"):
        assert_graph_valid(workflow({"a": call("t.mine"), "stray": NOOP}, "START a done; stray done"))
    with pytest.raises(AssertionError, match="There is no nowhere"):
        assert_graph_valid("nowhere")


def test_it_needs_no_test_runner():
    code = "import sys, gap.testing; assert 'pytest' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_list_of_responses_gives_one_for_each_call():
    ctx = FakeContext({"a.b": [1, lambda n: [n], GraspFailed("empty")]})
    assert [ctx.tool("a.b", n=5) for _ in range(2)] == [1, [5]]
    with pytest.raises(GraspFailed):
        ctx.tool("a.b")
    with pytest.raises(ToolError, match="call 4, and its list has 3"):
        ctx.tool("a.b")


def test_an_observations_objects_may_be_given_by_keyword():
    _, truth = make_test_observation(objects=[("mug", (0.5, 0, 0.03), (0.05, 0.05, 0.06))])
    assert truth["mug"]["mask"].any()


def test_a_pose_is_made_of_plain_floats_with_w_first():
    pose = gap.types.make_pose(np.array([1, 2, 3], np.float32), [0, 1, 0, 0])
    assert pose == {"position": {"x": 1, "y": 2, "z": 3}, "rotation": {"w": 0, "x": 1, "y": 0, "z": 0}}
    assert type(pose["position"]["x"]) is float
