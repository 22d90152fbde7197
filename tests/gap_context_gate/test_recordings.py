import sqlite3
import tracemalloc
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import CompressionType, IndexType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from gap.errors import BadInput
from gap.jobs import ContextBinding, JobSpec, Message, SourceKind, Wanted, open_source
from gap_core import hookimpl
from gap_messages.ros import ros_decoder
from gap_messages.sources import mcap, recording
from tests.gap_context_gate.helpers import INFO, POSE, ROS2, Probe, Rig, header, make, play, write_mcap

K = [600.0, 0, 319.5, 0, 600, 239.5, 0, 0, 1]


NO_INDEX = {"use_statistics": False, "index_types": IndexType.NONE, "repeat_channels": False}
LAYOUTS = {
    "usual": {},
    "uncompressed": {"compression": CompressionType.NONE},
    "no message index": {"index_types": IndexType.CHUNK},
    "no index": {**NO_INDEX, "enable_data_crcs": True},
    "no chunks": {**NO_INDEX, "enable_data_crcs": True, "use_chunking": False},
}


@pytest.fixture(params=LAYOUTS)
def layout(request, monkeypatch):
    monkeypatch.setattr(mcap, "_BLOCK_BYTES", 100)
    return {"chunk_size": 100, **LAYOUTS[request.param]}


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.sampled_from(["/cam", "/pose"]), st.integers(0, 9)), unique=True, min_size=1),
    st.integers(0, 9),
)
def test_every_frame_gets_the_newest_context_not_logged_after_it(layout, written, skip_s):
    write_mcap("a.mcap", [(stream, 1000 + time, time) for stream, time in written], **layout)
    start = min(time for _, time in written) + skip_s
    poses = [time for stream, time in written if stream == "/pose"]
    frames = sorted(time for stream, time in written if stream == "/cam" and time >= start)
    assert play("a.mcap", POSE, skip_s=skip_s).outputs() == [
        {"frame": frame, "pose": max(earlier)}
        for frame in frames
        if (earlier := [p for p in poses if p <= frame])
    ]


def test_a_skipped_message_is_context_and_no_frame():
    write_mcap("a.mcap", [("/pose", 1, 1), ("/cam", 3, 0), ("/pose", 4, 4)])
    rig = Rig(POSE, others=[JobSpec("t", Probe, "frame")])
    rig.manager.schedule("t", "/pose")
    rig.manager.run(open_source("a.mcap", skip_s=1))
    assert (rig.outputs(), rig.outputs("t:/pose")) == ([{"pose": 1, "frame": 0}], [{"frame": 4}])


def test_context_from_before_the_start_keeps_its_age():
    write_mcap("a.mcap", [("/pose", 1, 0), ("/cam", 9, 0)])
    assert play("a.mcap", ContextBinding("/pose", "pose", max_age_s=1), skip_s=8).status().drops == {
        "stale": 1
    }


def test_a_damaged_or_cut_mcap_file_gives_every_right_result_or_is_refused(layout):
    path = write_mcap(
        "a.mcap", [(stream, at, at) for at in range(6) for stream in ("/pose", "/cam")], **layout
    )
    whole, right = Path(path).read_bytes(), [{"pose": at, "frame": at} for at in range(6)]
    for at in range(0, len(whole), 7):
        Path(path).write_bytes(whole[:at])
        with pytest.raises(BadInput, match="mcap recover"):
            play(path, POSE)
        Path(path).write_bytes(whole[:at] + bytes([whole[at] ^ 0x21]) + whole[at + 1 :])
        with suppress(BadInput):
            assert play(path, POSE).outputs() == right


@pytest.mark.parametrize("options", [{}, LAYOUTS["no chunks"]], ids=["usual", "no chunks"])
def test_a_long_mcap_file_is_not_held_in_memory(options):
    write_mcap("a.mcap", [("/cam", at, b'"%s"' % (b"x" * 2**16)) for at in range(400)], **options)
    with closing(open_source("a.mcap")) as source:
        tracemalloc.start()
        ticks = sum(1 for _ in source.batches(Wanted(frozenset(["/cam"]), frozenset())))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert ticks == 400 and peak < 2**23  # A third of the file.


@pytest.mark.parametrize("storage", rosbag2.StoragePlugin, ids=str)
def test_a_ros_2_bag_that_is_cut_or_has_lost_messages_is_refused(storage):
    kind = "std_msgs/msg/Int32"
    with rosbag2.Writer("bag", version=9, storage_plugin=storage) as writer:
        connection = writer.add_connection("/cam", kind, typestore=ROS2)
        for at in range(5):
            writer.write(connection, at, ROS2.serialize_cdr(ROS2.types[kind](at), kind))
    (file,) = Path("bag").glob("bag.*")
    whole = file.read_bytes()
    for size in range(0, len(whole), len(whole) // 5):
        file.write_bytes(whole[: size - 100 * bool(size)])
        with pytest.raises(BadInput, match=r"ros2 bag reindex|mcap recover"):
            play("bag")
    file.write_bytes(whole)
    if file.suffix == ".db3":
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("DELETE FROM messages WHERE timestamp = 3")
        for skip_s in 0, 2e-9:
            with pytest.raises(BadInput, match="lists 5 messages on '/cam', but only 4 could be read"):
                play("bag", skip_s=skip_s)


def test_a_job_that_is_added_too_late_for_its_stream_to_be_read_is_refused():
    write_mcap("a.mcap", [("/cam", 1, 0), ("/other", 2, 0)])
    rig = Rig()
    rig.manager.on_event = lambda event: rig.manager.schedule("s", "/other")
    with pytest.raises(BadInput, match="does not read '/other'"):
        rig.manager.run(open_source("a.mcap"))


def test_pace_follows_the_log_time_and_skips_a_huge_gap(monkeypatch):
    slept = []
    monkeypatch.setattr(recording, "wall", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    write_mcap("a.mcap", [("/pose", 1, 0), ("/pose", 2, 0), *(("/cam", at, 0) for at in (10, 10.5, 12, 4e9))])
    assert len(play("a.mcap", POSE, pace=True, skip_s=5).results()) == 4
    assert slept == [0, 0.5, 1.5, 0]


def test_no_frame_runs_on_the_value_before_an_unreadable_one():
    poses = [("/pose", 0, b"{"), ("/pose", 2, 7), ("/pose", 4, b"\xff"), ("/pose", 6, 8)]
    write_mcap("a.mcap", [*poses, *(("/cam", at, at) for at in (1, 3, 5, 7)), ("/cam", 8, b"{")])
    rig = play("a.mcap", POSE)
    assert rig.outputs() == [{"pose": 7, "frame": 3}, {"pose": 8, "frame": 7}]
    assert rig.status().drops == {"gated": 1, "unreadable": 2}


def with_schema(path, encoding, name, schema_encoding, schema, payload):
    with Path(path).open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel(
            "/cam", encoding, writer.register_schema(name, schema_encoding, schema)
        )
        writer.add_message(channel, 1, payload, 1)
        writer.finish()
    return path


PROTO_FILES = """
file { name: "scan.proto" package: "own" syntax: "proto3" dependency: "point.proto"
  message_type { name: "Scan"
    field { name: "ranges" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED }
    field { name: "stamp_ns" number: 2 type: TYPE_INT64 }
    field { name: "origin" number: 3 type: TYPE_MESSAGE type_name: ".own.Point" }
    field { name: "hits" number: 4 type: TYPE_MESSAGE type_name: ".own.Point" label: LABEL_REPEATED }
    field { name: "raw" number: 5 type: TYPE_BYTES }
    field { name: "tags" number: 6 type: TYPE_MESSAGE type_name: ".own.Scan.TagsEntry" label: LABEL_REPEATED }
    nested_type { name: "TagsEntry" options { map_entry: true }
      field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_BOOL } } } }
file { name: "point.proto" package: "own" syntax: "proto3"
  message_type { name: "Point" field { name: "x" number: 1 type: TYPE_DOUBLE } } }
"""


def test_protobuf_gives_dicts_and_arrays():
    files = text_format.Parse(PROTO_FILES, descriptor_pb2.FileDescriptorSet())
    scan = message_factory.GetMessages(files.file)["own.Scan"](
        ranges=[0.5, 2], stamp_ns=2**60 + 1, hits=[{"x": 0}, {"x": 3}], raw=b"\xff", tags={"lit": True}
    )
    with_schema(
        "a.mcap", "protobuf", "own.Scan", "protobuf", files.SerializeToString(), scan.SerializeToString()
    )
    frame = play("a.mcap").outputs()[0]["frame"]
    ranges = frame.pop("ranges")
    assert (ranges.dtype, ranges.tolist()) == (np.float32, [0.5, 2])
    hits = [{"x": 0}, {"x": 3}]
    assert frame == {
        "stamp_ns": 2**60 + 1,
        "origin": None,
        "hits": hits,
        "raw": b"\xff",
        "tags": {"lit": True},
    }


def test_a_file_that_cannot_be_read_gets_one_message():
    whole = Path(write_mcap("a.mcap", [("/cam", 1, 0)])).read_bytes()
    Path("cut.mcap").write_bytes(whole[:-40])
    write_mcap("flat.mcap", [("/cam", 1, b"")], "flatbuffer")
    with_schema("schema.mcap", "cdr", "own/msg/A", "ros2msg", b"int32[ =", b"")
    for name in ("x.bag", "x.db3", "x.mcap"):
        Path(name).write_text("garbage")
    for address, message in {
        "cut.mcap": "mcap recover",
        "flat.mcap": "encoded as 'flatbuffer'",
        "schema.mcap": "the schema of '/cam' cannot be used",
        "x.bag": "Cannot read x.bag",
        "x.db3": "Cannot read x.db3",
        "x.mcap": "Cannot read x.mcap",
        "absent.mcap": "no recording at",
        "a.csv": "not a source",
    }.items():
        with pytest.raises(BadInput, match=message):
            play(address)
    with pytest.raises(BadInput, match="pace"):
        open_source("push:", pace=True)


def test_a_plugin_adds_a_source_through_the_hook():
    source = SimpleNamespace(live=False, batches=lambda wanted: [[Message("/cam", 0, 5)]], close=lambda: None)

    class Plugin:
        @hookimpl
        def gap_stream_sources(self):
            return [SourceKind("mine", lambda address: address.startswith("mine"), lambda address: source)]

    assert play("mine:", plugins=[Plugin()]).outputs() == [{"frame": 5}]
    with pytest.raises(BadInput, match=r"plugin 'messages'.*plugin 'Plugin'"):
        open_source("mine.mcap", plugins=[Plugin()])


def image(store, pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    shape, big = pixels.shape[:2], pixels.dtype.byteorder == ">"
    return make(store, "sensor_msgs/Image", header(store), *shape, encoding, big, rows.shape[1], rows.ravel())


def camera_info(store, k=K, binning=0, offset=0):
    roi = make(store, "sensor_msgs/RegionOfInterest", offset, offset, 0, 0, False)
    lens = "plumb_bob", np.zeros(5), np.array(k, float), np.zeros(9), np.zeros(12)
    return make(store, "sensor_msgs/CameraInfo", header(store), 480, 640, *lens, binning, binning, roi)


def through_cdr(message):
    return ros_decoder(message.__msgtype__)(bytes(ROS2.serialize_cdr(message, message.__msgtype__))).value


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap", "mcap file"])
def test_a_bag_gives_arrays_and_poses(kind):
    ros1 = kind == "ros1"
    store, path = (get_typestore(Stores.ROS1_NOETIC), Path("é a.bag")) if ros1 else (ROS2, Path("é a"))
    point, turn = (
        make(store, "geometry_msgs/Point", 1, 2, 3),
        make(store, "geometry_msgs/Quaternion", 1, 0, 0, 0),
    )
    pose = make(
        store, "geometry_msgs/PoseStamped", header(store), make(store, "geometry_msgs/Pose", point, turn)
    )
    depth = image(store, np.array([[500, 0]], np.uint16), "16UC1")
    storage = rosbag2.StoragePlugin.SQLITE3 if kind == "sqlite3" else rosbag2.StoragePlugin.MCAP
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage) as writer:
        for topic, times, message in [
            ("/cam", (1, 3), depth),
            ("/pose", (1,), pose),
            ("/info", (1,), camera_info(store)),
        ]:
            connection = writer.add_connection(topic, message.__msgtype__, typestore=store)
            for second in times:
                writer.write(connection, second * 10**9, serialize(message, message.__msgtype__))
    (result,) = play(
        next(path.glob("*.mcap")) if kind == "mcap file" else path, POSE, INFO, skip_s=2
    ).results()
    assert (result.time, result.outputs["frame"].tolist()) == (3, [[0.5, 0]])
    assert result.outputs["pose"]["position"] == {"x": 1, "y": 2, "z": 3}
    assert result.outputs["pose"]["rotation"] == {"w": 0, "x": 1, "y": 0, "z": 0}
    assert result.outputs["info"]["intrinsics"].ravel().tolist() == K


@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        ("rgb8", np.uint8([[[1, 2, 3]], [[4, 5, 6]]]), [[[1, 2, 3]], [[4, 5, 6]]]),
        ("bgra8", np.uint8([[[1, 2, 3, 9]], [[4, 5, 6, 9]]]), [[[3, 2, 1]], [[6, 5, 4]]]),
        ("mono16", np.array([[1, 2], [3, 4]], ">u2"), [[1, 2], [3, 4]]),
        ("32FC1", np.float32([[0.5], [2]]), [[0.5], [2]]),
    ],
)
def test_an_image_becomes_an_array_whatever_its_layout(encoding, pixels, expected):
    array = through_cdr(image(ROS2, pixels, encoding, padding=3))
    assert (array.tolist(), array.dtype.isnative) == (expected, True)


def test_intrinsics_fit_the_image_and_an_uncalibrated_camera_has_none():
    assert through_cdr(camera_info(ROS2, [0] * 9)) is None
    binned = through_cdr(camera_info(ROS2, binning=2, offset=100))["intrinsics"]
    assert binned.tolist() == [[300, 0, 109.5], [0, 300, 69.5], [0, 0, 1]]


def test_a_type_defined_in_idl_is_decoded():
    head = "=" * 80 + '\nIDL: own/msg/{0}\n// generated from rosidl_adapter\n#include "own/msg/Inner.idl"\n\n'
    part = head + "module own {{ module msg {{ struct {0} {{ {1}; }}; }}; }};\n"
    definition = part.format("Outer", "sequence<own::msg::Inner> items") + part.format("Inner", "int32 n")
    payload = bytes([0, 1, 0, 0, 1, 0, 0, 0, 7, 0, 0, 0])
    assert ros_decoder("own/msg/Outer", definition, idl=True)(payload).value == {"items": [{"n": 7}]}
