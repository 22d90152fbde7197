"""Outcomes, and what they add up to."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import NormalDist
from typing import Any

import attrs

from gap_eval.messages import FALSE_SUCCESS, Failure, NodeTime
from gap_eval.request import Case

REPORT_VERSION = 1

_Z = NormalDist().inv_cdf(0.975)


@attrs.frozen
class Outcome:
    """How one episode ended."""

    graph: int
    """0 for the workflow, 1 for the one that it is compared against."""
    case: Case
    failure: Failure | None
    duration_s: float
    node_times: dict[str, NodeTime]
    command: str
    """The shell command that repeats it."""
    trace: str | None = None
    """The folder with a failed episode's trace and `output.txt`, inside the evaluation's folder."""
    warnings: list[str] = attrs.field(factory=list)
    """The first few that gap gave, such as that of a checkpoint which did not pass."""
    files_read: dict[str, str] = attrs.field(factory=dict, repr=False)
    """The state of each file outside the copy that this episode was the first to read."""
    within_step_limit: bool | None = None
    """For a benchmark that limits a policy's steps: whether this is a success that kept the limit."""

    @property
    def success(self) -> bool:
        return self.failure is None


@attrs.frozen
class FailureGroup:
    node: str | None
    error: str
    message: str
    """That of the first episode."""
    outcomes: list[Outcome]


@attrs.frozen
class Comparison:
    only_this: list[Case]
    """The cases in which this workflow succeeded and the other failed."""
    only_other: list[Case]

    @property
    def p_value(self) -> float:
        """McNemar's exact test: how often two equally good workflows would differ this much or more."""
        few, n = min(len(self.only_this), len(self.only_other)), len(self.only_this) + len(self.only_other)
        log_all = math.lgamma(n + 1) - n * math.log(2)
        tail = sum(math.exp(log_all - math.lgamma(k + 1) - math.lgamma(n - k + 1)) for k in range(few + 1))
        return min(1.0, 2 * tail)


@attrs.frozen
class Evaluation:
    graph: str
    folder: Path
    outcomes: list[Outcome] = attrs.field(repr=lambda outcomes: f"<{len(outcomes)}>")
    """In the order of the seeds or cassettes."""
    against: Evaluation | None = None

    @property
    def successes(self) -> int:
        return sum(outcome.success for outcome in self.outcomes)

    @property
    def false_successes(self) -> int:
        """How many of the failures were successes to the workflow, but not to the simulator."""
        return sum(len(group.outcomes) for group in self.failure_groups if group.error == FALSE_SUCCESS)

    @property
    def within_step_limit(self) -> int | None:
        """How many of the successes kept their benchmark's limit on steps, if it has one."""
        known = [each.within_step_limit for each in self.outcomes if each.within_step_limit is not None]
        return sum(known) if known else None

    @property
    def success_rate(self) -> float:
        return self.successes / len(self.outcomes)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which holds at rates near 0 and 1."""
        n, wins = len(self.outcomes), self.successes
        middle = (wins + _Z**2 / 2) / (n + _Z**2)
        half = _Z * math.sqrt(wins * (n - wins) / n + _Z**2 / 4) / (n + _Z**2)
        return middle - half if wins else 0.0, middle + half if wins < n else 1.0

    @property
    def by_task(self) -> dict[str, Evaluation]:
        """The part of it for each task that its cases name."""
        return self._split(lambda task: task)

    @property
    def by_suite(self) -> dict[str, Evaluation]:
        """The same for each suite, which is a task's name up to its last slash."""
        return self._split(lambda task: task.rpartition("/")[0] or task)

    def _split(self, name_of: Callable[[str], str]) -> dict[str, Evaluation]:
        parts: dict[str, list[Outcome]] = {}
        for outcome in self.outcomes:
            if outcome.case.task:
                parts.setdefault(name_of(outcome.case.task), []).append(outcome)
        return {name: Evaluation(self.graph, self.folder, outcomes) for name, outcomes in parts.items()}

    @property
    def failure_groups(self) -> list[FailureGroup]:
        """By node and error, the commonest first."""
        groups: dict[tuple[str | None, str], FailureGroup] = {}
        for outcome in self.outcomes:
            if failure := outcome.failure:
                group = FailureGroup(failure.node, failure.error, failure.message, [])
                groups.setdefault((failure.node, failure.error), group).outcomes.append(outcome)
        return sorted(groups.values(), key=lambda group: -len(group.outcomes))

    @property
    def warnings(self) -> dict[str, list[Outcome]]:
        """The successes that had each warning, which is known by its first sentence. The commonest is first."""
        groups: defaultdict[str, list[Outcome]] = defaultdict(list)
        for outcome in self.outcomes:
            for gist in dict.fromkeys(text.partition(". ")[0].removesuffix(".") for text in outcome.warnings):
                if outcome.success:
                    groups[f"{gist}."].append(outcome)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    @property
    def node_times(self) -> dict[str, NodeTime]:
        """Summed over all episodes, the slowest node first."""
        visits: Counter[str] = Counter()
        seconds: defaultdict[str, float] = defaultdict(float)
        for outcome in self.outcomes:
            for node, spent in outcome.node_times.items():
                visits[node] += spent.visits
                seconds[node] += spent.total_s
        return {
            node: NodeTime(visits[node], seconds[node]) for node in sorted(visits, key=lambda n: -seconds[n])
        }

    @property
    def comparison(self) -> Comparison | None:
        if self.against is None:
            return None
        pairs = list(zip(self.outcomes, self.against.outcomes, strict=True))
        return Comparison(
            [ours.case for ours, theirs in pairs if ours.success and not theirs.success],
            [ours.case for ours, theirs in pairs if theirs.success and not ours.success],
        )

    def _rates(self) -> dict[str, Any]:
        return {
            "episodes": len(self.outcomes),
            "successes": self.successes,
            "false_successes": self.false_successes,
            "within_step_limit": self.within_step_limit,
            "success_rate": self.success_rate,
            "interval": list(self.interval),
        }

    def to_dict(self) -> dict[str, Any]:
        """What `gap eval --json` prints."""
        comparison = self.comparison
        return {
            "version": REPORT_VERSION,
            "graph": self.graph,
            "folder": str(self.folder),
            **self._rates(),
            "suites": {name: part._rates() for name, part in self.by_suite.items()},
            "tasks": {name: part._rates() for name, part in self.by_task.items()},
            "failure_groups": [
                {
                    **attrs.asdict(group, recurse=False),
                    "outcomes": [name_of_case(o.case) for o in group.outcomes],
                }
                for group in self.failure_groups
            ],
            "node_times": {node: attrs.asdict(spent) for node, spent in self.node_times.items()},
            "outcomes": [
                {
                    "case": name_of_case(outcome.case),
                    "task": outcome.case.task,
                    "success": outcome.success,
                    "failure": outcome.failure and attrs.asdict(outcome.failure),
                    "warnings": outcome.warnings,
                    "duration_s": outcome.duration_s,
                    "command": outcome.command,
                    "trace": outcome.trace and str(self.folder / outcome.trace),
                }
                for outcome in self.outcomes
            ],
            "against": self.against and self.against.to_dict(),
            "comparison": comparison
            and {
                "only_this": [name_of_case(case) for case in comparison.only_this],
                "only_other": [name_of_case(case) for case in comparison.only_other],
                "p_value": comparison.p_value,
            },
        }


def name_of_case(case: Case) -> int | str | None:
    """What a report calls it."""
    return str(case) if case.task else case.cassette or case.seed
