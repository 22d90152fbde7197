"""The files of a trace, for the reader. A trace may come from anyone, so no path in it leads outside."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gap_trace.layout import ASSETS, ITERS, JOURNAL, NODE_DATA, VALUE_FILES
from gap_trace.model import Asset, Event, Node, Value, Visit

# GaP writes a bare NaN, which becomes the string that gap writes.
_DECODER = json.JSONDecoder(parse_constant=lambda constant: str(float(constant)))


def parse_json(text: bytes) -> Any:
    return _DECODER.decode(text.decode("utf-8-sig"))


class TraceFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _inside(self, relative: str, is_wanted: Callable[[int], bool]) -> str | None:
        """The path, if it exists and no step on the way is `..` or a symbolic link."""
        path, mode = str(self._folder), 0
        try:
            for step in relative.split("/"):
                path = f"{path}/{step}"
                if step == ".." or stat.S_ISLNK(mode := os.lstat(path).st_mode):
                    return None
        except (OSError, ValueError):
            return None
        return path if is_wanted(mode) else None

    def find(self, relative: str) -> Path | None:
        path = self._inside(relative, stat.S_ISREG)
        return Path(path) if path else None

    def _read(self, relative: str, offset: int = 0, size: int = -1) -> bytes | None:
        with suppress(FileNotFoundError):
            if path := self._inside(relative, stat.S_ISREG):
                with open(path, "rb") as file:  # noqa: PTH123 - a diff reads very many
                    file.seek(offset)
                    return file.read(size)
        return None

    def names_in(self, relative: str) -> list[str]:
        """Sorted so that `1000_x` follows `999_x`."""
        path = self._inside(relative, stat.S_ISDIR)
        names = [entry.name for entry in Path(path).iterdir()] if path else []
        return sorted(names, key=lambda name: (len(name.partition("_")[0]), name))

    def json(self, relative: str) -> Any:
        text = self._read(relative)
        return parse_json(text) if text else None

    def from_journal(self, event: Event) -> bytes | None:
        return self._read(JOURNAL, *event["in_journal"]) if event.get("in_journal") else None

    def visit_folder(self, node: Node, visit: Visit) -> str:
        top = f"{NODE_DATA}/{node.folder}"
        looped = visit.iteration or self._inside(f"{top}/{ITERS}", stat.S_ISDIR)
        return f"{top}/{ITERS}/{visit.iteration:03d}" if looped else top

    def value(self, event: Event, node: Node, visit_folder: str) -> Value | None:
        detail = event["detail"]
        folder = f"{NODE_DATA}/{node.recovery_folder}" if detail.get("recovery") else visit_folder
        folder += f"/{detail['folder']}" if "folder" in detail else ""
        text = self.from_journal(event) or self._read(f"{folder}/{VALUE_FILES[event['event_type']][0]}")
        if not text:
            return None
        assets = (
            Asset(
                asset["name"],
                self.find(f"{folder}/{ASSETS}/{asset['name']}"),
                tuple(asset["at"]) if "at" in asset else None,
                asset.get("digest"),
            )
            for asset in detail.get("assets", ())
        )
        return Value(parse_json(text), tuple(assets))
