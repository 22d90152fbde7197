"""Cassettes as zip files, with a member for each record."""

import zipfile
from pathlib import Path
from typing import Any

from gap_codec import pack, unpack

_HEADER = "header"
_LARGEST_RECORD = 256 * 2**20


class ZipWriter:
    def __init__(self, path: Path) -> None:
        self._zip = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED)

    def write(self, record: dict[str, Any]) -> None:
        self._zip.writestr(str(len(self._zip.filelist)), pack(record))

    def finish(self, header: dict[str, Any]) -> None:
        self._zip.writestr(_HEADER, pack(header))
        self._zip.close()

    def close(self) -> None:
        self._zip.close()


class ZipReader:
    def __init__(self, path: Path) -> None:
        self._zip = zipfile.ZipFile(path)
        self.header: dict[str, Any] = self._member(_HEADER)

    def __len__(self) -> int:
        return len(self._zip.filelist) - 1

    def read(self, number: int) -> Any:
        return self._member(str(number))

    def close(self) -> None:
        self._zip.close()

    def _member(self, name: str) -> Any:
        with self._zip.open(name) as member:
            return unpack(member.read(_LARGEST_RECORD))
