"""`gap trace-diff`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import click

from gap_core.api import Plugins
from gap_core.cli.output import json_option, print_json, print_table, printable
from gap_core.errors import BadInput
from gap_core.options import checked_number
from gap_trace.diff import Comparer, Difference, TraceDiff, diff_traces
from gap_trace.reader import open_trace

_UNDECIDED = 3
"""The exit status when no difference was found, but some values could not be compared."""
_MOST_LISTED = 10
_MOST_TIMES = 5
_LONGEST_TEXT = 200


def diff_command(plugins: Plugins) -> click.Command:
    return _trace_diff


@click.command("trace-diff")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option(
    "--tolerance", default=Comparer().tolerance, show_default=True, help="How close numbers must be."
)
@click.option("--ignore", multiple=True, metavar="KEY", help="Leave out the values under this key.")
@click.option("--values/--no-values", default=True, help="Compare values too, or only routes and statuses.")
@click.option("--out", type=click.Path(path_type=Path), help="Save the report here, as JSON.")
@click.option("--quiet", is_flag=True, help="Print nothing.")
@json_option
def _trace_diff(
    a: Path,
    b: Path,
    tolerance: float,
    ignore: tuple[str, ...],
    values: bool,
    out: Path | None,
    quiet: bool,
    as_json: bool,
) -> None:
    """Show where two runs first differ. Name each by its folder or its dag_trace.json.

    The exit status is 0 if they agree, 1 if they differ, 2 if they have no node in common,
    and 3 if no difference was found but some values could not be compared.
    """
    comparer = Comparer(checked_number("--tolerance", tolerance), ignore)
    diff = diff_traces(open_trace(a), open_trace(b), comparer if values else None)
    if out:
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(json.dumps(_report(a, b, diff), indent=2) + "\n", encoding="utf-8")
        except OSError as fault:
            raise BadInput(f"Cannot write {out}: {fault.strerror}. Give --out another path.") from fault
    if as_json and not quiet:
        print_json(_report(a, b, diff))
    elif not quiet:
        _show(diff)
    sys.exit(0 if diff.agree else 1 if diff.differences else _UNDECIDED)


def _report(a: Path, b: Path, diff: TraceDiff) -> dict[str, Any]:
    return {
        "format_version": 1,
        "a": str(a),
        "b": str(b),
        "agree": diff.agree,
        "matched_nodes": diff.matched_nodes,
        "missing_values": diff.missing_values,
        "not_compared": [attrs.asdict(each) for each in diff.not_compared],
        "has_values": diff.has_values,
        "has_streams": diff.has_streams,
        "differences": [attrs.asdict(each) for each in diff.differences],
        "time_changes": [attrs.asdict(each) for each in diff.time_changes],
    }


def _verdict(diff: TraceDiff) -> tuple[str, str]:
    if diff.differences:
        return "The runs differ.", "red"
    if diff.not_compared:
        return "No difference was found, but some values could not be compared.", "yellow"
    if not diff.has_values:
        return "The runs agree in route and status.", "green"
    if diff.has_streams:
        return "The runs agree outside their streams, which are not compared.", "green"
    return "The runs agree.", "green"


def _show(diff: TraceDiff) -> None:
    verdict, colour = _verdict(diff)
    matched = sum(1 for pair in diff.pairs if all(pair))
    click.echo(
        click.style(verdict, fg=colour, bold=True)
        + f" Nodes in common: {diff.matched_nodes:,}. Visits in common: {matched:,} of {len(diff.pairs):,}."
    )
    value = next((each for each in diff.differences if each.kind == "value"), None)
    others = [each for each in diff.differences if each is not value]
    for each in diff.differences:
        if each is value:
            _show_one(f"First value that differs: {each.where}", each)
        elif each is others[0]:
            _show_one(f"First difference in route or status: {each.kind}", each)
    if later := others[1:]:
        rows = [(d.kind, _short(d.address or d.node or ""), _short(d.a, 50), _short(d.b, 50)) for d in later]
        _show_table(["Then", "At", "A", "B"], rows)
    if diff.not_compared:
        unknown = [
            (_short(each.where), _short(each.address or ""), _short(each.why)) for each in diff.not_compared
        ]
        _show_table(["Not compared", "At", "Why"], unknown)
    if diff.time_changes:
        click.echo()
        print_table(
            ["Largest changes in time", "A (ms)", "B (ms)", "Change"],
            [
                (
                    _short(c.node),
                    f"{c.a_s * 1e3:,.1f}",
                    f"{c.b_s * 1e3:,.1f}",
                    f"{(c.b_s - c.a_s) * 1e3:+,.1f}",
                )
                for c in diff.time_changes[:_MOST_TIMES]
            ],
        )


def _show_table(columns: list[str], rows: Sequence[Sequence[str]]) -> None:
    click.echo()
    print_table(columns, rows[:_MOST_LISTED])
    if len(rows) > _MOST_LISTED:
        click.echo(f"and {len(rows) - _MOST_LISTED:,} more, which --json lists")


def _show_one(title: str, difference: Difference) -> None:
    place = difference.address or difference.node
    click.echo("\n" + click.style(_short(title), bold=True) + (f", at {_short(place)}" if place else ""))
    for label, side in ("A", difference.a), ("B", difference.b):
        quoted = difference.kind == "value" and not difference.remark
        click.echo(f"  {label}: {_short(json.dumps(side, ensure_ascii=False) if quoted else side, 400)}")
    if difference.remark:
        click.echo(f"  ({_short(difference.remark)})")


def _short(value: Any, longest: int = _LONGEST_TEXT) -> str:
    text = str(value).removeprefix(f"{Path.cwd()}{os.sep}").replace("\n", "\\n")
    return printable(text if len(text) <= longest else text[: longest - 3] + "...")
