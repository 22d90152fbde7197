"""One file that holds the page and its answers."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from gap_core.errors import BadInput
from gap_trace.reader import Visit
from gap_trace.viz.document import build_document
from gap_trace.viz.library import Library
from gap_trace.viz.pictures import picture_of
from gap_trace.viz.run_view import RunView
from gap_trace.viz.view import Json

MAX_BYTES = 20 * 10**6
"""Values stop here, which keeps the file under the 25 MB that trackers and mail take."""
_PICTURES_STOP_AT_BYTES = 14 * 10**6
_MOST_VALUES_OF_A_VISIT = 200


class Export(NamedTuple):
    html: str
    values_left_out: int
    pictures_left_out: int
    scripts_left_out: bool


class _Answers:
    """JSON texts by question. Each text is stored once, however many questions it answers."""

    def __init__(self, library: Library) -> None:
        self.library = library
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
        return self.put(question, self.library.answer(question))

    def add_visit(self, run: str, view: RunView, visit: Visit) -> None:
        question = f"{run}/visit/{visit.id}"
        answer = self.ask(question)
        for part in "inputs", "request", "output", "seen":
            self._add_pictures(run, view, answer[part])
        # The last calls and reads are nearest to whatever went wrong.
        later = [name for name in reversed(view.contents.slots(visit)) if name.startswith(("calls", "reads"))]
        self.values_left_out += len(later[_MOST_VALUES_OF_A_VISIT:])
        for name in later[:_MOST_VALUES_OF_A_VISIT]:
            if self.size < MAX_BYTES:
                self._add_pictures(run, view, self.ask(f"{question}/{name}")["value"])
            else:
                self.values_left_out += 1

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
    """What is nearest a problem, or the first difference, goes in first."""
    answers, entries = _Answers(library), library.given or library.entries()[:1]
    runs = [entry.id for entry in entries]
    answers.put("home", {"runs": [{"id": each.id, "label": each.label} for each in entries], "given": runs})
    scripts_left_out = False
    for entry in entries:
        # Only the run knew its secrets, so a script that it did not copy cannot be cleared of them now.
        is_unscrubbed = answers.ask(f"{entry.id}/summary").get("scripts_are_live")
        for number in range(len(entry.view().boxes)):
            node = library.answer(question := f"{entry.id}/node/{number}")
            if is_unscrubbed and node["source"]:
                node["source"], scripts_left_out = None, True
            answers.put(question, node)
    versus = "/versus/".join(runs)
    diff = answers.ask(versus) if len(runs) == 2 else {"pairs": [], "differences": []}
    partners = {a: b for a, b in diff["pairs"] if a is not None and b is not None}
    parted = [each["pair"] for each in diff["differences"][:2] if each["pair"]]
    queues = [
        [(entry.id, view, visit) for visit in _by_interest(view, [pair[side] for pair in parted])]
        for side, entry in enumerate(entries)
        if isinstance(view := entry.view(), RunView)
    ]
    for run, view, visit in (each for turn in zip_longest(*queues) for each in turn if each):
        if answers.size >= MAX_BYTES:
            answers.values_left_out += len(view.contents.slots(visit))
            continue
        with suppress(BadInput):  # The page says that a damaged visit is not in the file.
            answers.add_visit(run, view, visit)
            if run == runs[0] and visit.id in partners:
                answers.ask(f"{versus}/{visit.id}/{partners[visit.id]}")
    stored = json.dumps({"questions": answers.questions, "texts": list(answers.texts)})
    return Export(
        build_document(stored).html, answers.values_left_out, len(answers.undrawn), scripts_left_out
    )


def _by_interest(view: RunView, also: list[int | None]) -> Iterator[Visit]:
    visits = view.trace.visits
    wanted = {*also, *(visit.id for visit in (*view.problems[:10], *view.problems[-1:]))}
    centres = [position for position, visit in enumerate(visits) if visit.id in wanted] or [len(visits)]
    order = sorted(range(len(visits)), key=lambda position: min(abs(position - at) for at in centres))
    return (visits[position] for position in order)
