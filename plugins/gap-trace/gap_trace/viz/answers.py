"""The answer to each question that the page can ask.

A question names a run by its id and a value by its place, so nothing in it is ever used as a path.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gap_core.api import load_plugins
from gap_trace.reader import ChildRun, Trace, Visit
from gap_trace.viz.entries import TraceEntry
from gap_trace.viz.library import Library, rows_of
from gap_trace.viz.run.view import RunView
from gap_trace.viz.views.base import Json, NodesView
from gap_trace.viz.views.evaluation import EvaluationView

_Later = Callable[[], Json]
"""Slow work that needs no lock, so that no step through a run waits for a picture."""


class Answers:
    def __init__(self, library: Library) -> None:
        self._library, self._lock = library, threading.Lock()

    def to(self, question: str) -> Json:
        """What there is not raises `LookupError`, and a trace that cannot be read `BadInput`."""
        with self._lock:
            found = self._find(question.split("/"))
        return found() if callable(found) else found

    def _find(self, parts: list[str]) -> Json | _Later:
        library = self._library
        match parts:
            case ["home"]:
                return {
                    "folder": library.folder and str(library.folder.absolute()),
                    "runs": [{"id": entry.id, "label": entry.label} for entry in library.entries()],
                    "given": [entry.id for entry in library.given],
                }
            case ["runs"]:
                return {"rows": rows_of(library.entries()), "now": time.time()}
            case [run, "others"]:
                return {"rows": rows_of(library.others(run)), "now": time.time()}
            case [run, "version"]:
                return {"version": library.entry(run).version(), "now": time.time()}
            case [run, "summary"]:
                entry = library.entry(run)
                about = {"version": entry.version(), "now": time.time(), "label": entry.label}
                return {**about, **entry.view().summary(), "episode": self._episode(run)}
            case [run, "output", key]:
                return library.view(run, EvaluationView).output_of(key)
            case [run, "node", number]:
                return library.view(run, NodesView).node(_number(number))  # type: ignore[type-abstract]
            case [run, "versus", other, *rest]:
                return _of_two_runs(library.view(run, RunView), library.view(other, RunView), rest)
            case [run, "visit", visit]:
                view = library.view(run, RunView)
                asked = view.trace.visit(_number(visit))
                children = [self._child(run, child) for child in view.trace.child_runs(asked)]
                return {**view.visit(asked), "child_runs": children}
            case [run, *rest]:
                return _of_one_visit(library.view(run, RunView), rest)
        raise KeyError(parts)

    def _episode(self, run: str) -> Json | None:
        """What its evaluation says of a run. Only that knows of a crash's signal, or a false success."""
        evaluation, _, key = run.rpartition(".")
        if not evaluation:
            return None
        return {**self._library.view(evaluation, EvaluationView).episodes[key], "evaluation": evaluation}

    def _child(self, parent: str, child: ChildRun) -> Json:
        label = f"{self._library.entry(parent).label} > {child.workflow}"
        entry = child.folder and self._library.link(TraceEntry(child.folder, label))
        return {"workflow": child.workflow, "trace": child.trace, "run": entry and entry.id}


def _of_one_visit(view: RunView, parts: list[str]) -> Json | _Later:
    match parts:
        case ["visit", visit, slot]:
            return {"value": view.contents.shown(view.trace.visit(_number(visit)), slot)}
        case ["commands", visit]:
            return _commands(view.trace, view.trace.visit(_number(visit)))
        case ["picture" | "numbers" as form, visit, slot, number]:
            from gap_trace.viz.run.pictures import numbers_of, picture_of

            asset = view.contents.asset(_number(visit), slot, _number(number))
            return partial(picture_of if form == "picture" else numbers_of, asset)
        case ["arm" | "obstacles" as part, visit, number]:
            from gap_trace.viz.run.motion import arm_in, obstacles_in

            value = view.trace.note_value(view.trace.visit(_number(visit)).notes[_number(number)])
            return partial(arm_in if part == "arm" else obstacles_in, value)
    raise KeyError(parts)


def _commands(trace: Trace, visit: Visit) -> Json:
    """gap-debug words them, as it does for `gap explain`."""
    plugins = load_plugins()
    ways = [way for _, give in plugins.given("gap_visit_commands") for way in give(trace, visit, plugins)]
    return {"folder": str(Path.cwd()), "ways": ways or [("Install gap-debug to resume a run.", None)]}


def _of_two_runs(a: RunView, b: RunView, parts: list[str]) -> Json:
    from gap_trace.viz.run.comparison import compare_runs, compare_visits

    match parts:
        case []:
            return compare_runs(a, b)
        case [one, other]:
            return compare_visits(a, a.trace.visit(_number(one)), b, b.trace.visit(_number(other)))
    raise KeyError(parts)


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise KeyError(text)
    return int(text)
