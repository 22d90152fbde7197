"""An evaluation on the terminal: progress on standard error, then the report."""

from __future__ import annotations

import math
import sys
import textwrap
from contextlib import ExitStack

import click

from gap_core.cli.output import complain, print_table, printable
from gap_eval.evaluation import Progress
from gap_eval.request import Case
from gap_eval.results import Comparison, Evaluation

_MOST_NODES = _MOST_WARNINGS = 10
_MOST_CASES = 20
_SIGNIFICANT = 0.05


class ProgressDisplay(ExitStack):
    """A bar on a terminal; in a log, a line for each tenth."""

    latest: Progress | None = None

    def __call__(self, progress: Progress) -> None:
        self.latest = progress
        counts = f"{progress.done}/{progress.total} run, {progress.failed} failed"
        if progress.latest is None and progress.done:
            complain(f"Resuming {progress.folder}: {counts}.", label="")
        if sys.stderr.isatty():
            if progress.latest is None:
                self._open_bar(progress)
            self._bar.update(self._task, completed=progress.done, description=counts)
        elif (
            progress.latest
            and progress.done * 10 // progress.total > (progress.done - 1) * 10 // progress.total
        ):
            complain(counts, label="")

    def _open_bar(self, progress: Progress) -> None:
        from rich import progress as bars
        from rich.console import Console

        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.TextColumn("{task.description}"),
            bars.TimeRemainingColumn(),
            console=Console(file=sys.stderr),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=progress.total, completed=progress.done)
        self.enter_context(self._bar)


def print_report(evaluation: Evaluation) -> None:
    """The rates come last, where a long list of failures cannot scroll them away."""
    both = [each for each in (evaluation, evaluation.against) if each]
    for each in both:
        suffix = f" of {each.graph}" if evaluation.against else ""
        _print_times(each, suffix)
        _print_warnings(each, suffix)
        _print_failures(each, suffix)
    for each in both:
        low, high = each.interval
        rate = f"{each.successes} of {len(each.outcomes)} succeeded: {percent(each.success_rate)}"
        interval = f"(95% interval {percent(low)} to {percent(high)})"
        click.echo(f"{printable(each.graph)}: {click.style(rate, bold=True)} {interval}")
        if each.false_successes:
            click.echo(f"  Another {each.false_successes} claimed success falsely: the simulator disagreed.")
    if evaluation.against and (comparison := evaluation.comparison):
        _print_comparison(comparison, evaluation.graph, evaluation.against.graph)
    traces = " and the failures' traces" if any(each.failure_groups for each in both) else ""
    click.echo(printable(f"Results{traces}: {evaluation.folder}"))


def percent(rate: float) -> str:
    """Only a rate of 1 reads as 100%."""
    return f"{min(rate, 0.999) if rate < 1 else rate:.1%}"


def _print_times(evaluation: Evaluation, suffix: str) -> None:
    times, runs = evaluation.node_times, len(evaluation.outcomes)
    if not times:
        return
    whole_s = math.fsum(spent.total_s for spent in times.values()) or 1.0
    rows = [
        (node, f"{t.visits / runs:.1f}", f"{t.total_s / t.visits * 1e3:.1f}", f"{t.total_s / whole_s:.0%}")
        for node, t in times.items()
    ]
    shown = f", the slowest {_MOST_NODES} of {len(rows)}" if rows[_MOST_NODES:] else ""
    click.secho(printable(f"Time by node{suffix}{shown}"), bold=True)
    print_table(["Node", "Visits a run", "ms a visit", "Share"], rows[:_MOST_NODES])
    click.echo()


def _print_warnings(evaluation: Evaluation, suffix: str) -> None:
    for warning, outcomes in list(evaluation.warnings.items())[:_MOST_WARNINGS]:
        count = f"{len(outcomes)} success{'es' if outcomes[1:] else ''}{suffix}"
        click.secho(printable(f"{count} with a warning: {warning}"), fg="yellow", bold=True)
        click.echo(printable(f"  {_listed([outcome.case for outcome in outcomes])}\n"))


def _print_failures(evaluation: Evaluation, suffix: str) -> None:
    for group in evaluation.failure_groups:
        count = f"{len(group.outcomes)} failure{'s' if group.outcomes[1:] else ''}{suffix}"
        where = f"in {group.node}" if group.node else "outside any node"
        click.secho(printable(f"{count} {where}: {group.error}"), fg="red", bold=True)
        click.echo(textwrap.indent(printable(f"{group.outcomes[0].case}: {group.message}"), "  "))
        for outcome in group.outcomes:
            click.echo(f"    {printable(outcome.command)}")
        click.echo()


def _print_comparison(comparison: Comparison, this: str, other: str) -> None:
    for graph, cases in (this, comparison.only_this), (other, comparison.only_other):
        if cases:
            click.echo(printable(f"Only {graph} succeeded on {len(cases)}: {_listed(cases)}"))
    lead = len(comparison.only_this) - len(comparison.only_other)
    if not comparison.only_this and not comparison.only_other:
        click.echo("The two succeeded and failed on the same cases.")
    elif comparison.p_value < _SIGNIFICANT:
        click.echo(printable(f"{this if lead > 0 else other} is better (p = {comparison.p_value:.2g})."))
    else:
        click.echo(f"Chance could explain the difference (p = {comparison.p_value:.2g}).")


def _listed(cases: list[Case]) -> str:
    return ", ".join(map(str, cases[:_MOST_CASES])) + (", ..." if cases[_MOST_CASES:] else "")
