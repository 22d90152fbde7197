"""The files of a trace, for the reader. A trace may come from anyone, so no path in it leads outside."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from gap_trace.layout import ASSETS, ITERS, JOURNAL, NODE_DATA, VALUE_FILES
from gap_trace.model import Asset, Event, Node, Value, Visit


def parse_json(text: bytes) -> Any:
    """GaP writes a bare NaN, which becomes the string that gap writes."""
    return json.loads(text, parse_constant=lambda constant: str(float(constant)))


class TraceFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _inside(self, relative: str) -> Path | None:
        path = os.path.realpath(f"{self._folder}/{relative}")
        return Path(path) if path.startswith(f"{self._folder}/") else None

    def find(self, relative: str) -> Path | None:
        with suppress(OSError, ValueError):
            if (path := self._inside(relative)) and path.is_file():
                return path
        return None

    def names_in(self, relative: str) -> list[str]:
        """Sorted so that `1000_x` follows `999_x`."""
        with suppress(OSError):
            if path := self._inside(relative):
                return sorted(
                    (entry.name for entry in path.iterdir()),
                    key=lambda name: (len(name.partition("_")[0]), name),
                )
        return []

    def json(self, relative: str) -> Any:
        file = self.find(relative)
        return parse_json(file.read_bytes()) if file else None

    def from_journal(self, event: Event) -> Any:
        value = self._in_journal(event)
        return parse_json(value) if value else None

    def _in_journal(self, event: Event) -> bytes | None:
        file = event.get("in_journal") and self.find(JOURNAL)
        with suppress(FileNotFoundError):
            if file:
                with file.open("rb") as journal:
                    journal.seek(event["in_journal"][0])
                    return journal.read(event["in_journal"][1])
        return None

    def visit_folder(self, node: Node, visit: Visit) -> str:
        top = f"{NODE_DATA}/{node.folder}"
        looped = visit.iteration or (self._folder / top / ITERS).is_dir()
        return f"{top}/{ITERS}/{visit.iteration:03d}" if looped else top

    def value(self, event: Event, node: Node, visit_folder: str) -> Value | None:
        detail = event["detail"]
        folder = f"{NODE_DATA}/{node.recovery_folder}" if detail.get("recovery") else visit_folder
        folder += f"/{detail['folder']}" if "folder" in detail else ""
        text = self._in_journal(event)
        if text is None:
            file = self.find(f"{folder}/{VALUE_FILES[event['event_type']][0]}")
            if file is None:
                return None
            text = file.read_bytes()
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
