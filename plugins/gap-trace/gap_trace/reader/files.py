"""The files of a trace, for the reader. A trace may come from anyone, so no path in it leads outside."""

from __future__ import annotations

import itertools
import json
import math
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from gap_trace.layout import ITERS, JOURNAL, NODE_DATA, Event, split_line, visit_folder, without_filler
from gap_trace.model import Node, Visit

MAX_DEPTH = 200
"""Of a value that is read. GaP does not cut what it writes, and what handles a value does so by recursion."""


def _number(text: str) -> float | str:
    """GaP writes a bare NaN, which becomes the string that gap writes."""
    number = float(text)
    return number if math.isfinite(number) else str(number)


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=_number)
_SHAPES = bytes.maketrans(b"123456789,[- \t\n\r", b"000000000:::::::")


def parse_json(text: bytes, file_name: str) -> Any:
    # orjson is over twice as fast, but it rounds a long integer, and refuses NaN and a BOM.
    if b":" + b"0" * 19 not in b":" + text.translate(_SHAPES):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    try:
        return _DECODER.decode(text.decode().removeprefix("\N{BYTE ORDER MARK}"))
    except ValueError as fault:
        raise ValueError(f"{file_name} is not JSON. {fault}") from fault


def within_depth(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_DEPTH):
        lists = [
            each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)
        ]
        if not lists:
            return value
        level = list(itertools.chain.from_iterable(lists))
    raise ValueError(f"a value is nested over {MAX_DEPTH} deep")


class TraceFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._checked_folder = ""
        """The last one that was looked into, as the next file tends to be there too."""
        self.names_in = lru_cache(maxsize=1024)(self._names_in)
        """Only for GaP's traces, which are finished. Each visit of a loop asks for the same long list."""

    def _status(self, relative: str, is_wanted: Callable[[int], bool]) -> os.stat_result | None:
        """None if there is no such thing, or if a step on the way is `..` or a symbolic link."""
        folder, _, name = relative.rpartition("/")
        try:
            if folder != self._checked_folder:
                path = self._folder
                for step in folder.split("/"):
                    path = f"{path}/{step}"
                    if step == ".." or not stat.S_ISDIR(os.lstat(path).st_mode):
                        return None
                self._checked_folder = folder
            status = os.lstat(f"{self._folder}/{relative}")
        except (OSError, ValueError):
            return None
        return status if name != ".." and is_wanted(status.st_mode) else None

    def find(self, relative: str) -> Path | None:
        return Path(self._folder, relative.lstrip("/")) if self._status(relative, stat.S_ISREG) else None

    def read(self, relative: str, offset: int = 0, size: int | None = None) -> bytes | None:
        status = self._status(relative, stat.S_ISREG)
        if status is None:
            return None
        try:
            descriptor = os.open(f"{self._folder}/{relative}", os.O_RDONLY)
        except FileNotFoundError:  # A run in progress has just moved it.
            return None
        try:
            return os.pread(descriptor, size or status.st_size, offset)
        finally:
            os.close(descriptor)

    def text(self, relative: str) -> str | None:
        content = self.read(relative)
        return None if content is None else content.decode("utf-8-sig", errors="replace")

    def json(self, relative: str) -> Any:
        content = self.read(relative)
        return parse_json(content, relative) if content else None

    def _names_in(self, relative: str) -> list[str]:
        """Sorted so that `1000_x` follows `999_x`."""
        if not self._status(relative, stat.S_ISDIR):
            return []
        names = (entry.name for entry in Path(f"{self._folder}/{relative}").iterdir())
        return sorted(names, key=lambda name: (len(name.partition("_")[0]), name))

    def journal_value(self, event: Event) -> bytes | None:
        """The value on an event's line, while there is a journal."""
        line = self.read(JOURNAL, *event["line"]) if "line" in event else None
        return split_line(without_filler(line))[1] if line else None

    def visit_folder(self, node: Node, visit: Visit) -> str:
        """The disk tells whether a first visit has moved to iters/, since it may lag behind the events."""
        top = f"{NODE_DATA}/{node.folder}"
        looped = visit.iteration or self._status(f"{top}/{ITERS}", stat.S_ISDIR)
        return visit_folder(top, visit.iteration) if looped else top
