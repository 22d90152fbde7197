"""ROS 1 bags, and ROS 2 bags in SQLite or MCAP."""

from __future__ import annotations

import errno
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path, PureWindowsPath

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import MessageDefinitionFormat
from ruamel.yaml import YAML

from gap_core.errors import BadInput
from gap_messages.ros import ros_decoder
from gap_messages.sources.mcap import McapFile
from gap_messages.sources.recording import Record, Recording, merge_by_time
from gap_messages.zstd import decompress_file


class Bag(Recording):
    """A bag's folder, or one file of a bag.

    rosbags can read a folder, but it ignores overlaps between the files, and leaves out a topic whose QoS in
    metadata.yaml differs from that in the file.
    """

    advice = "If its recorder was cut off, `ros2 bag reindex` fixes it."

    def open(self, stack: ExitStack) -> int | None:
        files = [self.path]
        if self.path.is_dir():
            files, self.seen = _read_metadata(self.path)
        self._files: list[tuple[int, Path]] = []
        stored: Counter[str] = Counter()
        for file in files:
            plain = _decompressed(file, stack) if file.suffix == ".zstd" else file
            # A long recording has more files than a process may keep open.
            with closing(_open_file(plain)) as part:
                stored.update(part.seen)
                if part.first_ns is not None:
                    self._files.append((part.first_ns, plain))
        for stream, count in stored.items():
            self.seen[stream] = max(self.seen[stream], count)
        self._files.sort(key=lambda file: file[0])
        return self._files[0][0] if self._files else None

    def records(self, streams: Collection[str]) -> Iterator[Record]:
        def read(path: Path) -> Iterator[Record]:
            with closing(_open_file(path)) as part:
                if present := part.seen.keys() & streams:
                    yield from part.records(present)

        return merge_by_time((first_ns, read(path)) for first_ns, path in self._files)


class _RosbagsFile(Recording):
    """A ROS 1 bag, or a ROS 2 bag's SQLite file."""

    advice = "If its recorder was cut off, `rosbag reindex` or `ros2 bag reindex` fixes it."

    def open(self, stack: ExitStack) -> int | None:
        self._ros1 = self.path.suffix == ".bag"
        self._reader = rosbag1.Reader(self.path) if self._ros1 else rosbag2.Reader(self.path)
        self._reader.open()
        stack.callback(self._reader.close)
        for connection in self._reader.connections:
            self.seen[connection.topic] += connection.msgcount
        return self._reader.start_time if self._reader.message_count else None

    def records(self, streams: Collection[str]) -> Iterator[Record]:
        chosen = [connection for connection in self._reader.connections if connection.topic in streams]
        decoders = {}
        for each in chosen:
            idl = each.msgdef.format is MessageDefinitionFormat.IDL
            with self.reading_schema(each.topic):
                decoders[each.id] = ros_decoder(each.msgtype, each.msgdef.data, idl=idl, ros1=self._ros1)
        for connection, log_ns, payload in self._reader.messages(chosen):
            yield Record(log_ns, connection.topic, decoders[connection.id], payload)


def _open_file(path: Path) -> Recording:
    return McapFile(str(path)) if path.suffix == ".mcap" else _RosbagsFile(str(path))


def _read_metadata(folder: Path) -> tuple[list[Path], Counter[str]]:
    """A bag's files, and how many messages it lists on each topic."""
    bag = YAML(typ="safe").load(folder / "metadata.yaml")["rosbag2_bagfile_information"]
    # Early versions put the folder's name in front, with either kind of slash.
    files = [folder / PureWindowsPath(name).name for name in bag["relative_file_paths"]]
    for file in files:
        if not file.is_file():
            raise BadInput(
                f"The bag {folder} lacks its file {file.name}. Restore it, or run `ros2 bag reindex`."
            )
    counts: Counter[str] = Counter()
    for topic in bag["topics_with_message_count"] or ():
        counts[topic["topic_metadata"]["name"]] += topic["message_count"]
    return files, counts


def _decompressed(file: Path, stack: ExitStack) -> Path:
    """A temporary copy, as SQLite and MCAP readers need to seek."""
    try:
        plain = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gap-bag-")), file.stem)
        decompress_file(file, plain)
    except OSError as fault:
        if fault.errno != errno.ENOSPC:
            raise
        raise BadInput(
            f"{tempfile.gettempdir()} has no room to decompress {file}. Set TMPDIR to a folder that has."
        ) from fault
    return plain
