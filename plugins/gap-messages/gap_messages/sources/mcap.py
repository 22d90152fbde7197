"""MCAP files of ROS 1, ROS 2, protobuf or JSON messages."""

from __future__ import annotations

import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from operator import attrgetter
from typing import NamedTuple

from mcap.reader import FOOTER_SIZE, SeekingReader
from mcap.records import Channel, Chunk, DataEnd, Footer, McapRecord, Message, Schema
from mcap.stream_reader import MAGIC_SIZE, StreamReader, breakup_chunk
from mcap.summary import Summary

from gap_core.errors import BadInput
from gap_messages.message import Decoder, decode_json
from gap_messages.sources.recording import Record, Recording, merge_by_time

_BLOCK_BYTES = 2**20
_CRC_BYTES = 4
_DATA_END_BYTES = 13


class _Block(NamedTuple):
    """A stretch of the file that is read at once: a chunk, or as much of a file that has none."""

    first_ns: int
    start: int
    end: int
    channels: Collection[int]
    """Empty if they are not known."""


class McapFile(Recording):
    """Sorts the messages itself, as the library loads all of an unindexed file to do that."""

    advice = "It is damaged, or is not MCAP. If its recorder was cut off, `mcap recover` fixes it."

    def open(self, stack: ExitStack) -> int | None:
        self._file = stack.enter_context(self.path.open("rb"))
        summary = SeekingReader(self._file).get_summary() or Summary()
        self._check_summary()
        self._channels, self._schemas = summary.channels, summary.schemas
        self._decoders: dict[int, Decoder] = {}
        self._blocks = sorted(_indexed_blocks(summary) or self._scan())
        counts = summary.statistics.channel_message_counts if summary.statistics else {}
        for channel in self._channels.values():
            self.seen[channel.topic] += counts.get(channel.id, 0)
        return self._blocks[0].first_ns if self._blocks else None

    def records(self, streams: Collection[str]) -> Iterator[Record]:
        wanted = {number: channel for number, channel in self._channels.items() if channel.topic in streams}
        blocks = (
            block
            for block in self._blocks
            if not block.channels or not wanted.keys().isdisjoint(block.channels)
        )
        return merge_by_time((block.first_ns, self._records_in(block, wanted)) for block in blocks)

    def _records_in(self, block: _Block, channels: dict[int, Channel]) -> Iterator[Record]:
        records = [
            Record(each.log_time, channel.topic, self._decoder(channel), each.data)
            for each in self._read(block.start, block.end)
            if isinstance(each, Message) and (channel := channels.get(each.channel_id))
        ]
        if self._file.tell() != block.end:
            raise ValueError(f"the chunk at byte {block.start} does not match the index")
        yield from sorted(records, key=attrgetter("log_ns"))

    def _read(self, start: int, end: int) -> Iterator[McapRecord]:
        """The records that begin between two offsets, with the chunks among them opened."""
        self._file.seek(start)
        for record in StreamReader(self._file, skip_magic=True, emit_chunks=True).records:
            yield from breakup_chunk(record, validate_crc=True) if isinstance(record, Chunk) else [record]
            if self._file.tell() >= end:
                return

    def _scan(self) -> Iterator[_Block]:
        """Make the index that a file lacks."""
        start = MAGIC_SIZE
        while True:
            messages, ended = [], False
            for record in self._read(start, start + _BLOCK_BYTES):
                if isinstance(record, Message):
                    messages.append(record)
                elif isinstance(record, Channel):
                    self._channels[record.id] = record
                elif isinstance(record, Schema):
                    self._schemas[record.id] = record
                elif isinstance(record, DataEnd):
                    self._check_crc(0, self._file.tell() - _DATA_END_BYTES, record.data_section_crc)
                    ended = True
                    break
            end = self._file.tell()
            if times := [message.log_time for message in messages]:
                yield _Block(min(times), start, end, {each.channel_id for each in messages})
            if ended:
                return
            start = end

    def _check_summary(self) -> None:
        """The library checks only chunks, but a damaged index puts frames before their context."""
        start = self._file.seek(-FOOTER_SIZE - MAGIC_SIZE, os.SEEK_END)
        footer = next(self._read(start, start))
        if isinstance(footer, Footer) and footer.summary_start:
            self._check_crc(footer.summary_start, start + FOOTER_SIZE - _CRC_BYTES, footer.summary_crc)

    def _check_crc(self, start: int, end: int, expected: int) -> None:
        if not expected:  # The writer gave none.
            return
        resume_at, crc = self._file.tell(), 0
        for offset in range(self._file.seek(start), end, _BLOCK_BYTES):
            crc = zlib.crc32(self._file.read(min(_BLOCK_BYTES, end - offset)), crc)
        self._file.seek(resume_at)
        if crc != expected:
            raise ValueError(f"the checksum of bytes {start} to {end} is wrong")

    def _decoder(self, channel: Channel) -> Decoder:
        if channel.id not in self._decoders:
            self._decoders[channel.id] = self._make_decoder(channel, self._schemas.get(channel.schema_id))
        return self._decoders[channel.id]

    def _make_decoder(self, channel: Channel, schema: Schema | None) -> Decoder:
        encoding = channel.message_encoding
        if encoding == "json":
            return decode_json
        if encoding in ("cdr", "ros1") and schema:
            from gap_messages.ros import ros_decoder

            with self.reading_schema(channel.topic):
                definition, idl = schema.data.decode(), schema.encoding == "ros2idl"
                return ros_decoder(schema.name, definition, idl=idl, ros1=encoding == "ros1")
        if encoding == "protobuf" and schema:
            from gap_messages.protobuf import protobuf_decoder

            with self.reading_schema(channel.topic):
                return protobuf_decoder(schema.name, schema.data)
        raise BadInput(
            f"In {self.path}, {channel.topic!r} is encoded as {encoding!r}. "
            "Convert it to json, or to cdr, ros1 or protobuf with a schema."
        )


def _indexed_blocks(summary: Summary) -> list[_Block]:
    """Empty, unless the summary also has the channels and schemas that the chunks need."""
    schemas = {channel.schema_id for channel in summary.channels.values()} - {0}
    if not summary.channels or not schemas <= summary.schemas.keys():
        return []
    return [
        _Block(
            chunk.message_start_time,
            chunk.chunk_start_offset,
            chunk.chunk_start_offset + chunk.chunk_length,
            chunk.message_index_offsets,
        )
        for chunk in summary.chunk_indexes
    ]
