"""One file that holds the page and its answers."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from gap_core.errors import BadInput
from gap_trace.reader import Value, Visit
from gap_trace.viz.answers import Answers
from gap_trace.viz.document import build_document
from gap_trace.viz.entries import Entry
from gap_trace.viz.library import Library
from gap_trace.viz.run.motion import arm_in, obstacles_in
from gap_trace.viz.run.pictures import picture_of
from gap_trace.viz.run.view import RunView
from gap_trace.viz.views.base import Json, NodesView
from gap_trace.viz.views.evaluation import EvaluationView

MAX_BYTES = 20 * 10**6
"""Values stop here, which keeps the file under the 25 MB that trackers and mail take."""
_PICTURES_STOP_AT_BYTES = 14 * 10**6
_MOST_VALUES_OF_A_VISIT = 200


class Export(NamedTuple):
    html: str
    values_left_out: int
    pictures_left_out: int
    scripts_left_out: bool


class _Saved:
    """JSON texts by question. Each text is stored once, however many questions it answers."""

    def __init__(self, library: Library) -> None:
        self._answers = Answers(library)
        self.lacks_scripts = False
        self.size = self.values_left_out = 0
        self.undrawn: set[object] = set()
        self.texts: dict[str, int] = {}
        self.questions: dict[str, int] = {}
        self._drawn: dict[object, int] = {}

    def put(self, question: str, answer: Json) -> Json:
        text = json.dumps(answer, separators=(",", ":"))
        self.size += len(question) + (0 if text in self.texts else len(json.dumps(text)))
        self.questions[question] = self.texts.setdefault(text, len(self.texts))
        return answer

    def ask(self, question: str) -> Json:
        return self.put(question, self._answers.to(question))

    def add_summary(self, entry: Entry) -> None:
        summary, view = self.ask(f"{entry.id}/summary"), entry.view()
        for number in range(len(view.boxes) if isinstance(view, NodesView) else 0):
            node = self._answers.to(question := f"{entry.id}/node/{number}")
            # Only the run knew its secrets, so a script that it did not copy cannot be cleared of them now.
            if summary.get("scripts_are_live") and node["source"]:
                node["source"], self.lacks_scripts = None, True
            self.put(question, node)
        for key in view.episodes if isinstance(view, EvaluationView) else ():
            if self.size < MAX_BYTES:
                self.ask(f"{entry.id}/output/{key}")
            else:
                self.values_left_out += 1

    def add_visit(self, run: str, view: RunView, visit: Visit) -> None:
        question = f"{run}/visit/{visit.id}"
        answer = self.ask(question)
        for part in "inputs", "request", "output", "seen":
            self._add_pictures(run, view, answer[part])
        for number, note in enumerate(visit.notes):
            if note.kind == "motion":
                self._add_motion(f"{run}/{{}}/{visit.id}/{number}", view.trace.note_value(note))
        # The last calls and reads are nearest to whatever went wrong.
        later = [name for name in reversed(view.contents.slots(visit)) if name.startswith(("calls", "reads"))]
        self.values_left_out += len(later[_MOST_VALUES_OF_A_VISIT:])
        for name in later[:_MOST_VALUES_OF_A_VISIT]:
            if self.size < MAX_BYTES:
                self._add_pictures(run, view, self.ask(f"{question}/{name}")["value"])
            else:
                self.values_left_out += 1

    def _add_motion(self, question: str, note: Value) -> None:
        if self.size >= _PICTURES_STOP_AT_BYTES:
            self.undrawn.add(question)
        else:
            self.put(question.format("arm"), arm_in(note))
            self.put(question.format("obstacles"), obstacles_in(note, compact=True))

    def _add_pictures(self, run: str, view: RunView, value: Json | None) -> None:
        pictures = value["pictures"] if value else ()
        for picture in (each for shown in pictures for each in (shown, *shown.get("over", ()))):
            question, (owner, slot, number) = f"{run}/picture/{picture['key']}", picture["key"].split("/")
            asset = view.contents.asset(int(owner), slot, int(number))
            content = asset.kind, asset.digest or asset.file
            if content in self._drawn:
                self.questions[question] = self._drawn[content]
            elif self.size >= _PICTURES_STOP_AT_BYTES:
                self.undrawn.add(content)
            else:
                self.put(question, picture_of(asset, compact=True))
                self._drawn[content] = self.questions[question]


def export(library: Library) -> Export:
    """The runs that were given, or else the latest. What is nearest a problem or a difference goes in first."""
    saved, entries = _Saved(library), library.given or library.entries()[:1]
    runs = [entry.id for entry in entries]
    saved.put("home", {"runs": [{"id": each.id, "label": each.label} for each in entries], "given": runs})
    for entry in entries:
        saved.add_summary(entry)
    _add_visits(saved, entries)
    stored = json.dumps({"questions": saved.questions, "texts": list(saved.texts)})
    return Export(build_document(stored).html, saved.values_left_out, len(saved.undrawn), saved.lacks_scripts)


def _add_visits(saved: _Saved, entries: list[Entry]) -> None:
    runs = [entry.id for entry in entries]
    versus = "/versus/".join(runs)
    diff = saved.ask(versus) if len(runs) == 2 else {"pairs": [], "differences": []}
    partners = {a: b for a, b in diff["pairs"] if a is not None and b is not None}
    parted = [each["pair"] for each in diff["differences"][:2] if each["pair"]]
    queues = [
        [(entry.id, view, visit) for visit in _by_interest(view, [pair[side] for pair in parted])]
        for side, entry in enumerate(entries)
        if isinstance(view := entry.view(), RunView)
    ]
    for run, view, visit in (each for turn in zip_longest(*queues) for each in turn if each):
        if saved.size >= MAX_BYTES:
            saved.values_left_out += len(view.contents.slots(visit))
            continue
        with suppress(BadInput):  # The page says that a damaged visit is not in the file.
            saved.add_visit(run, view, visit)
            if run == runs[0] and visit.id in partners:
                saved.ask(f"{versus}/{visit.id}/{partners[visit.id]}")


def _by_interest(view: RunView, also: list[int | None]) -> Iterator[Visit]:
    visits = view.trace.visits
    wanted = {
        *also,
        *(visit.id for visit in (*view.problems[:10], *view.problems[-1:], view.ending) if visit),
    }
    centres = [position for position, visit in enumerate(visits) if visit.id in wanted] or [len(visits)]
    order = sorted(range(len(visits)), key=lambda position: min(abs(position - at) for at in centres))
    return (visits[position] for position in order)
