"""`gap export`. Each file is read back by the schemas that it holds."""

import shutil
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import gap
from gap.errors import BadInput
from gap.types import make_pose
from gap_export.export import export
from gap_trace.reader import open_trace
from gap_trace.steps import control_steps
from tests.gap_trace.helpers import SAMPLES, counting_to, loop, one_node, traced
from tests.graphs import WAIT_S, call, cli, ref, tools_of, workflow

MS = 10**6


def exported(trace="trace"):
    """Each topic's times and messages, and the warnings."""
    summary, topics = export(trace, "run.mcap"), defaultdict(dict)
    types, times = get_typestore(Stores.EMPTY), []
    with Path("run.mcap").open("rb") as file:
        for schema, channel, message in make_reader(file).iter_messages(log_time_order=False):
            if schema.name not in types.types:
                types.register(get_types_from_msg(schema.data.decode(), schema.name))
            content = types.deserialize_cdr(message.data, schema.name)
            if header := getattr(content, "header", None):
                assert header.stamp.sec * 10**9 + header.stamp.nanosec == message.log_time
            topics[channel.topic].setdefault(message.log_time, []).append(content)
            times.append(message.log_time)
    assert times == sorted(times) and len(times) == sum(each.messages for each in summary.topics.values())
    return dict(topics), summary.warnings


def contents(topic):
    return [content for at_once in topic.values() for content in at_once]


def frame(shade):
    return {
        "name": "left/eye",
        "rgb": np.full((12, 16, 3), shade, np.uint8),
        "depth": np.full((12, 16), shade / 100, np.float32),
        "intrinsics": np.array([[20.0, 0, 8], [0, 20, 6], [0, 0, 1]]),
        "pose": make_pose((shade, 0, 0), (0, 1, 0, 0)),
    }


def move(ctx, positions, simulated_in_s=0.0):
    for position in positions:
        ctx.stepped(0.02, {"joints": [position]}.copy, simulated_in_s)


def test_the_demo_has_every_step_and_its_depth_images_meet_its_clouds(demo_trace):
    topics, warnings = exported(demo_trace)
    [steps] = control_steps(open_trace(demo_trace))
    assert warnings == []
    for topic, column in ("/joint_states", "joints"), ("/joint_commands", "command"):
        assert [each.position.tolist() for each in contents(topics[topic])] == steps.columns[column].tolist()
    assert tuple(contents(topics["/joint_states"])[0].name) == steps.joint_names
    assert [each.wrench.force.z for each in contents(topics["/wrench"])] == steps.columns["wrench"][
        :, 2
    ].tolist()
    assert {each.position[1] for each in contents(topics["/gripper"])} == {0, 1}
    assert contents(topics["/visits"])[-1].msg == "The run succeeded."
    assert "grasp.close" in [each.data for each in contents(topics["/node"])]

    at_ns, [depth] = next(iter(topics["/cameras/scene/depth"].items()))
    [info] = topics["/cameras/scene/camera_info"][at_ns]
    transforms = (each for message in topics["/tf"][at_ns] for each in message.transforms)
    [placed] = [each.transform for each in transforms if each.child_frame_id == depth.header.frame_id]
    shift, turn = placed.translation, placed.rotation
    pose = gap.types.pose_to_matrix(make_pose((shift.x, shift.y, shift.z), (turn.w, turn.x, turn.y, turn.z)))
    cloud = contents(topics["/nodes/perceive/survey/output_forbidden_cloud"])[0]
    points = cloud.data.view("<f4").reshape(cloud.width, -1)[:, :3]
    x, y, z = ((points - pose[:3, 3]) @ pose[:3, :3] @ info.k.reshape(3, 3).T).T
    seen = depth.data.view("<f4").reshape(depth.height, -1)[
        np.rint(y / z).astype(int), np.rint(x / z).astype(int)
    ]
    assert np.median(np.abs(seen - z)) < 0.01


def test_a_simulated_step_lasts_its_own_duration_however_fast_or_slow_it_ran():
    def a(ctx):
        move(ctx, range(50))
        time.sleep(0.05)
        move(ctx, range(50))

    traced(one_node(), a=a)
    topics, _ = exported()
    times = list(topics["/joint_states"])
    assert np.diff(times) == pytest.approx(20 * MS, abs=2000)
    said = {each.msg: at_ns for at_ns, at_once in topics["/visits"].items() for each in at_once}
    assert said["a@0 began"] < times[0] and times[-1] < said["a@0 finished"]


def test_a_real_arms_steps_keep_the_time_of_day():
    traced(one_node(), a=lambda ctx: move(ctx, range(5), simulated_in_s=None))
    [steps] = control_steps(open_trace("trace"))
    times = [at_ns for at_ns, at_once in exported()[0]["/joint_states"].items() for _ in at_once]
    assert np.array(times) / 1e9 == pytest.approx(steps.times, abs=1e-5, rel=0)


def test_a_frame_is_written_once_at_the_step_in_which_it_was_taken():
    is_looking, has_moved = threading.Event(), threading.Event()

    def look():
        is_looking.set()
        assert has_moved.wait(WAIT_S)
        return {"cameras": [frame(7)], "arms": [{"joint_state": {"positions": [0.3]}}]}

    def go(ctx):
        assert is_looking.wait(WAIT_S)
        move(ctx, np.arange(10) / 10)
        has_moved.set()

    def mark(seen):
        return {"same": seen, "marked": {**seen, "rgb": frame(9)["rgb"]}}

    nodes = {"look": call("t.look"), "go": call("t.go"), "mark": call("t.mark", seen=ref("look.cameras.0"))}
    traced(workflow(nodes, "START look mark done; START go mark"), look=look, go=go, mark=mark)
    topics, _ = exported()
    assert list(topics["/cameras/left_eye/rgb"]) == [list(topics["/joint_states"])[3]]
    assert set(contents(topics["/cameras/left_eye/rgb"])[0].data) == {7}
    assert [topic for topic in topics if topic.startswith("/nodes")] == ["/nodes/mark/output_marked_rgb_rgb"]


def test_masks_and_coloured_clouds_are_written_but_no_table_is_taken_for_a_depth_image():
    cloud = {"points": np.ones((50, 3)), "colors": np.tile([1, 0.5, 0], (50, 1))}
    traced(one_node(), a=lambda: {"m": np.eye(12, dtype=bool), "c": cloud, "path": np.ones((50, 7))})
    topics, _ = exported()
    assert sorted(topics) == ["/node", "/nodes/a/output_c_cloud", "/nodes/a/output_m_mask", "/visits"]
    [mask], [cloud] = contents(topics["/nodes/a/output_m_mask"]), contents(topics["/nodes/a/output_c_cloud"])
    assert (mask.encoding, mask.data[:2].tolist()) == ("mono8", [255, 0])
    assert (cloud.header.frame_id, cloud.data[12:15].tolist()) == ("world", [0, 128, 255])


def test_a_cloud_in_a_cameras_frame_is_not_put_in_the_worlds():
    inputs = {"depth": ref("a.depth"), "intrinsics": ref("a.intrinsics")}
    traced(
        workflow({"a": call("t.a"), "b": call("geometry.depth_to_point_cloud", **inputs)}), a=lambda: frame(7)
    )
    [cloud] = contents(exported()[0]["/nodes/b/output_points_cloud"])
    assert cloud.header.frame_id == "left_eye_optical"


def test_a_child_runs_steps_lie_between_its_parents_and_a_failure_is_an_error():
    def a(ctx):
        move(ctx, [1])
        gap.execute(one_node(), tools=tools_of(a=lambda ctx: move(ctx, [2, 3])))
        move(ctx, [4])
        raise ValueError("No grip on caf\udce9.")

    traced(one_node(), a=a)
    topics, _ = exported()
    assert [each.position[0] for each in contents(topics["/joint_states"])] == [1, 2, 3, 4]
    assert "a@0 failed: ValueError: No grip" in next(
        e.msg for e in contents(topics["/visits"]) if e.level == 40
    )


def test_a_thinned_trace_gives_what_is_left_and_says_what_is_not():
    noise = np.random.default_rng(0)
    count = counting_to(12, rgb=lambda _: noise.integers(0, 256, (64, 64, 3), np.uint8))

    def a(ctx):
        move(ctx, range(50))
        return count(ctx)

    traced(loop(), options={"trace_budget_gb": 1e-4}, a=a)
    topics, (of_steps, of_images) = exported()
    left = len(contents(topics["/nodes/a/output_rgb_rgb"]))
    assert 0 < left < 12 and f"thinned {12 - left} of its images" in of_images
    assert "thinned its oldest control steps" in of_steps


@pytest.mark.parametrize(("sample", "words"), [("version-1", "older kind"), ("killed-2", "killed")])
def test_an_old_or_killed_trace_is_exported_with_a_warning(sample, words):
    topics, warnings = exported(SAMPLES / sample)
    assert "/visits" in topics and words in warnings[0]


def test_a_missing_image_is_counted_and_the_rest_is_written():
    traced(one_node(), a=lambda: frame(7))
    next(Path("trace").rglob("*_rgb.png")).write_bytes(b"damaged")
    topics, warnings = exported()
    assert "/cameras/left_eye/depth" in topics and "1 of the trace's images" in warnings[-1]


@pytest.mark.parametrize(
    ("trace", "file", "message"),
    [
        ("trace", "taken.mcap", "exists.*--force"),
        ("taken.mcap", "trace", "Give the trace first"),
        ("nowhere", "new.mcap", "There is no nowhere"),
        ("trace", "taken.mcap/new.mcap", "Cannot write"),
    ],
)
def test_a_wrong_request_is_refused_and_changes_no_file(trace, file, message):
    shutil.copytree(SAMPLES / "version-2", "trace")
    Path("taken.mcap").write_text("a cassette")
    with pytest.raises(BadInput, match=message):
        export(trace, file)
    assert sorted(each.name for each in Path().iterdir()) == ["taken.mcap", "trace"]
    assert Path("taken.mcap").read_text() == "a cassette"


def test_the_command_replaces_a_file_when_forced_and_lists_the_topics():
    Path("é run.mcap").write_text("old")
    done = cli("export", SAMPLES / "version-2", "é run.mcap", "--force")
    assert done.returncode == 0 and "/visits" in done.stdout and "no control steps" in done.stderr
    assert Path("é run.mcap").read_bytes().startswith(b"\x89MCAP")
