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
"""Values and pictures stop here, which keeps the file under the 25 MB that trackers and mail take."""


class Export(NamedTuple):
    html: str
    visits_left_out: int


class _Answers:
    """JSON texts by question. Each text is stored once, however many questions it answers."""

    def __init__(self, library: Library) -> None:
        self.library, self.size = library, 0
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
        answer = self.put(f"{run}/visit/{visit.id}", view.visit(visit))
        values = view.contents.shown(visit).values()
        pictures = [*answer["seen"], *(picture for value in values for picture in value["pictures"])]
        for picture in (each for shown in pictures for each in (shown, *shown.get("over", ()))):
            question, (owner, slot, number) = f"{run}/picture/{picture['key']}", picture["key"].split("/")
            asset = view.contents.slots(view.trace.visit(int(owner)))[slot].assets[int(number)]
            content = asset.kind, asset.digest or asset.file
            if content in self._drawn:
                self.questions[question] = self._drawn[content]
            elif self.size < MAX_BYTES:
                self.put(question, picture_of(asset, compact=True))
                self._drawn[content] = self.questions[question]


def export(library: Library) -> Export:
    """What is nearest a problem, or the first difference, goes in first."""
    answers, entries = _Answers(library), library.given or library.entries()[:1]
    runs = [entry.id for entry in entries]
    answers.put("home", {"runs": [{"id": each.id, "label": each.label} for each in entries], "given": runs})
    for entry in entries:
        answers.ask(f"{entry.id}/summary")
        for number in range(len(entry.view().boxes)):
            answers.ask(f"{entry.id}/node/{number}")
    versus = "/versus/".join(runs)
    diff = answers.ask(versus) if len(runs) == 2 else {"pairs": [], "differences": []}
    partners = {a: b for a, b in diff["pairs"] if a is not None and b is not None}
    parted = [each["pair"] for each in diff["differences"][:2] if each["pair"]]
    queues = [
        [(entry.id, view, visit) for visit in _by_interest(view, [pair[side] for pair in parted])]
        for side, entry in enumerate(entries)
        if isinstance(view := entry.view(), RunView)
    ]
    left_out = 0
    for run, view, visit in (each for turn in zip_longest(*queues) for each in turn if each):
        if answers.size >= MAX_BYTES:
            left_out += 1
            continue
        with suppress(BadInput):  # The page says that a damaged visit is not in the file.
            answers.add_visit(run, view, visit)
            if run == runs[0] and visit.id in partners:
                answers.ask(f"{versus}/{visit.id}/{partners[visit.id]}")
    stored = json.dumps({"questions": answers.questions, "texts": list(answers.texts)})
    return Export(build_document(stored).html, left_out)


def _by_interest(view: RunView, also: list[int | None]) -> Iterator[Visit]:
    visits = view.trace.visits
    wanted = {*also, *(visit.id for visit in (*view.problems[:10], *view.problems[-1:]))}
    centres = [position for position, visit in enumerate(visits) if visit.id in wanted] or [len(visits)]
    order = sorted(range(len(visits)), key=lambda position: min(abs(position - at) for at in centres))
    return (visits[position] for position in order)
