"""An evaluation. gap-eval reads its folder and words its report, through the hook `gap_evaluation_finders`."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from gap_core.api import load_plugins
from gap_trace.reader import trace_inside
from gap_trace.reader.files import TraceFiles
from gap_trace.viz.views.base import Json, View


class SavedEvaluation(Protocol):
    folder: Path
    files: list[Path]
    started_at: float

    def page(self) -> Json: ...


class EvaluationFinder:
    def __init__(self) -> None:
        self._finders = [find for _, find in load_plugins().given("gap_evaluation_finders")]

    def __call__(self, folder: Path) -> SavedEvaluation | None:
        with suppress(OSError):
            return next(filter(None, (find(folder) for find in self._finders)), None)
        return None


class EvaluationView(View):
    def __init__(self, saved: SavedEvaluation) -> None:
        self._page, self._started_at = saved.page(), saved.started_at
        self._files = TraceFiles(saved.folder)
        self.episodes: dict[str, Json] = {}
        """The failures, by a key that stays the same as more come in."""
        for workflow in self._page["workflows"]:
            for episode in (each for group in workflow["groups"] for each in group["episodes"]):
                episode["key"] = hashlib.sha256(ascii(episode["trace"]).encode()).hexdigest()[:10]
                self.episodes[episode["key"]] = episode

    def brief(self) -> Json:
        first = next(iter(self._page["workflows"]), None)
        return {
            "name": " against ".join(workflow["graph"] for workflow in self._page["workflows"]),
            "state": "evaluation",
            "started_at": self._started_at,
            "is_finished": self._page["is_finished"],
            "failures": first["episodes"] - first["successes"] if first else 0,
            "ending": first and "; ".join([first["rate_text"], *(g["title"] for g in first["groups"][:1])]),
        }

    def summary(self) -> Json:
        for key, episode in self.episodes.items():
            episode["is_traced"] = self.trace_of(key) is not None
        return {**self.brief(), **self._page}

    def trace_of(self, key: str) -> Path | None:
        return trace_inside(self._files, str(self.episodes[key]["trace"]))

    def output_of(self, key: str) -> Json:
        return {"text": self._files.text(str(self.episodes[key]["output"]))}
