"""Every session here talks only to a port that the test itself opened on 127.0.0.1."""

import json
import queue
import socket
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
import zenoh
import zenoh.ext
from rosbags.typesys import Stores, get_typestore

from gap.errors import BadInput
from gap.jobs import ContextBinding, JobResult, open_source
from gap_messages.zenoh_link import ZenohLink, keys_of, zenoh_config
from tests.gap_context_gate.helpers import INFO, POSE, ROS2, Rig, header, make
from tests.graphs import WAIT_S


@contextmanager
def reserved_endpoint():
    """A port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp/127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(params=["router", "peer"])
def node(request):
    with reserved_endpoint() as endpoint:
        config = zenoh_config([endpoint])
    settings = {"mode": request.param, "connect/endpoints": [], "listen/endpoints": [endpoint]}
    for key, value in {**settings, "timestamping/enabled": True}.items():
        config.insert_json5(key, json.dumps(value))
    with zenoh.open(config) as session:
        yield session, endpoint


@contextmanager
def running(rig, endpoint):
    events, source = queue.SimpleQueue(), open_source(f"zenoh:{endpoint}")
    rig.manager.on_event = events.put
    thread = threading.Thread(target=rig.manager.run, args=(source,))
    thread.start()
    try:
        yield events
    finally:
        source.close()
        thread.join(WAIT_S)
        rig.manager.close()
    assert not thread.is_alive()


def matched(session, key):
    publisher, ready = session.declare_publisher(key), threading.Event()
    listener = publisher.declare_matching_listener(lambda status: status.matching and ready.set())
    assert publisher.matching_status.matching or ready.wait(WAIT_S)
    listener.undeclare()
    return publisher


def test_by_default_zenoh_neither_scouts_nor_listens_and_stays_on_this_machine():
    config = json.loads(str(zenoh_config()))
    assert config["connect"]["endpoints"] == ["tcp/127.0.0.1:7447"]
    assert config["listen"]["endpoints"] == []
    assert config["scouting"]["multicast"]["enabled"] is config["scouting"]["gossip"]["enabled"] is False


def test_joining_late_gets_kept_context_and_frames_keep_their_order(node):
    session, endpoint = node
    poses = zenoh.ext.declare_advanced_publisher(session, "pose", cache=zenoh.ext.CacheConfig(1))
    poses.put("-2")
    poses.put("-1")
    with (
        session.declare_queryable("info", lambda query: query.reply("info", '"kept"')),
        running(Rig(POSE, INFO), endpoint) as events,
    ):
        assert events.get(timeout=WAIT_S).state == "active"
        frames = matched(session, "cam")
        for index in range(-1, 20):
            if index >= 0:
                poses.put(str(index))
            frames.put(str(index))
            assert events.get(timeout=WAIT_S).outputs == {"pose": index, "info": "kept", "frame": index}
        poses.delete()
        frames.put("20")
        assert "'/pose' has had no value since" in events.get(timeout=WAIT_S).detail


def test_ros_2_messages_are_decoded_and_bad_bytes_are_survived(node, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "7")
    session, endpoint = node
    store = get_typestore(Stores.LATEST)
    payload = bytes(store.serialize_cdr(store.types["std_msgs/msg/Int32"](5), "std_msgs/msg/Int32"))
    with running(Rig(), endpoint) as events:
        rmw = matched(session, "7/cam/std_msgs::msg::dds_::Int32_/RIHS01_00")
        rmw.put(b"garbage")
        assert "Cannot decode '/cam'" in events.get(timeout=WAIT_S).detail
        rmw.put(payload)
        session.put("cam", payload, encoding="application/cdr;std_msgs/msg/Int32")
        later = [events.get(timeout=WAIT_S) for _ in range(3)]
        assert [each.outputs for each in later if isinstance(each, JobResult)] == [{"frame": {"data": 5}}] * 2


def test_a_ros_publisher_can_count_gap_as_a_subscriber_until_it_leaves(node, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "7")
    (session, endpoint), changes = node, queue.SimpleQueue()
    graph, image = session.liveliness(), "sensor_msgs::msg::dds_::Image_/RIHS01_d3/2::,5:,:,:,,"
    with (
        graph.declare_subscriber("@ros2_lv/7/**", changes.put),
        graph.declare_token(f"@ros2_lv/7/a1/0/10/MP/%/%/camera/%wrist%color/{image}"),
        graph.declare_token(f"@ros2_lv/7/a1/0/11/MP/%/%/camera/%unwanted/{image}"),
    ):

        def next_change():
            while (key := str((change := changes.get(timeout=WAIT_S)).key_expr).split("/"))[2] == "a1":
                pass
            return change.kind, key

        with closing(ZenohLink([endpoint])) as link:
            link.subscribe("/wrist/color", print)
            link.subscribe("/late", print)
            (_, ros_node), (_, early) = next_change(), next_change()
            with graph.declare_token(f"@ros2_lv/7/a1/0/12/MP/%/%/camera/%late/{image}"):
                _, late = next_change()
        assert [next_change()[0] for _ in range(3)] == [zenoh.SampleKind.DELETE] * 3
    assert ros_node[3:8] == ["0", "0", "NN", "%", "%"]
    assert "/".join(early[4:]) == f"1/MS/%/%/{ros_node[8]}/%wrist%color/{image}"
    assert "/".join(late[4:]) == f"2/MS/%/%/{ros_node[8]}/%late/{image}"


def test_ros_2_messages_are_paired_by_stamp(node):
    session, endpoint = node

    def publish(key, second):
        message = make(
            ROS2, "sensor_msgs/Image", header(ROS2, (second, 0)), 1, 1, "mono8", 0, 1, np.uint8([second])
        )
        payload = bytes(ROS2.serialize_cdr(message, message.__msgtype__))
        matched(session, key).put(payload, encoding="application/cdr;sensor_msgs/msg/Image")

    with running(Rig(POSE), endpoint) as events:
        for key, second in ("pose", 1), ("pose", 2), ("cam", 1):
            publish(key, second)
        assert events.get(timeout=WAIT_S).state == "active"
        assert events.get(timeout=WAIT_S).outputs["pose"].item() == 1


def test_a_kept_value_of_unknown_age_does_not_pass_for_fresh(node):
    session, endpoint = node
    with (
        session.declare_queryable("pose", lambda query: query.reply("pose", "1")),
        running(Rig(ContextBinding("/pose", "pose", max_age_s=60)), endpoint) as events,
    ):
        assert events.get(timeout=WAIT_S).state == "active"
        matched(session, "cam").put("0")
        assert events.get(timeout=WAIT_S).state == "warning"


def test_an_endpoint_that_does_not_answer_is_named_and_waited_for(caplog):
    with reserved_endpoint() as endpoint, running(Rig(), endpoint):
        pass
    assert f"No Zenoh node answers at {endpoint}" in caplog.text


def test_bad_endpoints_and_keys_are_refused():
    with pytest.raises(BadInput, match="not a Zenoh endpoint"):
        open_source("zenoh:7447")
    for stream in ("/a/*", "/a/", "/", "/a//b"):
        with pytest.raises(BadInput, match="cannot be a Zenoh key"):
            keys_of(stream)


def test_one_endpoint_of_several_is_enough(node):
    session, endpoint = node
    with reserved_endpoint() as silent, running(Rig(), f"{silent},{endpoint}") as events:
        matched(session, "cam").put("1")
        assert events.get(timeout=WAIT_S).outputs == {"frame": 1}
