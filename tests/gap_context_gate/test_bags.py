"""ROS 2 bags as recorders really leave them: split, compressed, and without message definitions."""

import resource
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from ruamel.yaml import YAML

from gap.errors import BadInput
from tests.gap_context_gate.helpers import POSE, ROS2, header, make, play

SQLITE, MCAP = rosbag2.StoragePlugin.SQLITE3, rosbag2.StoragePlugin.MCAP
ABOUT = "rosbag2_bagfile_information"
yaml = YAML(typ="safe")


def write_bag(folder, rows, storage=SQLITE, compression=None, store=ROS2):
    """Each row is (topic, seconds, message). It returns the storage file."""
    writer, topics = rosbag2.Writer(folder, version=8, storage_plugin=storage), {}
    if compression:
        writer.set_compression(compression, rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, time_s, message in rows:
            kind = message.__msgtype__
            if topic not in topics:
                topics[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(topics[topic], time_s * 10**9, store.serialize_cdr(message, kind))
    return next(file for file in Path(folder).iterdir() if file.suffix != ".yaml")


def numbered(rows):
    return [(topic, time_s, make(ROS2, "std_msgs/Int32", time_s)) for topic, time_s in rows]


def write_split_bag(folder, parts, storage=SQLITE):
    files = [write_bag(folder / f"part{index}", numbered(rows), storage) for index, rows in enumerate(parts)]
    metadata = [yaml.load(file.with_name("metadata.yaml"))[ABOUT] for file in files]
    topics = [topic for each in metadata for topic in each["topics_with_message_count"]]
    names = [f"old folder/{file.rename(folder / file.name).name}" for file in files]
    about = {**metadata[0], "relative_file_paths": names, "topics_with_message_count": topics}
    yaml.dump({ABOUT: about}, folder / "metadata.yaml")
    return folder


def pairs(rig):
    return [(each["frame"]["data"], each["pose"]["data"]) for each in rig.outputs()]


@pytest.mark.parametrize("storage", [SQLITE, MCAP], ids=str)
@settings(max_examples=8)
@given(
    st.dictionaries(
        st.tuples(st.sampled_from(["/cam", "/pose"]), st.integers(0, 9)), st.integers(0, 2), min_size=4
    ),
    st.integers(0, 4),
)
def test_a_split_bag_plays_in_order_however_its_files_overlap(storage, file_of, skip_s):
    parts = [[row for row in file_of if file_of[row] == index] for index in range(3)]
    start = min(time for _, time in file_of) + skip_s
    poses = [time for topic, time in file_of if topic == "/pose"]
    frames = sorted(time for topic, time in file_of if topic == "/cam" and time >= start)
    with tempfile.TemporaryDirectory() as folder:
        rig = play(write_split_bag(Path(folder), parts, storage), POSE, skip_s=skip_s)
    assert pairs(rig) == [
        (frame, max(earlier)) for frame in frames if (earlier := [pose for pose in poses if pose <= frame])
    ]


def test_a_bag_may_have_more_files_than_can_be_open_at_once():
    bag = write_split_bag(Path.cwd(), [[("/cam", time)] for time in range(30)], MCAP)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with (bag / "metadata.yaml").open() as file:
        first_free = file.fileno()
    resource.setrlimit(resource.RLIMIT_NOFILE, (first_free + 20, limits[1]))
    try:
        assert len(play(bag).results()) == 30
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_bag_that_lacks_a_file_is_refused():
    bag = write_split_bag(Path.cwd(), [[("/cam", 1)], [("/cam", 2)]])
    (bag / "part1.db3").unlink()
    with pytest.raises(BadInput, match=r"lacks its file part1\.db3"):
        play(bag)


@pytest.mark.parametrize("storage", [SQLITE, MCAP], ids=str)
def test_qos_in_the_metadata_need_not_match_the_storage(storage):
    write_bag("bag", numbered([("/pose", 1), ("/cam", 2)]), storage)
    metadata = yaml.load(Path("bag/metadata.yaml"))
    for topic in metadata[ABOUT]["topics_with_message_count"]:
        topic["topic_metadata"]["offered_qos_profiles"] = "- {history: 3, depth: 0, reliability: 1}"
    yaml.dump(metadata, Path("bag/metadata.yaml"))
    assert pairs(play("bag", POSE)) == [(2, 1)]


@pytest.mark.parametrize("storage", [SQLITE, MCAP], ids=str)
@pytest.mark.parametrize("mode", [rosbag2.CompressionMode.FILE, rosbag2.CompressionMode.MESSAGE], ids=str)
def test_a_compressed_bag_opens_as_a_folder_or_as_one_of_its_files(storage, mode, monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "temporary")
    file = write_bag("bag", numbered([("/pose", 1), ("/cam", 2)]), storage, mode)
    assert pairs(play("bag", POSE)) == pairs(play(file.rename(file.name), POSE)) == [(2, 1)]
    cut = Path(file.name)
    cut.write_bytes(cut.read_bytes()[:-10])
    with pytest.raises(BadInput, match="Cannot read"):
        play(cut, POSE)
    assert list(Path("temporary").iterdir()) == []


def without_definitions(message, store):
    """A bag with the tables that Humble and its predecessors write."""
    with closing(sqlite3.connect(write_bag("bag", [("/cam", 1, message)], store=store))) as database:
        database.executescript("DROP TABLE message_definitions; DROP TABLE schema; DROP TABLE metadata")
    return "bag"


@pytest.mark.parametrize(("distribution", "added"), [("humble", []), ("jazzy", [0.25])])
def test_a_type_that_has_gained_fields_is_read_as_it_was_recorded(distribution, added):
    store = get_typestore(Stores(f"ros2_{distribution}"))
    message = make(store, "sensor_msgs/Range", header(store), 1, 0.5, 0.0, 4.0, 1.5, *added)
    (outputs,) = play(without_definitions(message, store)).outputs()
    assert list(outputs["frame"].values())[1:] == [1, 0.5, 0.0, 4.0, 1.5, *added]


def test_a_custom_type_with_no_definition_is_found_in_the_sourced_workspace(monkeypatch):
    store, share = get_typestore(Stores.ROS2_HUMBLE), Path("install/share/own/msg")
    share.mkdir(parents=True)
    for name, text in {"Part": "int32 n", "Bin": "std_msgs/Header header\nPart[] parts  # Seen."}.items():
        store.register(get_types_from_msg(text, f"own/msg/{name}"))
        (share / f"{name}.msg").write_text(text)
    bag = without_definitions(make(store, "own/Bin", header(store), [make(store, "own/Part", 7)]), store)
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    with pytest.raises(BadInput, match=r"'/cam' cannot be decoded.*own/msg/Bin.*Source the ROS workspace"):
        play(bag)
    monkeypatch.setenv("AMENT_PREFIX_PATH", "elsewhere:install")
    assert play(bag).outputs()[0]["frame"]["parts"] == [{"n": 7}]
