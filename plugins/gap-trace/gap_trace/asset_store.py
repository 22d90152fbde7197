"""The files of a run's assets. Equal arrays are encoded once, and then linked."""

from __future__ import annotations

from collections.abc import Sequence

from gap_trace.journal import Journal
from gap_trace.layout import ASSETS
from gap_trace.node_data import NodeData, Place, atomic_file, link, make_folder
from gap_trace.records import Content

_REMEMBERED = 1024


class AssetStore:
    def __init__(self, files: NodeData, journal: Journal) -> None:
        self._files, self._journal = files, journal
        self._places: dict[tuple[str, str], Place] = {}
        """A file for each suffix and digest, the least recently used first."""

    def record_digests(self, contents: Sequence[Content]) -> None:
        """They follow their events in the journal, as the graph would have to wait for them."""
        from gap_trace.encoding import digest_of

        digests = {}
        for content in contents:
            if not content.digest:
                content.digest = digests[str(content.number)] = digest_of(content.arrays)
        if digests:
            self._journal.add("digests_recorded", None, detail=digests)

    def write(self, content: Content, folder: Place, name: str, *, compress: bool) -> None:
        from gap_trace.encoding import write_content

        key, place = (content.suffix, content.digest), folder / ASSETS / name
        make_folder(self._files.path(folder / ASSETS))
        if earlier := self._places.pop(key, None):
            link(self._files.path(earlier), self._files.path(place))
        else:
            with atomic_file(self._files.path(place)) as file:
                write_content(file, content, compress=compress)
        self._places[key] = place
        if len(self._places) > _REMEMBERED:
            del self._places[next(iter(self._places))]
