"""The runs, graphs and evaluations on show, each under an id."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from gap_core.errors import BadInput
from gap_trace.layout import DAG, JOURNAL, WORKFLOW
from gap_trace.reader import folders_under, is_trace, open_trace
from gap_trace.viz.entries import Entry, EvaluationEntry, GraphEntry, TraceEntry
from gap_trace.viz.views.base import Json, View
from gap_trace.viz.views.evaluation import EvaluationFinder, EvaluationView

_MOST_OPEN = 6
_MOST_EPISODES_OFFERED = 200
_READING_S = 0.4
"""How long one list may spend on traces that it has not read. The page asks again for the rest."""

_V = TypeVar("_V", bound=View)


class Library:
    def __init__(self, paths: Sequence[Path]) -> None:
        """One trace, evaluation, folder of them or graph; or two traces to compare. With none, it looks here."""
        self.folder: Path | None = None
        self.given: list[Entry] = []
        self._evaluation_in = EvaluationFinder()
        self._known: dict[str, Entry] = {}
        """All that the page may ask about: what is listed, and what those link to."""
        self._open: dict[str, Entry] = {}
        if len(paths) > 2:
            raise BadInput(f"{len(paths)} paths are too many. Give one to show, or two traces to compare.")
        if len(paths) == 2:
            self.given = [TraceEntry(path, str(path)) for path in paths]
        elif not paths and not self._entry_at(Path(), ".") and any(self._found_under(Path())):
            self.folder = Path()
        else:
            self._take(paths[0] if paths else Path())
        self.given = [self.link(entry) for entry in self.given]
        for entry in self.given:
            entry.view()

    def _take(self, path: Path) -> None:
        if not os.path.exists(path):  # noqa: PTH110 - pathlib raises on a name that is too long
            raise BadInput(
                f"There is no file or folder {path}. Give a trace, a folder of traces, or a workflow."
            )
        if path.is_file() and path.name in (DAG, JOURNAL):
            self.given = [TraceEntry(path.parent, str(path.parent))]
        elif path.is_file():
            self.given = [(TraceEntry if _is_trace_file(path) else GraphEntry)(path, str(path))]
        elif entry := self._entry_at(path, str(path)):
            self.given = [entry]
        elif (path / WORKFLOW).is_file():
            self.given = [GraphEntry(path / WORKFLOW, str(path))]
        elif any(self._found_under(path)):
            self.folder = path
        else:
            raise BadInput(
                f"{path.absolute()} holds no trace and no {WORKFLOW}. "
                "Give the folder that a run names after 'Trace:', or make one with `gap demo`."
            )

    def _entry_at(self, path: Path, label: str) -> Entry | None:
        if is_trace(path):
            return TraceEntry(path, label)
        saved = self._evaluation_in(path)
        return EvaluationEntry(saved, label) if saved else None

    def _found_under(self, top: Path) -> Iterator[Entry]:
        for path, subfolders in folders_under(top):
            if entry := self._entry_at(path, str(path.relative_to(top))):
                if isinstance(entry, EvaluationEntry):
                    subfolders.clear()  # Its own page leads to its runs.
                yield entry

    def entries(self) -> list[Entry]:
        """For a folder, what is in it now, the latest first."""
        if self.folder is None:
            return list(dict.fromkeys(self.given))
        return sorted(
            map(self.link, self._found_under(self.folder)), key=lambda entry: entry.started_at(), reverse=True
        )

    def link(self, entry: Entry) -> Entry:
        """From now on the page may ask about it."""
        return self._known.setdefault(entry.id, entry)

    def entry(self, run: str) -> Entry:
        """The id of an evaluation's run is that of the evaluation, a dot, and its episode's key."""
        if run not in self._known:
            self._look_for(run)
        self._open.pop(run, None)
        entry = self._open[run] = self._known[run]
        if len(self._open) > _MOST_OPEN:
            self._open.pop(next(iter(self._open))).close()
        return entry

    def _look_for(self, run: str) -> None:
        evaluation, _, key = run.rpartition(".")
        if not evaluation:
            self.entries()
        elif entry := self._episode(evaluation, key):
            self.link(entry)

    def _episode(self, evaluation: str, key: str) -> Entry | None:
        view = self.view(evaluation, EvaluationView)
        folder = view.trace_of(key)
        return TraceEntry(folder, str(view.episodes[key]["trace"]), f"{evaluation}.{key}") if folder else None

    def view(self, run: str, kind: type[_V]) -> _V:
        view = self.entry(run).view()
        if not isinstance(view, kind):
            raise KeyError(run)
        return view

    def others(self, run: str) -> list[Entry]:
        """The traces that one can be compared with."""
        entry, evaluation = self.entry(run), run.rpartition(".")[0]
        found: list[Entry | None] = [*(entry.earlier() if isinstance(entry, TraceEntry) else ())]
        if evaluation:
            keys = islice(self.view(evaluation, EvaluationView).episodes, _MOST_EPISODES_OFFERED)
            found += [self._episode(evaluation, key) for key in keys]
        found += self.entries()
        traces = (self.link(each) for each in found if isinstance(each, TraceEntry) and each.id != run)
        return list(dict.fromkeys(traces))


def rows_of(entries: Iterable[Entry]) -> list[Json]:
    deadline = time.monotonic() + _READING_S
    return [entry.row(may_read=time.monotonic() < deadline) for entry in entries]


def _is_trace_file(file: Path) -> bool:
    """A dag_trace.json under another name: a workflow's `nodes` are no list."""
    try:
        return bool(open_trace(file).nodes)
    except BadInput:
        return False
