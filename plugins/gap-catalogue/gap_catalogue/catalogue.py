"""A folder of taught items: `catalogue.json`, and an `.npz` file of points for each item."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import attrs
import cattrs
import numpy as np

from gap_catalogue.instances import Instance, instance_of
from gap_catalogue.items import Item, Joint, Part
from gap_catalogue.search import LEAST_SCORE, search, tracked
from gap_catalogue.views import scene_of, views_of
from gap_core.errors import BadInput
from gap_core.findings import suggest
from gap_core.types import Se3Pose, pose_to_matrix

__all__ = ["Catalogue"]

VERSION = 1
INDEX = "catalogue.json"
_UNITS = {"points": 1e-4, "normals": 1 / 127, "colours": 1, "beyond": 1e-4}
"""Arrays are stored as whole numbers of these."""
DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error)


@attrs.frozen
class _PartEntry:
    joint: Joint | None = None
    on: str | None = None


@attrs.frozen
class _Entry:
    file: str = attrs.field(validator=attrs.validators.matches_re(r"[\w-]+\.npz"))
    spacing_m: float = attrs.field(validator=attrs.validators.gt(0))
    is_round: bool
    parts: dict[str, _PartEntry]


class Catalogue(Mapping[str, Item]):
    """The items by name, as they were when it was opened. Each is read on first use."""

    def __init__(self, folder: str | os.PathLike[str], *, create: bool = False) -> None:
        self.folder = Path(folder)
        self._items: dict[str, Item] = {}
        if (self.folder / INDEX).exists():
            self._entries = _read_index(self.folder / INDEX)
        elif create:
            self._entries = {}
        else:
            raise BadInput(
                f"There is no catalogue in {self.folder}. Make one with `gap teach`, or name another."
            )

    @staticmethod
    def cached(folder: Path) -> Catalogue:
        """The same object for as long as the folder's index is unchanged."""
        index = folder / INDEX
        return _opened(folder, index.read_bytes() if index.is_file() else b"")

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> Item:
        entry = self._entry(name)
        if name not in self._items:
            self._items[name] = _read_item(self.folder / entry.file, entry)
        return self._items[name]

    def find(
        self,
        item: str,
        frames: Any,
        min_score: float = LEAST_SCORE,
        *,
        tipped: bool = False,
        was_at: Iterable[Se3Pose] = (),
    ) -> list[Instance]:
        """Each instance of an item in the frames, the best first. `tipped` adds those that lean or lie.

        If there is still one at each pose of `was_at`, no others are sought.
        """
        scene = scene_of(views_of(frames))
        matches = tracked(scene, self[item], map(pose_to_matrix, was_at), min_score)
        matches = matches or search(scene, self[item], self.values(), min_score, tipped=tipped)
        return [instance_of(item, match) for match in matches]

    def save(self, name: str, item: Item) -> None:
        """Add an item, or replace the one of that name."""
        if not name.strip():
            raise BadInput("An item needs a name.")
        data = _packed(item)
        # Named for its content, so that the old index stays true until the new one replaces it.
        digest = hashlib.sha256(name.encode() + data).hexdigest()[:8]
        file = f"{re.sub('[^a-z0-9]+', '-', name.lower())[:40].strip('-') or 'item'}-{digest}.npz"
        parts = {part_name: _PartEntry(part.joint, part.on) for part_name, part in item.parts.items()}
        self._change(name, _Entry(file, item.spacing_m, item.is_round, parts), data)

    def remove(self, name: str) -> None:
        self._entry(name)
        self._change(name, None)

    def _entry(self, name: str) -> _Entry:
        if not isinstance(name, str) or name not in self._entries:
            advice = suggest(str(name), self._entries)
            raise BadInput(f"The catalogue {self.folder} has no item {name!r}. {advice}")
        return self._entries[name]

    def _change(self, name: str, entry: _Entry | None, data: bytes = b"") -> None:
        entries, draft = dict(self._entries), self.folder / f".{INDEX}"
        old = entries.pop(name, None)
        try:
            if entry:
                entries[name] = entry
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / entry.file).write_bytes(data)
            items = {each: attrs.asdict(entries[each]) for each in sorted(entries)}
            draft.write_text(json.dumps({"version": VERSION, "items": items}, indent=1) + "\n")
            draft.replace(self.folder / INDEX)
            if old and old.file not in {each.file for each in entries.values()}:
                (self.folder / old.file).unlink(missing_ok=True)
        except OSError as fault:
            raise BadInput(f"The catalogue {self.folder} cannot be written: {fault.strerror}.") from fault
        self._entries = entries
        self._items.pop(name, None)


@lru_cache(maxsize=4)
def _opened(folder: Path, index: bytes) -> Catalogue:
    return Catalogue(folder)


def _read_index(file: Path) -> dict[str, _Entry]:
    try:
        document = json.loads(file.read_bytes())
        version = document["version"]
        if version == VERSION:
            return cattrs.structure(document["items"], dict[str, _Entry])
    except (*DAMAGE, cattrs.BaseValidationError) as fault:
        raise BadInput(f"{file} is damaged ({fault}). Restore it, or teach the items again.") from fault
    raise BadInput(
        f"{file} has version {version!r}, and this gap reads version {VERSION}. Upgrade gap-catalogue."
    )


def _packed(item: Item) -> bytes:
    arrays: dict[str, Any] = {
        key: np.rint(getattr(item, key) / unit).astype(np.int16) for key, unit in _UNITS.items()
    }
    arrays["edges"] = item.edges.astype(np.int32)
    for number, part in enumerate(item.parts.values()):
        arrays |= {f"members_{number}": part.members.astype(np.int32), f"pose_{number}": part.pose.round(6)}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _read_item(file: Path, entry: _Entry) -> Item:
    try:
        with np.load(file, allow_pickle=False) as stored:
            arrays = {key: stored[key].reshape(-1, 3) * unit for key, unit in _UNITS.items()}
            parts = {
                name: Part(stored[f"members_{number}"], stored[f"pose_{number}"], part.joint, part.on)
                for number, (name, part) in enumerate(entry.parts.items())
            }
            edges = stored["edges"]
    except DAMAGE as fault:
        raise BadInput(f"{file} cannot be read ({fault}). Restore it, or teach that item again.") from fault
    return Item(**arrays, edges=edges, spacing_m=entry.spacing_m, is_round=entry.is_round, parts=parts)
