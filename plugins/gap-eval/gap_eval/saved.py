"""An evaluation's folder, read back for `gap viz`. It may be unfinished, or still running."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_eval.files import RESULTS, refusing_os_errors
from gap_eval.results import Evaluation, Outcome, name_of_case
from gap_eval.store import OUTPUT, REPORT, read_results
from gap_eval.wording import Wording, comparison_of, false_successes_of, interval_of, rate_of, wordings_of

_START = re.compile(rb'"started_at": (\d+\.?\d*)')


@attrs.frozen
class SavedEvaluation:
    folder: Path

    @property
    def files(self) -> list[Path]:
        """Those whose change changes its page."""
        return [self.folder / RESULTS, self.folder / REPORT]

    @property
    def started_at(self) -> float:
        with refusing_os_errors("read"), (self.folder / RESULTS).open("rb") as file:
            found = _START.search(file.read(128))  # Version 1 does not say.
            return float(found[1]) if found else (self.folder / RESULTS).stat().st_mtime

    def page(self) -> dict[str, Any]:
        """What the terminal's report says, as JSON. Its paths are relative to the folder."""
        outcomes = read_results(self.folder / RESULTS)[1]
        with refusing_os_errors("read"):
            report = (self.folder / REPORT).read_bytes() if (self.folder / REPORT).exists() else None
        try:
            evaluation = self._as_reported(outcomes, json.loads(report)) if report else self._so_far(outcomes)
        except (ValueError, LookupError, TypeError) as fault:
            raise BadInput(
                f"{self.folder} has a {REPORT} or a {RESULTS} that is damaged. "
                f"Delete {REPORT}, and the command that made it writes it again."
            ) from fault
        return {
            "is_finished": bool(report),
            "workflows": [_part(wording) for wording in wordings_of(evaluation)] if evaluation else [],
            "comparison": list(comparison_of(evaluation)) if evaluation else [],
        }

    def _as_reported(self, outcomes: list[Outcome], report: dict[str, Any], graph: int = 0) -> Evaluation:
        """The folder may also hold the results of other seeds, from an earlier command."""
        saved = {name_of_case(outcome.case): outcome for outcome in outcomes if outcome.graph == graph}
        against = report["against"] and self._as_reported(outcomes, report["against"], graph + 1)
        reported = [saved[each["case"]] for each in report["outcomes"]]
        return Evaluation(str(report["graph"]), self.folder, reported, against)

    def _so_far(self, outcomes: list[Outcome]) -> Evaluation | None:
        """With two workflows, over the cases that both have run."""
        this, other = ({name_of_case(o.case): o for o in outcomes if o.graph == graph} for graph in (0, 1))
        names = [name for name in this if name in other or not other]
        if not names:
            return None
        first, *second = (
            Evaluation(_graph_in(saved[names[0]].command), self.folder, [saved[name] for name in names])
            for saved in (this, other)
            if saved
        )
        return attrs.evolve(first, against=second[0] if second else None)


def _graph_in(command: str) -> str:
    words = shlex.split(command)
    return words[words.index("run") + 1]


def _part(wording: Wording) -> dict[str, Any]:
    evaluation = wording.evaluation
    return {
        "graph": evaluation.graph,
        "episodes": len(evaluation.outcomes),
        "successes": evaluation.successes,
        "interval": evaluation.interval,
        "rate_text": rate_of(evaluation),
        "interval_text": interval_of(evaluation),
        "false_successes": false_successes_of(evaluation),
        "tasks": wording.tasks()._asdict(),
        "times": wording.times()._asdict(),
        "warnings": [{"title": title, "cases": cases} for title, cases in wording.warnings()],
        "groups": [
            {"title": wording.title_of(group), "episodes": list(map(_episode, group.outcomes))}
            for group in evaluation.failure_groups
        ],
    }


def _episode(outcome: Outcome) -> dict[str, Any]:
    assert outcome.failure
    return {
        **attrs.asdict(outcome.failure),
        "case": str(outcome.case),
        "task": outcome.case.task,
        "command": outcome.command,
        "trace": outcome.trace,
        "output": outcome.trace and f"{outcome.trace}/{OUTPUT}",
    }
