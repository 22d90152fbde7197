"""The words and tables of a report, which the terminal and `gap viz` both show."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from gap_eval.request import Case
from gap_eval.results import Evaluation, FailureGroup

_MOST_NODES = _MOST_WARNINGS = 10
_MOST_CASES = 20
_SIGNIFICANT = 0.05


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]


def percent(rate: float) -> str:
    """Only a rate of 1 reads as 100%, and only one of 0 as 0%."""
    return f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}"


def rate_of(evaluation: Evaluation) -> str:
    return f"{_score(evaluation)} succeeded: {percent(evaluation.success_rate)}"


def interval_of(evaluation: Evaluation) -> str:
    return " to ".join(map(percent, evaluation.interval))


def _score(evaluation: Evaluation) -> str:
    return f"{evaluation.successes} of {len(evaluation.outcomes)}"


def false_successes_of(evaluation: Evaluation) -> str | None:
    count = evaluation.false_successes
    return f"Another {count} claimed success falsely: the simulator disagreed." if count else None


class Wording:
    """For one of an evaluation's workflows. Where there are two, each title says which it is about."""

    def __init__(self, evaluation: Evaluation, *, is_one_of_two: bool) -> None:
        self.evaluation = evaluation
        self._whose = f" of {evaluation.graph}" if is_one_of_two else ""

    def times(self) -> Table:
        times, runs = self.evaluation.node_times, len(self.evaluation.outcomes)
        whole_s = math.fsum(spent.total_s for spent in times.values()) or 1.0
        rows = [
            [
                node,
                f"{t.visits / runs:.1f}",
                f"{t.total_s / t.visits * 1e3:.1f}",
                f"{t.total_s / whole_s:.0%}",
            ]
            for node, t in times.items()
        ]
        shown = f", the slowest {_MOST_NODES} of {len(rows)}" if rows[_MOST_NODES:] else ""
        columns = ["Node", "Visits a run", "ms a visit", "Share"]
        return Table(f"Time by node{self._whose}{shown}", columns, rows[:_MOST_NODES])

    def tasks(self) -> Table:
        rows, limited = [], self.evaluation.within_step_limit is not None
        for suite, whole in self.evaluation.by_suite.items():
            parts = {task.removeprefix(suite).removeprefix("/"): part for task, part in whole.by_task.items()}
            # By number: an unfinished evaluation has them in the order in which their episodes ended.
            ordered = sorted(parts.items(), key=lambda named: (len(named[0]), named[0]))
            for task, part in [*ordered, *[("all", whole)] * (len(parts) > 1)]:
                commonest = next(map(self.title_of, part.failure_groups), "")
                rates = [_score(part), percent(part.success_rate), interval_of(part)]
                rows.append([suite, task, *rates, *[str(part.within_step_limit or 0)] * limited, commonest])
        rate_columns = ["Succeeded", "Rate", "95% interval", *["In step limit"] * limited]
        columns = ["Suite", "Task", *rate_columns, "Commonest failure"]
        return Table(f"Success by task{self._whose}", columns, rows)

    def warnings(self) -> Iterator[tuple[str, str]]:
        """A title, and the cases."""
        for warning, outcomes in list(self.evaluation.warnings.items())[:_MOST_WARNINGS]:
            count = f"{len(outcomes)} success{'es' if outcomes[1:] else ''}{self._whose}"
            yield f"{count} with a warning: {warning}", _listed([outcome.case for outcome in outcomes])

    def title_of(self, group: FailureGroup) -> str:
        count = f"{len(group.outcomes)} failure{'s' if group.outcomes[1:] else ''}{self._whose}"
        where = f"in {group.node}" if group.node else "outside any node"
        return f"{count} {where}: {group.error}"


def wordings_of(evaluation: Evaluation) -> list[Wording]:
    both = [each for each in (evaluation, evaluation.against) if each]
    return [Wording(each, is_one_of_two=len(both) == 2) for each in both]


def comparison_of(evaluation: Evaluation) -> Iterator[str]:
    comparison = evaluation.comparison
    if comparison is None or evaluation.against is None:
        return
    this, other = evaluation.graph, evaluation.against.graph
    for graph, cases in (this, comparison.only_this), (other, comparison.only_other):
        if cases:
            yield f"Only {graph} succeeded on {len(cases)}: {_listed(cases)}"
    lead = len(comparison.only_this) - len(comparison.only_other)
    if not comparison.only_this and not comparison.only_other:
        yield "The two succeeded and failed on the same cases."
    elif comparison.p_value < _SIGNIFICANT:
        yield f"{this if lead > 0 else other} is better (p = {comparison.p_value:.2g})."
    else:
        yield f"Chance could explain the difference (p = {comparison.p_value:.2g})."


def _listed(cases: list[Case]) -> str:
    return ", ".join(map(str, cases[:_MOST_CASES])) + (", ..." if cases[_MOST_CASES:] else "")
