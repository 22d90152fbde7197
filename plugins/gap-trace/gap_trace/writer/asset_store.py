"""The files of a run's assets. Equal arrays are encoded once and then linked, and old ones give way to new."""

from __future__ import annotations

import logging
import time
from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from gap_trace.layout import ASSETS, THINNED, Event
from gap_trace.values.content import Content
from gap_trace.writer.budget import Budget
from gap_trace.writer.disk import BLOCK_BYTES, Disk, atomic_file
from gap_trace.writer.journal import Journal
from gap_trace.writer.node_data import NodeData, Place

logger = logging.getLogger("gap")

_NEAR = 1 / 20
"""The share of the budget that is kept on each side of a failure, and at the end of the run."""
_LEFT_TO_EVENTS = 1 / 16
"""On a disk that is nearly full, assets stop this share of its reserve before events and values do."""
_WARN_AHEAD_S = 600


@attrs.define(eq=False)
class _File:
    """One content on disk, under all of its names."""

    suffix: str
    digest: str
    size: int
    places: list[Place] = attrs.field(factory=list)
    last_used: int = 0
    """How many bytes of assets the run had written by then."""
    holds: int = 0
    """How many running visits and failures need it."""
    trace: Path | None = None
    paths: list[str] = attrs.field(factory=list)
    """Once a child run has ended, its trace's folder and these stand in for `places`."""


class AssetStore:
    """A child run's store shares its parent's budget, and leaves its files to the parent when it ends."""

    def __init__(
        self, files: NodeData, disk: Disk, journal: Journal, budget_bytes: float, parent: AssetStore | None
    ) -> None:
        self._node_data, self._disk, self._journal, self._parent = files, disk, journal, parent
        self.shared: Budget = parent.shared if parent else Budget(budget_bytes)
        self._budget: float = min(budget_bytes, parent._budget) if parent else budget_bytes
        self._from_children: deque[tuple[AssetStore, list[_File]]] = deque()
        self._files: dict[tuple[str, str], _File] = {}
        self._oldest_first: OrderedDict[_File, None] = OrderedDict()
        self._held_by_visit: dict[int | None, list[_File]] = defaultdict(list)
        self._stored_bytes = self._written_bytes = 0
        self._keep_until = -1.0
        self._began_at = time.monotonic()

    def record_digests(self, contents: Sequence[Content]) -> None:
        """Digests come later in the journal than their events, so that the graph need not wait for hashing."""
        from gap_trace.values.encoding import digest_of

        digests = {}
        for content in contents:
            if not content.digest:
                content.digest = digests[str(content.number)] = digest_of(content.arrays)
        if digests:
            self._journal.add("digests_recorded", None, detail=digests)

    def write(self, event: Event, contents: Sequence[Content], folder: Place, *, compress: bool) -> None:
        self._disk.make_folder(self._node_data.path(folder / ASSETS))
        for asset, content in zip(event["detail"]["assets"], contents, strict=True):
            file = self._store(content, folder / ASSETS / asset["name"], compress)
            if self._written_bytes <= self._keep_until:
                file.holds += 1
            elif not folder.inside:  # It is the visit's own input or output, and the visit may yet fail.
                file.holds += 1
                self._held_by_visit[event["visit"]].append(file)
        self.make_room()
        self._warn_of_the_rate()

    def make_room(self) -> None:
        self._take_over_from_children()
        allowed = min(self._budget, self.shared.allowance(self))
        while self._stored_bytes > allowed and self._thin_oldest("budget"):
            pass
        self.shared.used[self] = self._stored_bytes

    def close(self, folder: Path) -> None:
        """No file of the trace moves after this."""
        if self._parent:
            self._take_over_from_children()
            for file in self._files.values():
                file.trace, file.paths = folder, self._paths(file)
            self._parent._from_children.append((self, list(self._oldest_first)))

    def _take_over_from_children(self) -> None:
        while self._from_children:
            child, files = self._from_children.popleft()
            self._stored_bytes += child._stored_bytes  # With the files that a failure holds for good.
            self.shared.used.pop(child, None)
            for file in files:
                self._written_bytes += file.size
                file.last_used = self._written_bytes
                file.holds += self._written_bytes <= self._keep_until
                self._oldest_first[file] = None

    def _store(self, content: Content, place: Place, compress: bool) -> _File:
        key, path = (content.suffix, content.digest), self._node_data.path(place)
        if file := self._files.get(key):
            size = self._disk.link(self._node_data.path(file.places[-1]), path)
        else:
            size = self._encode(content, path, compress)
            file = self._files[key] = _File(*key, size=0)
        self._stored_bytes += size
        self._written_bytes += size
        file.size += size
        file.places.append(place)
        file.last_used = self._written_bytes
        self._oldest_first[file] = None
        self._oldest_first.move_to_end(file)
        return file

    def _encode(self, content: Content, path: str, compress: bool) -> int:
        from gap_trace.values.encoding import write_content

        needed = sum(array.nbytes for array in content.arrays) + self._disk.reserve * _LEFT_TO_EVENTS
        while self._disk.room() < needed:
            if not self._thin_oldest("disk"):
                raise self._disk.full(path)
        with atomic_file(path) as file:
            write_content(file, content, self._journal.secrets, compress=compress)
            return file.tell() + BLOCK_BYTES

    def note_failure(self, visit: int | None) -> None:
        """Keep for good a visit's own assets, and all that come shortly before and after."""
        self._take_over_from_children()
        self._held_by_visit.pop(visit, None)
        near = self._budget * _NEAR
        self._keep_until = self._written_bytes + near
        while (
            self._oldest_first and next(reversed(self._oldest_first)).last_used > self._written_bytes - near
        ):
            file, _ = self._oldest_first.popitem()
            file.holds += 1

    def note_finished(self, visit: int) -> None:
        for file in self._held_by_visit.pop(visit, ()):
            file.holds -= 1
            if not file.holds and file not in self._oldest_first:  # Its turn came while it was held.
                self._oldest_first[file] = None
                self._oldest_first.move_to_end(file, last=False)

    def _thin_oldest(self, why: str) -> bool:
        """False if all that is left is needed, or so new that the run may end near it."""
        newest_from = self._written_bytes - min(self._budget, self._stored_bytes) * _NEAR
        while self._oldest_first and next(iter(self._oldest_first)).last_used <= newest_from:
            file, _ = self._oldest_first.popitem(last=False)
            if not file.holds:
                self._remove(file, why)
                return True
        return False

    def _remove(self, file: _File, why: str) -> None:
        limit = "its disk's last gigabyte" if why == "disk" else f"its budget of {self._budget / 1e9:g} GB"
        self._warn(f"The trace has reached {limit}, so its oldest pictures are being deleted.")
        self._journal.add(
            "asset_thinned", None, detail={"digest": file.digest, "bytes": file.size, "why": why}
        )
        self._stored_bytes -= file.size
        for path in file.paths or self._paths(file):
            Path(path).unlink(missing_ok=True)
        if file.trace:
            # The script may have removed its child's trace.
            with suppress(FileNotFoundError), (file.trace / THINNED).open("a") as notes:
                print(file.digest, file=notes)
        else:
            del self._files[file.suffix, file.digest]

    def _paths(self, file: _File) -> list[str]:
        return [path for place in file.places for path in self._node_data.paths(place)]

    def _warn_of_the_rate(self) -> None:
        per_s = self._written_bytes / (time.monotonic() - self._began_at)
        if self._written_bytes > self._budget * _NEAR and per_s * _WARN_AHEAD_S > self._budget:
            self._warn(
                f"The trace grows by {per_s * 60 / 1e9:.2g} GB a minute. "
                f"Past its budget of {self._budget / 1e9:g} GB, its oldest pictures will be deleted."
            )

    def _warn(self, message: str) -> None:
        if not self.shared.has_warned:
            self.shared.has_warned = True
            logger.warning("%s Those near a failure stay. --trace-budget-gb sets the budget.", message)
