"""The files outside the copy that episodes read through Python, such as `../calibration.json` or a library.

No list of them exists in advance, so each worker logs them as they are opened.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gap_eval import files

WRITTEN = "written"
"""The state of a file that episodes change themselves. It is never compared."""

_LOG_FILE = "reads.jsonl"
_IGNORED_ROOTS = ("/proc/", "/sys/", "/dev/", "/run/", sysconfig.get_path("stdlib") + "/")
_IGNORED_FOLDERS = frozenset({"site-packages", "dist-packages", "__pycache__"})
"""Installed packages are in the fingerprint already."""


class ReadLogger:
    """Make one for each process: an audit hook cannot be removed."""

    def __init__(self) -> None:
        self._episode: _EpisodeLog | None = None
        sys.addaudithook(self._audit)

    @contextmanager
    def logging_to(self, scratch: Path) -> Iterator[None]:
        """The log is a file, so that it outlasts a crash. `scratch` lies beside the copy."""
        self._episode = _EpisodeLog(scratch)
        try:
            yield
        finally:
            self._episode = None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.rename") and (episode := self._episode):
            # An exception would fail the caller's `open`. A TypeError means a descriptor, not a path.
            with suppress(OSError, TypeError, ValueError):
                if event == "os.rename":
                    episode.note_write(_absolute(arguments[1]))
                elif arguments[2] & (os.O_WRONLY | os.O_RDWR):
                    episode.note_write(_absolute(arguments[0]))
                else:
                    episode.note_read(_absolute(arguments[0]))


def _absolute(name: Any) -> Path:
    return Path(os.fsdecode(name)).absolute()


class _EpisodeLog:
    def __init__(self, scratch: Path) -> None:
        self._file = scratch / _LOG_FILE
        self._ignored_roots = (f"{scratch.parent}/", *_IGNORED_ROOTS)
        self._began_at = time.time()
        self._seen: set[Path] = set()
        self._logged: set[Path] = set()

    def note_read(self, path: Path) -> None:
        if path.suffix == ".pyc" and path.parent.name == "__pycache__":
            # An import opens this, not the source.
            path = Path(importlib.util.source_from_cache(str(path)))
        if path in self._seen or not _IGNORED_FOLDERS.isdisjoint(path.parts):
            return
        self._seen.add(path)  # First, as reading its state opens it again.
        if os.path.realpath(path).startswith(self._ignored_roots) or not path.is_file():
            return
        # A newer file is taken for this episode's own work, which native code may have written.
        if path.stat().st_mtime < self._began_at:
            self._logged.add(path)
            self._log(path, files.state(path))

    def note_write(self, path: Path) -> None:
        self._seen.add(path)
        if path in self._logged:
            self._log(path, WRITTEN)

    def _log(self, path: Path, state: str) -> None:
        with self._file.open("a") as file:
            file.write(json.dumps([str(path), state]) + "\n")


def read_log(scratch: Path) -> dict[str, str]:
    """The state of each file that an episode read. A last line that was cut short is left out."""
    try:
        return dict(map(json.loads, (scratch / _LOG_FILE).read_text().split("\n")[:-1]))
    except FileNotFoundError:
        return {}


def changed_since(states: Mapping[str, str]) -> list[str]:
    return [name for name, state in states.items() if state not in (WRITTEN, files.state(Path(name)))]
