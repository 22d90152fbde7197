"""A chart of how many times faster than its peer each workload is, beside its target."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.timing import Row

_MET, _MISSED = "#0f7b8a", "#c2570c"
_TIMES = ("µs", "ms", "s")


def draw(rows: Iterable[Row], file: Path) -> None:
    raced = [row for row in rows if row.ratio and row.target and row.unit in _TIMES]
    figure = Figure(figsize=(11, 1 + 0.3 * len(raced)), layout="constrained")
    axes, places = figure.subplots(), range(len(raced))
    colours = [_MET if row.met else _MISSED for row in raced]
    axes.barh(places, [row.ratio - 1 for row in raced], left=1, height=0.65, color=colours)
    for place, row in enumerate(raced):
        axes.text(
            1.08 * max(row.ratio, row.target, 1),
            place,
            f"{row.ratio:.1f}x {row.peer}",
            va="center",
            fontsize=9,
        )
    axes.plot([row.target for row in raced], places, "|", color="black", markersize=15, mew=2, label="target")
    axes.set_yticks(places, [row.workload.replace("`", "") for row in raced], fontsize=9)
    axes.set(
        xscale="log", xlim=(0.2, 30_000), ylim=(len(raced) - 0.4, -0.6), xlabel="Times faster than the peer"
    )
    axes.set_xticks(ticks := [0.3, 1, 2, 5, 10, 30, 100, 300], [f"{tick}x" for tick in ticks])
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(file, dpi=100)
