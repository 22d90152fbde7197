"""The files under node_data/."""

# ruff: noqa: PTH104, PTH208

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gap_core.values.secrets import Secrets
from gap_trace.layout import EXTERNAL_CALLS, ITERS, VALUE_FILES, Event, encode, visit_folder
from gap_trace.writer.disk import Disk
from gap_trace.writer.scrubbing import scrub_value
from gap_trace.writer.topology import Registration

_REMEMBERED, _LONGEST_REMEMBERED = 32, 2**14


class Place(NamedTuple):
    """A file or folder of a visit. It stays right when the visit's folder moves to iters/."""

    top: str
    """The node's folder."""
    iteration: int
    inside: str = ""

    def __truediv__(self, name: str) -> Place:
        return Place(self.top, self.iteration, f"{self.inside}/{name}")


class NodeData:
    """A node's first visit is written in its folder. With a second, each has its own under iters/."""

    def __init__(self, root: str, disk: Disk, nodes: Mapping[str, Registration]) -> None:
        self._root, self._disk, self._nodes = root, disk, nodes
        self.external_calls = Place(root, 0) / EXTERNAL_CALLS
        self._looped: set[str] = set()
        self._to_show: dict[str, Place] = {}
        self._shown: dict[str, int] = {}
        self._recent: dict[bytes, Place] = {}
        """Where some recent texts were written. A link takes a third of the time of a new file."""

    def path(self, place: Place) -> str:
        top, iteration, inside = place
        return (visit_folder(top, iteration) if top in self._looped else top) + inside

    def _folder_of(self, event: Event) -> Place:
        node, detail = self._nodes[event["node_name"]], event.get("detail", {})
        top = node.recovery_folder if detail.get("recovery") else node.folder
        inside = f"/{detail['folder']}" if "folder" in detail else ""
        return Place(f"{self._root}/{top}", event["iteration"], inside)

    def start_visit(self, event: Event) -> None:
        folder = self._folder_of(event)
        if folder.iteration and folder.top not in self._looped:
            first = visit_folder(folder.top, 0)
            self._disk.make_folder(first)
            self._looped.add(folder.top)
            for name in set(os.listdir(folder.top)) - {ITERS}:
                os.rename(f"{folder.top}/{name}", f"{first}/{name}")
        self._disk.make_folder(self.path(folder))

    def finish_visit(self, event: Event) -> None:
        if event["iteration"]:
            folder = self._folder_of(event)
            self._to_show[folder.top] = max(folder, self._to_show.get(folder.top, folder))

    def write(self, event: Event, value: bytes | None, late: Secrets) -> Place:
        """Write an event's JSON files, and return their folder. `late` may have been learnt while it waited."""
        folder = self._folder_of(event)
        if event["event_type"] in ("subcall_started", "stream_read", "note_recorded"):
            self._disk.make_folder(self.path(folder))
        for name, text in _files_of(event, value):
            place = folder / name
            if earlier := self._recent.get(text):
                self._disk.link(self.path(earlier), self.path(place))
            else:
                self._disk.write(self.path(place), scrub_value(text, late))
            self._remember(text, place)
        return folder

    def _remember(self, text: bytes, place: Place) -> None:
        if len(self._recent) >= _REMEMBERED:
            self._recent.clear()
        if len(text) <= _LONGEST_REMEMBERED:
            self._recent[text] = place

    def paths(self, place: Place) -> Iterator[str]:
        """A file of the latest visit is in the node's own folder too."""
        yield self.path(place)
        if self._shown.get(place.top) == place.iteration:
            yield place.top + place.inside

    def show_latest_visits(self) -> None:
        """Put the files of each looping node's last finished visit in the node's own folder."""
        while self._to_show:
            top, folder = self._to_show.popitem()
            self._shown[top] = folder.iteration
            for entry in list(os.scandir(top)):
                if entry.name != ITERS:
                    (shutil.rmtree if entry.is_dir() else os.unlink)(entry.path)
            shutil.copytree(self.path(folder), top, copy_function=self._disk.link, dirs_exist_ok=True)


def _files_of(event: Event, value: bytes | None) -> Iterator[tuple[str, bytes]]:
    kind, detail = event["event_type"], event["detail"]
    if value is not None:
        yield VALUE_FILES[kind][0], value
    if kind == "stream_read":
        yield "meta.json", encode({"stream": detail["stream"], "sampled_at": detail["sampled_at"]})
    elif kind in ("request_recorded", "subcall_started"):
        yield "request.meta.json", encode({"tool": detail["tool"]})
    elif "error" in detail:
        yield "error.json", encode(detail["error"])
