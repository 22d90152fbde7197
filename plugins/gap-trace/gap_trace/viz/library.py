"""The runs and graphs on show, and the answer to each question that the page can ask about them.

A question names a run by its id and a value by its place, so nothing in it is ever used as a path.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from gap_core.errors import BadInput
from gap_trace.layout import DAG, JOURNAL, WORKFLOW
from gap_trace.reader import Asset, ChildRun, find_traces, is_trace, open_trace
from gap_trace.viz.run_view import RunView
from gap_trace.viz.view import Json, View

_MOST_OPEN = 6


class Entry:
    """One trace or graph, kept in step with its files."""

    def __init__(self, path: Path, label: str, *, is_graph: bool = False) -> None:
        self.id = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:10]
        self.label, self._path, self._is_graph = label, path, is_graph
        self._view: View | None = None
        self._stamp = ""

    def _files_stamp(self) -> str:
        if self._is_graph:
            files = [self._path, *self._path.parent.glob("scripts/*.py")]
        else:
            files = [self._path / DAG, self._path / JOURNAL] if self._path.is_dir() else [self._path]
        stamps = []
        for file in files:
            try:
                found = file.stat()
            except OSError:
                continue
            if not self._is_graph and file.resolve().parent != file.parent.resolve():
                raise BadInput(f"{file} is a link that leads out of the trace's folder. Copy the file in.")
            stamps.append(f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}")
        return ".".join(stamps)

    def view(self) -> View:
        """As it was at the last `refresh`, so that the answers about one summary agree with it."""
        return self._view or self.refresh()

    def refresh(self) -> View:
        stamp = self._files_stamp()
        if isinstance(self._view, RunView) and self._view.trace.state == "running":
            if self._view.trace.refresh():
                self._view = RunView(self._view.trace)
        elif self._view is None or stamp != self._stamp:
            self._view = self._open()
        self._stamp = stamp
        return self._view

    def _open(self) -> View:
        if self._is_graph:
            from gap_trace.viz.graph_view import GraphView

            return GraphView(self._path)
        return RunView(open_trace(self._path))

    def version(self) -> str:
        """It changes whenever the view does."""
        view = self.refresh()
        return f"{view.trace.state} {view.trace.last_event_at}" if isinstance(view, RunView) else self._stamp

    def close(self) -> None:
        self._view = None


class Library:
    def __init__(self, paths: Sequence[Path]) -> None:
        """One trace, folder of traces or graph; or two traces to compare. With none, it looks here."""
        self._lock = threading.Lock()
        self._folder: Path | None = None
        self._entries: dict[str, Entry] = {}
        self._children: dict[str, Entry] = {}
        self._open: dict[str, Entry] = {}
        self.given: list[Entry] = []
        if len(paths) > 2:
            raise BadInput(f"{len(paths)} paths are too many. Give one to show, or two traces to compare.")
        if len(paths) == 2:
            self.given = [Entry(path, str(path)) for path in paths]
        elif not paths and not is_trace(Path()) and find_traces(Path()):
            self._folder = Path()
        else:
            self._take(paths[0] if paths else Path())
        for entry in self.given:
            self._entries.setdefault(entry.id, entry).view()

    def _take(self, path: Path) -> None:
        if not os.path.exists(path):  # noqa: PTH110 - pathlib raises on a name that is too long
            raise BadInput(
                f"There is no file or folder {path}. Give a trace, a folder of traces, or a workflow."
            )
        if path.is_file() and path.name in (DAG, JOURNAL):
            self.given = [Entry(path.parent, str(path.parent))]
        elif path.is_file():
            self.given = [Entry(path, str(path), is_graph=not _is_trace_file(path))]
        elif is_trace(path):
            self.given = [Entry(path, str(path))]
        elif (path / WORKFLOW).is_file():
            self.given = [Entry(path / WORKFLOW, str(path), is_graph=True)]
        elif find_traces(path):
            self._folder = path
        else:
            raise BadInput(
                f"{path.absolute()} holds no trace and no {WORKFLOW}. "
                "Give the folder that a run names after 'Trace:', or make one with `gap demo`."
            )

    def entries(self) -> list[Entry]:
        """For a folder, the traces that are in it now, the latest first."""
        if self._folder is not None:
            found = (Entry(path, str(path.relative_to(self._folder))) for path in find_traces(self._folder))
            self._entries = {entry.id: self._entries.get(entry.id, entry) for entry in found}
        return list(self._entries.values())

    def _entry(self, run: str) -> Entry:
        if run not in self._entries and run not in self._children:
            self.entries()
        self._open.pop(run, None)
        entry = self._open[run] = self._entries.get(run) or self._children[run]
        if len(self._open) > _MOST_OPEN:
            self._open.pop(next(iter(self._open))).close()
        return entry

    def run_view(self, run: str) -> RunView:
        view = self._entry(run).view()
        if not isinstance(view, RunView):
            raise KeyError(run)
        return view

    def _link(self, parent: str, child: ChildRun) -> Json:
        """From now on the page may ask about the child's trace, if that lies inside its parent's."""
        entry = child.folder and Entry(child.folder, f"{self._entry(parent).label} > {child.workflow}")
        if entry:
            self._children.setdefault(entry.id, entry)
        return {"workflow": child.workflow, "trace": child.trace, "run": entry and entry.id}

    def answer(self, question: str) -> Json:
        """What there is not raises `LookupError`, and a trace that cannot be read `BadInput`."""
        with self._lock:
            found = self._find(question.split("/"))
        if isinstance(found, Asset):
            from gap_trace.viz.pictures import picture_of

            return picture_of(found)  # Outside the lock, so that no step through a run waits for a picture.
        return found

    def _find(self, parts: list[str]) -> Json | Asset:
        match parts:
            case ["home"]:
                return {
                    "folder": self._folder and str(self._folder.absolute()),
                    "runs": [{"id": entry.id, "label": entry.label} for entry in self.entries()],
                    "given": [entry.id for entry in self.given],
                }
            case [run, "version"]:
                return {"version": self._entry(run).version()}
            case [run, "brief"]:
                return self._entry(run).refresh().brief()
            case [run, "summary"]:
                entry = self._entry(run)
                return {"version": entry.version(), "label": entry.label, **entry.view().summary()}
            case [run, "node", number]:
                return self._entry(run).view().node(_number(number))
            case [run, "visit", visit]:
                view = self.run_view(run)
                asked = view.trace.visit(_number(visit))
                children = [self._link(run, child) for child in view.trace.child_runs(asked)]
                return {**view.visit(asked), "child_runs": children}
            case [run, "visit", visit, slot]:
                view = self.run_view(run)
                return {"value": view.contents.shown(view.trace.visit(_number(visit)), slot)}
            case [run, "picture", visit, slot, number]:
                return self.run_view(run).contents.asset(_number(visit), slot, _number(number))
            case [run, "versus", other]:
                from gap_trace.viz.comparison import compare_runs

                return compare_runs(self.run_view(run), self.run_view(other))
            case [run, "versus", other, visit, other_visit]:
                from gap_trace.viz.comparison import compare_visits

                a, b = self.run_view(run), self.run_view(other)
                return compare_visits(
                    a, a.trace.visit(_number(visit)), b, b.trace.visit(_number(other_visit))
                )
        raise KeyError(parts)


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise KeyError(text)
    return int(text)


def _is_trace_file(file: Path) -> bool:
    """A dag_trace.json under another name: a workflow's `nodes` are no list."""
    try:
        return bool(open_trace(file).nodes)
    except BadInput:
        return False
