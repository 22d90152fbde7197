"""An evaluation on the terminal: progress on standard error, then the report."""

from __future__ import annotations

import shlex
import sys
import textwrap
from contextlib import ExitStack

import click

from gap_core.cli.output import complain, print_table, printable
from gap_eval.evaluation import Progress
from gap_eval.results import Evaluation
from gap_eval.wording import (
    Table,
    Wording,
    comparison_of,
    false_successes_of,
    interval_of,
    rate_of,
    wordings_of,
)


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


def print_report(evaluation: Evaluation, *, has_viewer: bool) -> None:
    """The rates come last, where a long list of failures cannot scroll them away."""
    wordings = wordings_of(evaluation)
    for wording in wordings:
        _print_table(wording.times())
        for title, cases in wording.warnings():
            click.secho(printable(title), fg="yellow", bold=True)
            click.echo(printable(f"  {cases}\n"))
        _print_failures(wording)
    for wording in wordings:
        _print_table(wording.tasks())
    both = [wording.evaluation for wording in wordings]
    for each in both:
        rate = click.style(rate_of(each), bold=True)
        click.echo(f"{printable(each.graph)}: {rate} (95% interval {interval_of(each)})")
        if remark := false_successes_of(each):
            click.echo(f"  {remark}")
    for line in comparison_of(evaluation):
        click.echo(printable(line))
    traces = " and the failures' traces" if any(each.failure_groups for each in both) else ""
    click.echo(printable(f"Results{traces}: {evaluation.folder}"))
    if has_viewer:
        click.echo(printable(f"See them: {shlex.join(['gap', 'viz', str(evaluation.folder)])}"))


def _print_table(table: Table) -> None:
    if table.rows:
        click.secho(printable(table.title), bold=True)
        print_table(table.columns, table.rows)
        click.echo()


def _print_failures(wording: Wording) -> None:
    for group in wording.evaluation.failure_groups:
        click.secho(printable(wording.title_of(group)), fg="red", bold=True)
        click.echo(textwrap.indent(printable(f"{group.outcomes[0].case}: {group.message}"), "  "))
        for outcome in group.outcomes:
            click.echo(f"    {printable(outcome.command)}")
        click.echo()
