"""Naming a run's assets, and knowing them by content, so that an array is encoded once until it changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gap_trace.backlog import Backlog
from gap_trace.layout import Names, way_to
from gap_trace.records import Asset, Blob, Found

_REMEMBERED = 1024


class Catalogue:
    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self._blobs: dict[tuple[str, str], Blob] = {}

    def assets(self, plain: Any, found: Sequence[Found], prefix: str) -> list[Asset]:
        names, assets = Names(), []
        for at, blob in found:
            if not blob.digest:
                self._enter(blob)
            stem = names.new("_".join([prefix, *way_to(plain, at)]))
            assets.append(Asset(f"{stem}_{blob.ending}", at, blob.original or blob))
        return assets

    def _enter(self, blob: Blob) -> None:
        blob.digest = _digest_of(blob.arrays)
        key = blob.ending, blob.digest
        earlier = self._blobs.pop(key, None)
        if earlier and (earlier.arrays or earlier.home):  # With neither, its file could not be written.
            blob.original = earlier
            self._backlog.let_go(blob)
        self._blobs[key] = blob.original or blob
        if len(self._blobs) > _REMEMBERED:
            del self._blobs[next(iter(self._blobs))]


def _digest_of(arrays: list[Any]) -> str:
    import xxhash

    hasher = xxhash.xxh3_128()
    for array in arrays:
        hasher.update(f"{array.shape}{array.dtype.str}".encode())
        hasher.update(array.view("uint8").data)
    return hasher.hexdigest()
