"""The `.mcap` container: one message for each call, in zstd chunks, and a last one for the header.

A message's `log_time` is when its call ended, and its `sequence` is its number. The library's records are put
together here, as its `Writer` has one zstd level and its readers inflate whatever a chunk claims.
"""

from __future__ import annotations

import bisect
import os
import struct
import time
import zlib
from functools import lru_cache, partial
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import Any

import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader

from gap_cassette.containers import limits, mcap_message
from gap_cassette.containers.limits import MIB

_MAGIC = b"\x89MCAP0\r\n"
_HEADER = records.Header(profile="", library="gap-cassette")
_CALLS = records.Channel(1, "/gap/calls", mcap_message.ENCODING, {}, schema_id=0)
_ABOUT = records.Channel(2, "/gap/header", mcap_message.ENCODING, {}, schema_id=0)

_RECORD_HEAD = struct.Struct("<BQ")
_MESSAGE_HEAD = struct.Struct("<BQHIQQ")
"""A record's opcode and length, then the channel, a sequence number and two times."""
_FOOTER_BYTES = 29
_CRC_BYTES = 4
_CHUNK_BYTES = MIB // 2
_THOROUGH_LEVELS = ((25, 15), (8, 7))
"""For a chunk that shrinks so many times, the zstd level to try next: quick ones miss a noise-free image's matches."""
_CHUNK_SLACK_BYTES = 2 * MIB
"""What a chunk may hold beside its largest call."""
_MAX_CHUNK_MESSAGES = 256
"""Few, as parallel branches jump between chunks, and each jump splits a chunk into its messages again."""
_INDEX_HEAD_BYTES, _INDEX_ENTRY_BYTES = 15, 16
"""Of a message index record: its fixed part, and each message's."""
_check_inflation = partial(limits.check_inflation, free_bytes=4096 * MIB, ratio=1000)


def _serialise(*parts: records.McapRecord) -> bytes:
    builder = RecordBuilder()  # type: ignore[no-untyped-call, unused-ignore]
    for part in parts:
        part.write(builder)
    serialised: bytes = builder.end()  # type: ignore[no-untyped-call, unused-ignore]
    return serialised


_OPENING = _MAGIC + _serialise(_HEADER)


def is_foreign(path: Path) -> bool:
    """Whether it is an MCAP file that another program wrote, such as a ROS bag."""
    with path.open("rb") as file:
        opening = file.read(len(_OPENING))
    return opening.startswith(_MAGIC) and not _OPENING.startswith(opening)


class McapWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._crc = 0
        self._count = 0
        self._chunks: list[records.ChunkIndex] = []
        self._pending: list[bytes] = []
        self._pending_index: list[tuple[int, int]] = []
        """Each pending message's time and offset."""
        # Unlike the wall clock, this never steps back, so readers that sort by time keep the calls' order.
        self._epoch_ns = time.time_ns() - time.monotonic_ns()
        self._pending_bytes = 0
        self._shuffled = False
        self._emit(_OPENING + _serialise(_CALLS, _ABOUT))

    def write(self, record: dict[str, Any], channel: records.Channel = _CALLS) -> None:
        pieces, shuffled = mcap_message.encode(record)
        length = _MESSAGE_HEAD.size - _RECORD_HEAD.size + sum(map(len, pieces))
        now_ns = self._epoch_ns + time.monotonic_ns()
        head = _MESSAGE_HEAD.pack(Opcode.MESSAGE, length, channel.id, self._count, now_ns, now_ns)
        self._pending_index.append((now_ns, self._pending_bytes))
        self._pending.append(b"".join([head, *pieces]))
        self._pending_bytes += len(self._pending[-1])
        self._shuffled |= shuffled
        self._count += 1
        if self._pending_bytes >= _CHUNK_BYTES or len(self._pending) == _MAX_CHUNK_MESSAGES:
            self._end_chunk(channel)

    def _end_chunk(self, channel: records.Channel) -> None:
        """Write the pending messages, which are all of one channel, and their index."""
        if not self._pending:
            return
        first, last, size = self._pending_index[0][0], self._pending_index[-1][0], self._pending_bytes
        # A shuffle saves more than level 3 would, and level 1 is three times as fast.
        plain = b"".join(self._pending)
        data = zstandard.compress(plain, 1 if self._shuffled else 3)
        level = next((level for ratio, level in _THOROUGH_LEVELS if size > ratio * len(data)), None)
        if level:
            data = min(data, zstandard.compress(plain, level), key=len)
        chunk = _serialise(records.Chunk("zstd", data, last, first, 0, size))
        index = _serialise(records.MessageIndex(channel.id, self._pending_index))
        start = self._file.tell()
        offsets = {channel.id: start + len(chunk)}
        self._chunks.append(
            records.ChunkIndex(len(chunk), start, "zstd", len(data), last, len(index), offsets, first, size)
        )
        self._emit(chunk)
        self._emit(index)
        self._pending, self._pending_index, self._pending_bytes, self._shuffled = [], [], 0, False

    def _emit(self, data: bytes) -> None:
        self._crc = zlib.crc32(data, self._crc)
        self._file.write(data)

    def finish(self, header: dict[str, Any]) -> None:
        calls = self._count
        self._end_chunk(_CALLS)
        self.write(header, _ABOUT)
        self._end_chunk(_ABOUT)
        self._emit(_serialise(records.DataEnd(self._crc)))
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=2,
            channel_message_counts={_CALLS.id: calls, _ABOUT.id: 1},
            chunk_count=len(self._chunks),
            message_count=calls + 1,
            message_end_time=self._chunks[-1].message_end_time,
            message_start_time=self._chunks[0].message_start_time,
            metadata_count=0,
            schema_count=0,
        )
        footer = records.Footer(self._file.tell(), 0, 0)
        summary = _serialise(_CALLS, _ABOUT, statistics, *self._chunks, footer)[:-_CRC_BYTES]
        self._file.write(summary + zlib.crc32(summary).to_bytes(_CRC_BYTES, "little") + _MAGIC)
        self._file.flush()
        _check_inflation(sum(chunk.uncompressed_size for chunk in self._chunks), self._file.tell())

    def close(self) -> None:
        self._file.close()


class McapReader:
    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._size = os.fstat(self._file.fileno()).st_size
        # Parallel branches each read on from a place of their own.
        self._messages = lru_cache(maxsize=4)(self._inflate)
        try:
            self._chunks = self._verified_index()
            self._first_numbers = [0, *accumulate(map(_message_count, self._chunks))]
            self.header = self.read(len(self))
        except BaseException:
            self.close()
            raise

    def _bytes_at(self, start: int, count: int) -> bytes:
        if not 0 <= start <= start + count <= self._size:
            raise ValueError("it is truncated")
        self._file.seek(start)
        return self._file.read(count)

    def _check_crc(self, start: int, end: int, crc_at: int) -> None:
        crc = 0
        for at in range(start, end, MIB):
            crc = zlib.crc32(self._bytes_at(at, min(MIB, end - at)), crc)
        if crc != int.from_bytes(self._bytes_at(crc_at, _CRC_BYTES), "little"):
            raise ValueError("its checksum is wrong")

    def _verified_index(self) -> list[records.ChunkIndex]:
        """Check every byte of the file, so that damage shows before a run and not in the middle of one."""
        if self._bytes_at(0, len(_OPENING)) != _OPENING:
            raise ValueError("it does not begin as a cassette does")
        end = self._size - len(_MAGIC)
        if self._bytes_at(end, len(_MAGIC)) != _MAGIC:
            raise ValueError("it is truncated")
        start = records.Footer.read(
            _content(self._bytes_at(end - _FOOTER_BYTES, _FOOTER_BYTES))
        ).summary_start
        self._check_crc(start, end - _CRC_BYTES, crc_at=end - _CRC_BYTES)
        data_end = _serialise(records.DataEnd(0))
        if self._bytes_at(start - len(data_end), _RECORD_HEAD.size) != data_end[: _RECORD_HEAD.size]:
            raise ValueError("its data has no end")
        self._check_crc(0, start - len(data_end), crc_at=start - _CRC_BYTES)

        summary = BytesIO(self._bytes_at(start, self._size - start))
        found = StreamReader(summary, skip_magic=True, emit_chunks=True).records
        chunks = [record for record in found if isinstance(record, records.ChunkIndex)]
        if not chunks or not all(0 < _message_count(chunk) <= _MAX_CHUNK_MESSAGES for chunk in chunks):
            raise ValueError("its index is damaged")
        for chunk in chunks:
            limits.check_size(chunk.uncompressed_size - _CHUNK_SLACK_BYTES)
        _check_inflation(sum(chunk.uncompressed_size for chunk in chunks), self._size)
        return chunks

    def _inflate(self, position: int) -> list[memoryview]:
        index = self._chunks[position]
        chunk = records.Chunk.read(_content(self._bytes_at(index.chunk_start_offset, index.chunk_length)))
        if zstandard.frame_content_size(chunk.data) != index.uncompressed_size:
            raise ValueError("a chunk inflates to another size than its index gives")
        rest, messages = memoryview(zstandard.decompress(chunk.data)), []
        for _ in range(_message_count(index)):
            opcode, length = _RECORD_HEAD.unpack_from(rest)
            if opcode != Opcode.MESSAGE:
                raise ValueError("a chunk holds something other than messages")
            end = _RECORD_HEAD.size + length
            messages.append(rest[_MESSAGE_HEAD.size : end])
            rest = rest[end:]
        return messages

    def __len__(self) -> int:
        return self._first_numbers[-1] - 1  # The last message is the header.

    def read(self, number: int) -> Any:
        position = bisect.bisect_right(self._first_numbers, number) - 1
        return mcap_message.decode(self._messages(position)[number - self._first_numbers[position]])

    def close(self) -> None:
        self._messages.cache_clear()
        self._file.close()


def _message_count(chunk: records.ChunkIndex) -> int:
    count: int = (chunk.message_index_length - _INDEX_HEAD_BYTES) // _INDEX_ENTRY_BYTES
    if not chunk.message_index_offsets:  # gap 0.1 wrote no message index, and numbers in place of times.
        count = chunk.message_end_time - chunk.message_start_time + 1
    return count


def _content(record: bytes) -> ReadDataStream:
    stream = BytesIO(record)
    stream.seek(_RECORD_HEAD.size)
    return ReadDataStream(stream)
