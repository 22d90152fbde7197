"""Run the benchmarks, each in a fresh process, and print every figure beside its peers and its target."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from benchmarks.timing import MOST_GROWTH, Row

SUITES = (
    "engine",
    "startup",
    "send",
    "tracing",
    "nodeset",
    "cassette",
    "resume",
    "gate",
    "ros2",
    "viz",
    "evaluation",
    "robot",
    "libero",
    "planning",
    "scaling",
    "features",
)


def _rows_of(suite: str) -> list[Row]:
    return list(importlib.import_module(f"benchmarks.{suite}").rows())


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _line(row: Row) -> str:
    others = ", ".join(f"{name} {_figure(value)}" for name, value in row.values.items() if name != "gap")
    ratio = f"{row.ratio:.1f}x {row.peer}" if row.ratio else ""
    target = (
        "" if row.target is None else f"{row.target:.3g}x" if row.peer else f"under {row.target:g} {row.unit}"
    )
    if row.growth:
        ratio = ", ".join(f"{cost} x{factor:.1f}" for cost, factor in row.growth.items())
        target = f"x{MOST_GROWTH}"
    verdict = {True: " met", False: " MISSED", None: ""}[row.met]
    ours = f"{_figure(row.values['gap'])} {row.unit}"
    return f"| {row.workload} | {ours} | {others} | {ratio} | {target}{verdict}{row.note} |"


@click.command()
@click.argument("suites", nargs=-1)
@click.option("--chart", type=click.Path(path_type=Path), help="Also draw the ratios in this image file.")
def main(suites: tuple[str, ...], chart: Path | None) -> None:
    """Run SUITES, or all of them. The exit status is 1 if a target is missed."""
    from benchmarks.__main__ import _rows_of  # By a name that a spawned process can import.

    click.echo("| Workload | gap | Peers | Ratio | Target |\n|---|---|---|---|---|")
    rows: list[Row] = []
    for suite in suites or SUITES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found = process.submit(_rows_of, suite).result()
        click.echo("\n".join(map(_line, found)))
        rows += found
    if chart:
        from benchmarks.chart import draw

        draw(rows, chart)
    sys.exit(any(row.met is False for row in rows))


if __name__ == "__main__":
    main()
