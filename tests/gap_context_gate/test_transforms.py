"""Poses from /tf and /tf_static as a job's context."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags import rosbag2
from scipy.spatial.transform import Rotation, Slerp

from gap.errors import BadInput
from gap.jobs import Message, PushSource, TransformBinding, load_jobs
from gap.types import make_pose, matrix_to_pose, pose_to_matrix
from gap_context_gate.cli import EXAMPLE
from gap_messages import backlog
from tests.gap_context_gate.helpers import ROS2, Rig, command, header, jobs_file, make, write_mcap

CAMERA = TransformBinding("optical", "base", "pose")


def link(parent, child, stamp=0.0, position=(0, 0, 0), rotation=(1, 0, 0, 0)):
    seconds, nanoseconds = divmod(round(stamp * 1e9), 10**9)
    head = {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": parent}
    return {"header": head, "child_frame_id": child, **make_pose(position, rotation)}


def tf(time, *links, stream="/tf"):
    return Message(stream, time, {"transforms": list(links)})


def hand(stamp, x, logged=None):
    return tf(stamp if logged is None else logged, link("base", "hand", stamp, (x, 0, 0)))


MOUNT = tf(0, link("hand", "optical", position=(0, 0, 1)), stream="/tf_static")


def played(*messages, binding=CAMERA):
    rig = Rig(binding)
    rig.manager.process(messages)
    return rig


def xs(rig):
    return [pytest.approx(each["pose"]["position"]["x"]) for each in rig.outputs()]


def frame(stamp, logged=None):
    return Message("/cam", stamp if logged is None else logged, "image", stamp)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.floats(0, 1))
def test_a_chain_up_one_branch_and_down_another_agrees_with_scipy(seed, fraction):
    random, messages, expected = np.random.default_rng(seed), [], {}
    for parent, child in [("world", "base"), ("world", "arm"), ("arm", "hand"), ("hand", "optical")]:
        positions, quaternions = random.normal(size=(2, 3)), random.normal(size=(2, 4))
        quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
        for stamp, position, quaternion in zip((5, 5.1), positions, quaternions, strict=True):
            messages.append(tf(stamp, link(parent, child, stamp, position, quaternion)))
        expected[child] = np.eye(4)
        turning = Slerp([0, 1], Rotation.from_quat(np.roll(quaternions, -1, axis=1)))
        expected[child][:3, :3] = turning(fraction).as_matrix()
        expected[child][:3, 3] = positions[0] + fraction * (positions[1] - positions[0])
    (outputs,) = played(*messages, frame(5 + fraction / 10, logged=5.2)).outputs()
    in_world = expected["arm"] @ expected["hand"] @ expected["optical"]
    assert pose_to_matrix(outputs["pose"]) == pytest.approx(
        np.linalg.inv(expected["base"]) @ in_world, abs=1e-6
    )


def test_a_frame_waits_briefly_for_the_next_transform_and_is_never_extrapolated():
    rig = played(MOUNT, hand(1, 0), frame(1.05), hand(1.1, 1), frame(1.15), hand(1.2, 2, logged=1.4))
    assert xs(rig) == [0.5] and rig.status().drops == {"stale": 1}
    assert "from 'base' to 'hand' ends 0.05 s before" in rig.status().detail


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([hand(2, 0), hand(2.1, 1), frame(1.9, logged=2.2)], "begins 0.1 s after"),
        ([hand(1, 0), hand(3, 1), frame(2.95, logged=3)], "a gap of 2 s"),
        ([hand(1, 0), Message("/cam", 1, "image")], "no header stamp"),
        (
            [hand(1, 0), tf(1.1, link("other", "hand", 1.1), link("base", "other", 1.1)), frame(1.05, 1.2)],
            "parent",
        ),
        ([hand(5, 0), hand(5.1, 1), hand(1, 7, logged=5.2), frame(5.05, logged=5.3)], "ends 4.05 s before"),
    ],
    ids=["too early", "silent", "unstamped", "reparented", "clock restarted"],
)
def test_a_frame_whose_pose_would_be_a_guess_is_dropped(messages, reason):
    rig = played(MOUNT, *messages)
    assert rig.status().drops == {"stale": 1} and reason in rig.status().detail


def test_a_long_gap_is_bridged_if_the_link_stood_still_or_max_age_s_allows():
    assert xs(played(MOUNT, hand(1, 4), hand(3, 4), frame(2, logged=3))) == [4]
    patient = TransformBinding("optical", "base", "pose", max_age_s=2)
    assert xs(played(MOUNT, hand(1, 0), hand(3, 1), frame(2, logged=3), binding=patient)) == [0.5]


def test_a_stale_link_above_the_common_ancestor_does_not_matter():
    assert xs(played(MOUNT, tf(0.5, link("map", "base", 0.5)), hand(9, 3), frame(9))) == [3]


def test_foxgloves_transforms_and_ros_1_slashes_are_read():
    foxglove = {"parent_frame_id": "/base", "child_frame_id": "/optical", "timestamp": {"sec": 1, "nsec": 0}}
    foxglove |= {"translation": {"x": 2, "y": 0, "z": 0}, "rotation": {"x": 0, "y": 0, "z": 0, "w": 1}}
    assert xs(played(Message("/tf", 1, foxglove), frame(1))) == [2]


@pytest.mark.parametrize(
    ("links", "reason"),
    [
        ([], "No transform has come"),
        ([link("base", "hand"), link("mount", "optical")], "links 'mount' to the tree of 'base'"),
        ([link("base", "optikal")], "names the frame 'optical'. Did you mean 'optikal'"),
        ([link("optical", "hand"), link("hand", "optical")], "a loop: optical -> hand -> optical"),
        ([link("base", "hand"), link("hand", "optical", rotation=(0, 0, 0, 0))], "'optical' was ignored"),
        ([link("base", "hand"), 5], "holds no transforms"),
    ],
)
def test_the_gate_names_the_missing_link(links, reason):
    status = played(tf(0, *links, stream="/tf_static"), frame(1)).status()
    assert (status.missing, status.drops) == (("optical in base",), {"gated": 1})
    assert reason in status.detail


def test_a_full_live_queue_keeps_every_static_transform(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_MESSAGES", 2)
    rig, source = Rig(CAMERA), PushSource()
    for parent, child in [("base", "a"), ("a", "b"), ("b", "optical")]:
        source.push("/tf_static", {"transforms": [link(parent, child, position=(1, 0, 0))]})
    for _ in range(4):
        source.push("/cam", "image", stamp=5)
    source.close()
    rig.manager.run(source)
    assert xs(rig)[-1] == 3


def write_jobs(**entry):
    jobs = jobs_file()
    jobs["specs"]["s"]["context"] = [{"input": "pose", **entry}]
    Path("jobs.json").write_text(json.dumps(jobs))


def test_a_recording_with_no_transforms_says_so():
    write_jobs(**{"frame": "optical", "in": "base"})
    done = command(
        "jobs", "run", "jobs.json", "--from", write_mcap("a.mcap", [("/robot/tf", 0, {}), ("/cam", 1, 1)])
    )
    assert done.exit_code == 1 and "lacks 'optical in base'" in done.stderr and "'/robot/tf'" in done.stderr


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"frame": "a"}, 'needs "in"'),
        ({"in": "a"}, "'frame' is missing"),
        ({"frame": "", "in": "a"}, "empty frame"),
    ],
)
def test_an_incomplete_transform_is_refused_at_its_place(entry, message):
    write_jobs(**entry)
    with pytest.raises(BadInput, match=rf"context\[0\].*{message}"), load_jobs("jobs.json"):
        pass


BOX_TOP, BOX_HALF_M = np.array([0.5, 0.0, 0.06]), 0.025
K = np.array([[300, 0, 159.5], [0, 300, 119.5], [0, 0, 1]])
OPTICAL_IN_HAND = pose_to_matrix(make_pose((0.05, 0, 0.02), (0, 1, 0, 0)))


def hand_at(seconds):
    """It circles at 0.24 m/s, and tilts and turns."""
    matrix, angle = np.eye(4), 4 * seconds
    matrix[:3, :3] = Rotation.from_rotvec([0.1 * np.sin(angle), 0.1 * np.cos(angle), seconds]).as_matrix()
    matrix[:3, 3] = 0.45 + 0.06 * np.cos(angle), 0.06 * np.sin(angle), 0.4
    return matrix


def view_of_a_red_box(camera):
    rows, columns = np.indices((240, 320))
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(K).T @ camera[:3, :3].T
    to_top, to_table = ((height - camera[2, 3]) / rays[..., 2] for height in (BOX_TOP[2], 0))
    on_box = np.abs(camera[:3, 3] + to_top[..., None] * rays - BOX_TOP).max(axis=2) < BOX_HALF_M
    rgb = np.where(on_box[..., None], [200, 20, 20], 128).astype(np.uint8)
    depth = np.where(on_box, to_top, to_table).astype(np.float32)
    return {"rgb": rgb, "depth": depth, "intrinsics": K, "pose": matrix_to_pose(camera)}


def tf_message(parent, child, stamp_ns, matrix):
    head, pose = header(ROS2, divmod(stamp_ns, 10**9)), matrix_to_pose(matrix)
    head.frame_id = parent
    rotation = ROS2.types["geometry_msgs/msg/Quaternion"](**pose["rotation"])
    transform = make(
        ROS2, "geometry_msgs/Transform", make(ROS2, "geometry_msgs/Vector3", *matrix[:3, 3]), rotation
    )
    return make(
        ROS2, "tf2_msgs/TFMessage", [make(ROS2, "geometry_msgs/TransformStamped", head, child, transform)]
    )


def test_a_moving_camera_whose_images_are_logged_late_and_on_another_clock_locates_a_still_object():
    messages_of = runpy.run_path(str(EXAMPLE / "record.py"))["messages_of"]
    stamps_ns, logs_ns, ms = 1_700_000_000 * 10**9, 5000 * 10**9, 10**6
    rows = [(0, "/tf_static", tf_message("hand", "wrist", 0, OPTICAL_IN_HAND))]
    for at in range(0, 2000, 33):
        rows.append((at + 2, "/tf", tf_message("base", "hand", stamps_ns + at * ms, hand_at(at / 1000))))
    taken = range(17, 1900, 100)
    for at in taken:
        messages = messages_of(view_of_a_red_box(hand_at(at / 1000) @ OPTICAL_IN_HAND), stamps_ns + at * ms)
        rows += [(at + 80, topic, message) for topic, message in messages.items() if topic != "/wrist/pose"]
    with rosbag2.Writer(Path("bag"), version=8) as writer:
        kinds = {topic: message.__msgtype__ for _, topic, message in rows}
        topics = {topic: writer.add_connection(topic, kind, typestore=ROS2) for topic, kind in kinds.items()}
        for at, topic, message in sorted(rows, key=lambda row: row[0]):
            writer.write(topics[topic], logs_ns + at * ms, ROS2.serialize_cdr(message, kinds[topic]))
    jobs = json.loads((EXAMPLE / "jobs.json").read_text())
    jobs["specs"]["locate"]["workflow"] = str(EXAMPLE / "locate")
    jobs["specs"]["locate"]["context"][1] = {"frame": "wrist", "in": "base", "input": "camera_pose"}
    Path("jobs.json").write_text(json.dumps(jobs))

    done = command("jobs", "run", "jobs.json", "--from", "bag", "--json", "--no-trace")

    results = [line for line in map(json.loads, done.stdout.splitlines()) if line["event"] == "result"]
    found = np.array([list(each["outputs"]["centre"]["position"].values()) for each in results])
    errors_m = np.linalg.norm(found - BOX_TOP * [1, 1, 0.5], axis=1)
    print(f"The greatest error is {errors_m.max() * 1000:.2f} mm.")
    assert len(found) == len(taken) and errors_m.max() < 0.002
