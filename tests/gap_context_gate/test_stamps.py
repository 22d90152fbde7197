"""Pairing frames with their context by header stamps."""

import queue
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags import rosbag2

from gap.jobs import ContextBinding, ContextCache, JobResult, Message, PushSource, Unreadable
from tests.gap_context_gate.helpers import INFO, JOB, POSE, ROS2, Rig, header, make, play, write_mcap
from tests.graphs import WAIT_S

LOG_EPOCH = 1.8e9


def stamped(stream, stamp, delay=0.0):
    """A message whose value is its stamp, and whose log time is on another clock."""
    return Message(stream, LOG_EPOCH + stamp + delay, stamp, stamp)


def replay(rig, *messages):
    ticks = [[each] for each in sorted(messages, key=lambda each: each.time)]
    rig.manager.run(SimpleNamespace(live=False, batches=lambda wanted: ticks, close=lambda: None))
    return [(each["frame"], each["pose"]) for each in rig.outputs()]


STAMPS = st.lists(st.integers(1, 300).map(lambda tick: 10 + tick / 100), unique=True, max_size=40).map(sorted)
DELAYS = st.sampled_from([0, 0.003, 0.08, 0.15])


@settings(max_examples=60)
@given(STAMPS, STAMPS, STAMPS, DELAYS, DELAYS, DELAYS)
def test_each_frame_gets_the_newest_context_not_stamped_after_it_whichever_is_logged_first(
    frames, poses, infos, frame_delay, pose_delay, info_delay
):
    rig, poses, infos = Rig(POSE, INFO), [9, *poses], [9, *infos]
    replay(
        rig,
        *(stamped("/cam", stamp, frame_delay) for stamp in frames),
        *(stamped("/pose", stamp, pose_delay) for stamp in poses),
        *(stamped("/info", stamp, info_delay) for stamp in infos),
    )
    assert rig.outputs() == [
        {"frame": at, "pose": max(p for p in poses if p <= at), "info": max(i for i in infos if i <= at)}
        for at in frames
    ]


def test_a_bag_with_late_images_and_another_log_clock_pairs_by_stamp():
    with rosbag2.Writer("bag", version=9) as writer:
        cam = writer.add_connection("/cam", "sensor_msgs/msg/Image", typestore=ROS2)
        rgb = writer.add_connection("/rgb", "sensor_msgs/msg/Image", typestore=ROS2)
        pose = writer.add_connection("/pose", "geometry_msgs/msg/PointStamped", typestore=ROS2)
        for tick in range(40):
            head = header(ROS2, (5, tick * 10**7))
            point = make(
                ROS2, "geometry_msgs/PointStamped", head, make(ROS2, "geometry_msgs/Point", tick, 0, 0)
            )
            image = make(ROS2, "sensor_msgs/Image", head, 1, 1, "mono8", 0, 1, np.uint8([tick]))
            images = [] if tick % 3 else [(cam, 80, image), (rgb, 85, image)]
            for connection, delay_ms, message in [(pose, 1, point), *images]:
                log_ns = 1_800_000_000 * 10**9 + (tick * 10 + delay_ms) * 10**6
                writer.write(connection, log_ns, ROS2.serialize_cdr(message, message.__msgtype__))
    for skip_s, first, drops in (0, 3, {"gated": 1}), (0.2, 15, {}):
        rig = play("bag", POSE, ContextBinding("/rgb", "rgb", max_age_s=0.05), skip_s=skip_s)
        ticks = [
            (each["frame"].item(), each["rgb"].item(), each["pose"]["point"]["x"]) for each in rig.outputs()
        ]
        assert (ticks, rig.status().drops) == ([(tick, tick, tick) for tick in range(first, 40, 3)], drops)


@pytest.mark.parametrize(
    ("fields", "pose"),
    [
        (lambda s: {"header": {"stamp": {"sec": s, "nanosec": 5}}}, 1),
        (lambda s: {"header": {"stamp": {"secs": s, "nsecs": 5}}}, 1),
        (lambda s: {"timestamp": {"sec": s, "nsec": 5}}, 1),
        (lambda s: {"timestamp": {"seconds": s, "nanos": 5}}, 1),
        (lambda s: {"header": {"stamp": {"sec": 0, "nanosec": 0}}}, 2),
        (lambda s: {"header": {"stamp": {"sec": 10**400, "nanosec": "a"}}}, 2),
        (lambda s: {"header": "a", "timestamp": s}, 2),
    ],
)
def test_a_dicts_own_stamp_counts_if_it_is_set(fields, pose):
    rows = [
        ("/pose", 1, {"n": 1, **fields(1)}),
        ("/pose", 2, {"n": 2, **fields(2)}),
        ("/cam", 2.1, fields(1)),
    ]
    direct = Rig(POSE)
    direct.manager.process(Message(*row) for row in rows)
    for rig in direct, play(write_mcap("a.mcap", rows), POSE):
        assert [each["pose"]["n"] for each in rig.outputs()] == [pose]


def test_data_time_counts_where_either_has_no_stamp():
    poses = stamped("/pose", 1), stamped("/pose", 2)
    assert replay(Rig(POSE), *poses, Message("/cam", LOG_EPOCH + 2.1, "bare")) == [("bare", 2)]
    bare = [Message("/pose", LOG_EPOCH + time, time) for time in (1, 2, 2.2)]
    assert replay(Rig(POSE), *bare, stamped("/cam", 1, delay=1.1)) == [(1, 2)]


@pytest.mark.parametrize(("max_age_s", "pairs", "drops"), [(None, [], {"stale": 1}), (1, [(2, 1.625)], {})])
def test_context_that_lags_by_more_than_the_wait_is_used_only_within_a_max_age(max_age_s, pairs, drops):
    rig = Rig(ContextBinding("/pose", "pose", max_age_s=max_age_s))
    poses = [stamped("/pose", tick / 8, delay=0.5) for tick in range(8, 24)]
    assert (replay(rig, *poses, stamped("/cam", 2)), rig.status().drops) == (pairs, drops)


def test_a_value_that_came_late_but_only_once_is_still_used():
    assert replay(Rig(POSE), stamped("/pose", 1, delay=0.5), stamped("/cam", 2)) == [(2, 1)]


@pytest.mark.parametrize(("changing", "frames"), [(True, [2]), (False, [2, 3, 60])])
def test_a_stream_that_stops_goes_stale_without_a_max_age_unless_it_only_repeated_itself(changing, frames):
    poses = [
        Message("/pose", LOG_EPOCH + tick / 20, {"header": tick, "x": tick * changing}, tick / 20)
        for tick in range(20, 40)
    ]
    pairs = replay(Rig(POSE), *poses, *(stamped("/cam", at) for at in (2, 3, 60)))
    assert [frame for frame, _ in pairs] == frames


def test_age_is_measured_between_stamps():
    rig = Rig(ContextBinding("/pose", "pose", max_age_s=0.05))
    messages = stamped("/pose", 1), stamped("/cam", 1, 0.5), stamped("/pose", 2, 0.5), stamped("/cam", 2.5)
    assert (replay(rig, *messages), rig.status().drops) == ([(1, 1)], {"stale": 1})


@pytest.mark.parametrize("pose_stamp", [5, 5000])
def test_stamps_on_another_clock_drop_frames_and_say_how_to_ignore_them(pose_stamp):
    messages = Message("/pose", LOG_EPOCH + 100, "pose", pose_stamp), stamped("/cam", 100, 0.01)
    rig = Rig(ContextBinding("/pose", "pose", max_age_s=1))
    assert replay(rig, *messages) == []
    assert "set use_stamps to false" in rig.status().detail
    assert replay(Rig(ContextBinding("/pose", "pose", max_age_s=1, use_stamps=False)), *messages) == [
        (100, "pose")
    ]


def test_values_from_before_the_stamps_restarted_are_not_used_again():
    old = [Message("/pose", stamp, "old", stamp) for stamp in (1, 2, 3)]
    assert replay(Rig(POSE), *old, Message("/pose", 11, "new", 1), Message("/cam", 13, 0, 3)) == [(0, "new")]


@pytest.mark.parametrize(("value", "cause"), [(Unreadable("cut"), "unreadable"), (None, "stale")])
def test_no_frame_runs_on_the_stamped_value_before_a_lost_one(value, cause):
    rig, lost = Rig(POSE), Message("/pose", LOG_EPOCH + 1.1, value)
    poses = stamped("/pose", 1), lost, stamped("/pose", 1.2)
    assert replay(rig, *poses, stamped("/cam", 1.15, 0.08), stamped("/cam", 1.2, 0.08)) == [(1.2, 1.2)]
    assert rig.status().drops == {cause: 1}


def test_aux_and_a_callers_own_store_are_paired_by_stamp_too():
    messages = stamped("/pose", 1), stamped("/pose", 1.05), stamped("/cam", 1, 0.08)
    assert replay(Rig(aux={"pose": "/pose"}), *messages) == [(1, 1)]
    store = ContextCache()
    for message in messages:
        store.record(message)
    assert replay(Rig(POSE, reader=store.read), messages[-1]) == [(1, 1)]


def test_a_job_runs_its_waiting_frames_before_it_ends():
    rig = Rig(POSE, sources=[])
    rig.manager.schedule("s", "/cam", end=LOG_EPOCH + 2.01)
    assert replay(rig, stamped("/pose", 1), *(stamped("/cam", at) for at in (2, 2.02, 2.04))) == [(2, 1)]
    assert rig.events[-1].state == "finished"


def live_rig(**more):
    rig, results = Rig(POSE, live=True, **more), queue.SimpleQueue()
    rig.manager.on_event = lambda event: isinstance(event, JobResult) and results.put(event.outputs["pose"])
    rig.manager.process([stamped("/pose", 1)])
    rig.manager.process([stamped("/cam", 2)])
    return rig, results


def test_a_live_frame_waits_for_context_that_arrives_just_after_it(clock):
    rig, results = live_rig()
    with rig.manager:
        rig.manager.process([stamped("/pose", 2, 0.01)])
        assert results.get(timeout=WAIT_S) == 2


def test_a_quiet_stream_delays_a_live_job_only_once(clock):
    rig, results = live_rig()
    with rig.manager:
        clock.now += 0.3
        assert results.get(timeout=WAIT_S) == 1
        rig.manager.process([stamped("/cam", 3)])
        assert results.get(timeout=WAIT_S) == 1


def test_the_wait_for_context_counts_towards_a_frames_age(clock):
    rig, _ = live_rig(max_wait_s=0.1)
    with rig.manager:
        clock.now += 0.15
        rig.manager.process([stamped("/pose", 2, 0.15)])
        rig.manager.drain()
        assert (rig.status().processed, rig.status().drops) == (0, {"behind": 1})


def test_a_stop_counts_the_frames_that_wait_for_context(clock):
    rig, _ = live_rig()
    with rig.manager:
        rig.manager.stop(JOB)
        rig.manager.drain()
        assert (rig.status().processed, rig.status().drops) == (0, {"stopped": 1})


@pytest.mark.parametrize("live", [True, False])
def test_a_pushed_frame_runs_though_nothing_follows_it(live):
    rig, source, results = Rig(POSE), PushSource(live=live), queue.SimpleQueue()
    rig.manager.on_event = lambda event: isinstance(event, JobResult) and results.put(event.outputs)
    for stream, stamp in ("/pose", 1), ("/pose", 1.1), ("/cam", 1.05), ("/cam", 1.2):
        source.push(stream, stamp, stamp=stamp)
    reader = threading.Thread(target=rig.manager.run, args=(source,))
    with rig.manager:
        reader.start()
        poses = [results.get(timeout=WAIT_S)["pose"] for _ in range(2)]
        source.close()
        reader.join(WAIT_S)
    assert poses == [1, 1.1]
