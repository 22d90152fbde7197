"""A trace, a graph or an evaluation, kept in step with its files."""

from __future__ import annotations

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gap_core.errors import BadInput
from gap_trace.layout import DAG, EARLIER, JOURNAL
from gap_trace.reader import find_traces, folders_under, open_trace, start_of
from gap_trace.viz.run.view import RunView
from gap_trace.viz.views.base import Json, View
from gap_trace.viz.views.evaluation import EvaluationView, SavedEvaluation

_DEEPEST_SOURCE, _MOST_FOLDERS = 6, 2000


class Entry(ABC):
    def __init__(self, path: Path, label: str, id: str = "") -> None:
        self.id = id or hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:10]
        self.label, self.path = label, path
        self._view: View | None = None
        self._stamp = ""
        self._row: tuple[str, Json] | None = None

    @abstractmethod
    def _files(self) -> Iterable[Path]:
        """Those whose change changes the view."""

    @abstractmethod
    def _open(self) -> View: ...

    def started_at(self) -> float:
        return 0

    def _files_stamp(self) -> str:
        stamps = []
        for file in self._files():
            with suppress(OSError):
                found = file.stat()
                stamps.append((str(file), found.st_ino, found.st_size, found.st_mtime_ns))
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:16]

    def view(self) -> View:
        """As it was at the last `refresh`, so that the answers about one summary agree with it."""
        return self._view or self.refresh()

    def refresh(self) -> View:
        stamp = self._files_stamp()
        if self._view is None or stamp != self._stamp:
            self._view, self._stamp = self._open(), stamp
        return self._view

    def version(self) -> str:
        """It changes whenever the view does."""
        self.refresh()
        return self._stamp

    def row(self, *, may_read: bool) -> Json:
        """For a list. It is remembered, as reading every trace for each list would take too long."""
        named = {"id": self.id, "label": self.label}
        try:
            stamp = self._files_stamp()
            if may_read and (
                self._row is None or self._row[0] != stamp or self._row[1]["state"] == "running"
            ):
                was_closed, brief = self._view is None, self.refresh().brief()
                self._row = stamp, brief
                if was_closed and brief["state"] != "running":
                    self.close()
        except BadInput as fault:
            return {**named, "state": "unreadable", "ending": str(fault)}
        return named | (self._row[1] if self._row else {"state": "unread"})

    def close(self) -> None:
        self._view = None


class TraceEntry(Entry):
    def started_at(self) -> float:
        return start_of(self.path)

    def _files(self) -> Iterator[Path]:
        for file in [self.path / DAG, self.path / JOURNAL] if self.path.is_dir() else [self.path]:
            if file.is_symlink() and file.resolve().parent != file.parent.resolve():
                raise BadInput(f"{file} is a link that leads out of the trace's folder. Copy the file in.")
            yield file

    def _open(self) -> RunView:
        return RunView(open_trace(self.path))

    def refresh(self) -> View:
        if isinstance(self._view, RunView) and self._view.trace.state == "running":
            self._stamp = self._files_stamp()
            if self._view.trace.refresh():
                self._view = RunView(self._view.trace)
            return self._view
        return super().refresh()

    def version(self) -> str:
        view = self.refresh()
        assert isinstance(view, RunView)
        return f"{view.trace.state} {view.trace.last_event_at}"

    def earlier(self) -> list[TraceEntry]:
        """The runs whose place it took."""
        folder = self.path / EARLIER
        found = [] if folder.is_symlink() else find_traces(folder, depth=1)
        return [TraceEntry(path, str(Path(self.label, EARLIER, path.name))) for path in found]


class GraphEntry(Entry):
    _used: Collection[Path] = ()

    def _files(self) -> Iterator[Path]:
        """Validation imports scripts and checkpoints, and those may import any file near them."""
        for file in self.path, *self._used:
            yield file
            for folder, subfolders in islice(folders_under(file.parent, _DEEPEST_SOURCE), _MOST_FOLDERS):
                subfolders[:] = sorted(name for name in subfolders if name not in ("outputs", EARLIER))
                yield from sorted(folder.glob("*.py"))

    def _open(self) -> View:
        from gap_trace.viz.views.graph import GraphView

        return GraphView(self.path)

    def version(self) -> str:
        from gap_trace.viz.views.graph import GraphView

        if isinstance(self._view, GraphView):
            self._used = sorted(self._view.used_files())
        return super().version()


class EvaluationEntry(Entry):
    def __init__(self, saved: SavedEvaluation, label: str) -> None:
        super().__init__(saved.folder, label)
        self._saved = saved

    def started_at(self) -> float:
        with suppress(BadInput):
            return self._saved.started_at
        return 0

    def _files(self) -> list[Path]:
        return self._saved.files

    def _open(self) -> EvaluationView:
        return EvaluationView(self._saved)
