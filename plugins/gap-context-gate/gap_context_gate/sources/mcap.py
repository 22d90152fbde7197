"""MCAP files of ROS 1, ROS 2, protobuf or JSON messages."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from typing import Any

from mcap.reader import make_reader
from mcap.records import Channel, Schema

from gap_context_gate.sources.recording import Record, Recording
from gap_core.errors import BadInput


class McapFile(Recording):
    advice = "It is damaged, or is not MCAP. If its recorder was cut off, `mcap recover` mends it."

    def open(self, stack: ExitStack) -> int:
        self._reader = make_reader(stack.enter_context(self.path.open("rb")), validate_crcs=True)
        self._decoders: dict[int, Callable[[bytes], Any]] = {}
        summary = self._reader.get_summary()
        if summary and summary.statistics and summary.channels:
            self.seen.update(channel.topic for channel in summary.channels.values())
            return summary.statistics.message_start_time
        first_ns = 2**64
        for _, channel, message in self._reader.iter_messages(log_time_order=False):
            self.seen.add(channel.topic)
            first_ns = min(first_ns, message.log_time)
        return first_ns

    def records(self, streams: Collection[str], start_ns: int, end_ns: int | None) -> Iterator[Record]:
        for schema, channel, message in self._reader.iter_messages(
            streams, starting_at=start_ns, ending_before=end_ns
        ):
            if channel.id not in self._decoders:
                self._decoders[channel.id] = self._decoder(channel, schema)
            yield message.log_time, channel.topic, self._decoders[channel.id], message.data

    def _decoder(self, channel: Channel, schema: Schema | None) -> Callable[[bytes], Any]:
        encoding = channel.message_encoding
        if encoding == "json":
            return json.loads
        if encoding in ("cdr", "ros1") and schema:
            from gap_context_gate.ros import ros_decoder

            with self.reading_schema(channel.topic):
                definition, idl = schema.data.decode(), schema.encoding == "ros2idl"
                return ros_decoder(schema.name, definition, idl=idl, ros1=encoding == "ros1")
        if encoding == "protobuf" and schema:
            from gap_context_gate.protobuf import protobuf_decoder

            with self.reading_schema(channel.topic):
                return protobuf_decoder(schema.name, schema.data)
        raise BadInput(
            f"In {self.path}, {channel.topic!r} is encoded as {encoding!r}. "
            "Convert it to json, or to cdr, ros1 or protobuf with a schema."
        )
