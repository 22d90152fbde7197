"""A folder of taught items: `catalogue.json`, and an `.npz` file of points for each item."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from gap_catalogue.describing import instance_of
from gap_catalogue.instances import LEAST_SCORE, Instance
from gap_catalogue.items import Item, Joint, Part
from gap_catalogue.npz import opened_npz
from gap_catalogue.search import search, tracked
from gap_catalogue.views import scene_of, views_of
from gap_core.api import parse, read_json, strict_converter
from gap_core.errors import BadInput
from gap_core.findings import Finding, suggest
from gap_core.types import Se3Pose, pose_to_matrix

__all__ = ["Catalogue"]

VERSION = 1
INDEX = "catalogue.json"
_UNITS = {"points": 1e-4, "normals": 1 / 127, "colours": 1, "beyond": 1e-4}
"""Arrays are stored as whole numbers of these."""


@attrs.frozen
class _PartEntry:
    joint: Joint | None = None
    on: str | None = None
    number: int = attrs.field(kw_only=True)
    """Which of the parts in the item's file it is, as an editor may sort the index."""


@attrs.frozen
class _Entry:
    file: str
    spacing_m: float
    is_round: bool
    parts: dict[str, _PartEntry]

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]{1,200}\.npz", self.file):
            raise BadInput(f"file is {self.file!r:.60}. Name an .npz file in the catalogue's own folder.")
        if not 0.001 <= self.spacing_m <= 0.1:
            raise BadInput(f"spacing_m is {self.spacing_m!r:.40}. Give metres, from 0.001 to 0.1.")
        moving = [name for name, part in self.parts.items() if part.joint]
        for name, part in self.parts.items():
            if part.on is not None and (part.joint or part.on not in moving):
                advice = "Remove its joint." if part.joint else suggest(part.on, moving)
                raise BadInput(f"The part {name!r} cannot be carried by {part.on!r}. {advice}")


@attrs.frozen
class _Index:
    version: int
    items: dict[str, _Entry]


class Catalogue(Mapping[str, Item]):
    """The items by name, as they were when it was opened or last changed. Each is read on first use."""

    def __init__(self, folder: str | os.PathLike[str], *, create: bool = False) -> None:
        self.folder = Path(os.path.expanduser(folder))  # noqa: PTH111 - Path's raises
        self._items: dict[str, Item] = {}
        self._entries = _read_index(self.folder)
        if not (create or (self.folder / INDEX).exists()):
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
        if not (isinstance(min_score, Real) and 0 <= float(min_score) <= 1):
            raise BadInput(f"min_score is {min_score!r:.40}. Give a number from 0 to 1.")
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
        parts = {
            part_name: _PartEntry(part.joint, part.on, number=number)
            for number, (part_name, part) in enumerate(item.parts.items())
        }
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
        # Read afresh: another command may have saved an item while this one waited for clicks.
        entries, draft = _read_index(self.folder), self.folder / f".{INDEX}"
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
        self._items = {
            each: item for each, item in self._items.items() if entries.get(each) == self._entries[each]
        }
        self._entries = entries


@lru_cache(maxsize=4)
def _opened(folder: Path, index: bytes) -> Catalogue:
    return Catalogue(folder)


def _read_index(folder: Path) -> dict[str, _Entry]:
    """The entries by name, or none if the folder has no index."""
    if not (file := folder / INDEX).exists():
        return {}
    document = read_json(file)
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version != VERSION:
        raise BadInput(
            f"{file} has version {version!r:.40}, and this gap reads version {VERSION}. Upgrade gap-catalogue."
        )
    faults: list[Finding] = []
    if (index := parse(document, _Index, (), faults, strict_converter())) is None:
        raise BadInput(
            "\n".join(f"{file}: {each.path}: {each.message} {each.fix}".strip() for each in faults[:20])
        )
    return index.items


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
    with opened_npz(file, "Restore it, or teach that item again.") as stored:
        arrays = {key: stored[key].reshape(-1, 3) * unit for key, unit in _UNITS.items()}
        parts = {}
        for name, part in entry.parts.items():
            number = part.number
            parts[name] = Part(stored[f"members_{number}"], stored[f"pose_{number}"], part.joint, part.on)
        edges = stored["edges"]
    return Item(**arrays, edges=edges, spacing_m=entry.spacing_m, is_round=entry.is_round, parts=parts)
