"""The `.mpk` container: a msgpack map with `version`, `manifests` and `calls`, compressed as one stream by zlib.

The stream can be neither begun before the header is known nor read out of order, so in both directions the
plain msgpack waits in a temporary file, and never in memory.
"""

from __future__ import annotations

import os
import tempfile
import zlib
from array import array
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgpack  # type: ignore[import-untyped]

import gap_codec as codec
from gap_cassette.containers import limits
from gap_cassette.containers.limits import MIB

_check_inflation = partial(limits.check_inflation, free_bytes=256 * MIB, ratio=100)
_MAX_KEYS = 16
_MAX_CALLS = 4_000_000


def _check_count(calls: int) -> None:
    if calls > _MAX_CALLS:
        raise ValueError(f"it has more than {_MAX_CALLS:,} calls")


class MpkWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._calls = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115 - `close` closes it
        self._count = 0

    def write(self, record: dict[str, Any]) -> None:
        packed = codec.pack(record)
        limits.check_size(len(packed))
        limits.check_items(packed)
        self._count += 1
        _check_count(self._count)
        self._calls.write(packed)

    def finish(self, header: dict[str, Any]) -> None:
        packer, deflater = msgpack.Packer(), zlib.compressobj(9)
        head = packer.pack_map_header(len(header) + 1)
        head += b"".join(codec.pack(part) for entry in header.items() for part in entry)
        head += codec.pack("calls") + packer.pack_array_header(self._count)
        self._calls.seek(0)
        with self._path.open("wb") as file:
            file.write(deflater.compress(head))
            while block := self._calls.read(MIB):
                file.write(deflater.compress(block))
            file.write(deflater.flush())
            _check_inflation(len(head) + self._calls.tell(), file.tell())

    def close(self) -> None:
        self._calls.close()


class MpkReader:
    def __init__(self, path: Path) -> None:
        self._plain = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
        self._bounds = array("q")
        try:
            with path.open("rb") as file:
                _inflate(file, self._plain)
            self.header = {key: self._unpack(*span) for key, span in self._scan().items()}
        except BaseException:
            self.close()
            raise

    def _scan(self) -> dict[str, tuple[int, int]]:
        """Note where each call lies, and return where the header's values do."""
        size, spans = self._plain.tell(), {}
        self._plain.seek(0)
        unpacker = msgpack.Unpacker(
            self._plain, max_buffer_size=limits.MAX_CALL_BYTES, max_array_len=0, max_map_len=0
        )
        keys = unpacker.read_map_header()
        if keys > _MAX_KEYS:
            raise ValueError("it is not a map of version, manifests and calls")
        for _ in range(keys):
            if (key := unpacker.unpack()) != "calls":
                start = unpacker.tell()
                unpacker.skip()
                spans[key] = (start, unpacker.tell())
                continue
            count = unpacker.read_array_header()
            _check_count(count)
            self._bounds = array("q", [unpacker.tell()])
            for _ in range(count):
                unpacker.skip()
                self._bounds.append(unpacker.tell())
        if not self._bounds or unpacker.tell() != size:
            raise ValueError("it is not a map of version, manifests and calls")
        return spans

    def _unpack(self, start: int, end: int) -> Any:
        limits.check_size(end - start)
        self._plain.seek(start)
        packed = self._plain.read(end - start)
        limits.check_items(packed)
        return codec.unpack(packed)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def read(self, number: int) -> Any:
        return self._unpack(self._bounds[number], self._bounds[number + 1])

    def close(self) -> None:
        self._plain.close()


def _inflate(file: IO[bytes], plain: IO[bytes]) -> None:
    inflater, file_bytes = zlib.decompressobj(), os.fstat(file.fileno()).st_size
    while not inflater.eof:
        block = inflater.unconsumed_tail or file.read(MIB // 16)
        try:
            inflated = inflater.decompress(block, MIB)
        except zlib.error as fault:
            raise ValueError("it is not an intact zlib stream") from fault
        if not block and not inflated:
            raise ValueError("it is truncated")
        _check_inflation(plain.tell() + len(inflated), file_bytes)
        plain.write(inflated)
    if inflater.unused_data or file.read(1):
        raise ValueError("other data follows its end")
