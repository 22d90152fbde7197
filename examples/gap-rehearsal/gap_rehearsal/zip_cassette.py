"""Cassettes as zip files, with a member for each record."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gap_core.codec import CodecError, pack, unpack
from gap_core.errors import BadInput

_HEADER = "header"
_LARGEST_RECORD = 256 * 2**20


class ZipWriter:
    def __init__(self, path: Path) -> None:
        self._zip = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED)

    def write(self, record: dict[str, Any]) -> None:
        self._zip.writestr(str(len(self._zip.filelist)), pack(record))

    def close(self, header: dict[str, Any]) -> None:
        with self._zip:
            self._zip.writestr(_HEADER, pack(header))


class ZipReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._refusing_damage():
            self._zip = zipfile.ZipFile(path)
        self.header = self._read(_HEADER)

    def records(self) -> Iterator[dict[str, Any]]:
        return (self._read(name) for name in self._zip.namelist() if name != _HEADER)

    def close(self) -> None:
        self._zip.close()

    def _read(self, name: str) -> dict[str, Any]:
        with self._refusing_damage(), self._zip.open(name) as member:
            record: dict[str, Any] = unpack(member.read(_LARGEST_RECORD))
        return record

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (
            OSError,
            KeyError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
            CodecError,
        ) as fault:
            raise BadInput(f"{self._path} is not a whole cassette: {fault}. Record it again.") from fault
