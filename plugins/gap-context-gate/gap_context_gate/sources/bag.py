"""ROS 1 bags, and ROS 2 bags in SQLite or MCAP."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import MessageDefinitionFormat

from gap_context_gate.ros import ros_decoder
from gap_context_gate.sources.recording import Record, Recording


class Bag(Recording):
    advice = "If its recorder was cut off, `rosbag reindex` or `ros2 bag reindex` mends it."

    def open(self, stack: ExitStack) -> int:
        self._ros1 = self.path.is_file() and self.path.suffix == ".bag"
        self._reader = rosbag1.Reader(self.path) if self._ros1 else rosbag2.Reader(self.path)
        self._reader.open()
        stack.callback(self._reader.close)
        for connection in self._reader.connections:
            self.seen[connection.topic] += connection.msgcount
        return self._reader.start_time

    def records(self, streams: Collection[str], start_ns: int, end_ns: int) -> Iterator[Record]:
        chosen = [connection for connection in self._reader.connections if connection.topic in streams]
        decoders = {}
        for each in chosen:
            idl = each.msgdef.format is MessageDefinitionFormat.IDL
            with self.reading_schema(each.topic):
                decoders[each.id] = ros_decoder(each.msgtype, each.msgdef.data, idl=idl, ros1=self._ros1)
        for connection, log_ns, payload in self._reader.messages(chosen, start_ns, end_ns):
            yield log_ns, connection.topic, decoders[connection.id], payload
