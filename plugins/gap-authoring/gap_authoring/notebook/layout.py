"""Where the boxes and arrows of a graph go: in rows, from the top down."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

import attrs

BOX_HEIGHT = 38
_ROW_HEIGHT = 40
_GAP = 14
_SWEEPS = 6

Point = tuple[float, float]


@attrs.frozen
class Arrow:
    source: str
    target: str
    label_width: float


@attrs.frozen
class Layout:
    width: float
    height: float
    centres: dict[str, Point]
    paths: list[list[Point]]
    """For each arrow, from its source to its target."""
    labels: list[Point]


def lay_out(widths: Mapping[str, float], arrows: Sequence[Arrow]) -> Layout:
    """Boxes take every other row. An arrow keeps a place in each row that it crosses, and its label takes the first."""
    backwards = _closing_loops(widths, arrows)
    downward = [(a.target, a.source) if a in backwards else (a.source, a.target) for a in arrows]
    row: dict[Hashable, int] = dict(_rows(widths, downward).items())
    size: dict[Hashable, float] = dict(widths.items())
    chains: list[list[Hashable]] = []
    for index, (arrow, (top, bottom)) in enumerate(zip(arrows, downward, strict=True)):
        crossed = range(row[top] + 1, max(row[bottom], row[top] + 2))
        row |= {(index, at): at for at in crossed}
        size |= {(index, at): 0 for at in crossed}
        chain: list[Hashable] = [top, *((index, at) for at in crossed), bottom]
        chains.append(chain[::-1] if arrow in backwards and top != bottom else chain)
        size[chains[-1][1]] = arrow.label_width
    x = _columns(row, size, [pair for chain in chains for pair in pairwise(chain)])
    left = min(x[each] - size[each] / 2 for each in x) - _GAP
    at = {each: (x[each] - left, row[each] * _ROW_HEIGHT + BOX_HEIGHT / 2 + 2) for each in x}
    return Layout(
        max(at[each][0] + size[each] / 2 for each in at) + _GAP,
        max(y for _, y in at.values()) + BOX_HEIGHT / 2 + 2,
        {name: at[name] for name in widths},
        [[at[each] for each in chain] for chain in chains],
        [at[chain[1]] for chain in chains],
    )


def _closing_loops(names: Mapping[str, float], arrows: Sequence[Arrow]) -> set[Arrow]:
    leaving, seen, found = defaultdict(list), set(), set()
    for arrow in arrows:
        leaving[arrow.source].append(arrow)

    def search(name: str, path: tuple[str, ...]) -> None:
        seen.add(name)
        for arrow in leaving[name]:
            if arrow.target in path:
                found.add(arrow)
            elif arrow.target not in seen:
                search(arrow.target, (*path, arrow.target))

    for name in names:
        if name not in seen:
            search(name, (name,))
    return found


def _rows(names: Mapping[str, float], downward: Sequence[tuple[str, str]]) -> dict[str, int]:
    above = {name: [top for top, bottom in downward if bottom == name != top] for name in names}
    rows: dict[str, int] = {}
    for name in TopologicalSorter(above).static_order():
        rows[name] = max((rows[top] + 2 for top in above[name]), default=0)
    return rows


def _columns(
    row: Mapping[Hashable, int], size: Mapping[Hashable, float], links: Sequence[tuple[Hashable, Hashable]]
) -> dict[Hashable, float]:
    """Sweep down and up in turn, and move each thing towards the mean of what it is joined to in the last row."""
    joined, rows = defaultdict(list), defaultdict(list)
    for one, other in links:
        joined[one].append(other)
        joined[other].append(one)
    for each, number in row.items():
        rows[number].append(each)
    x = dict.fromkeys(row, 0.0)
    for sweep in range(_SWEEPS + 1):
        step = -1 if sweep % 2 else 1
        for number in sorted(rows)[::step]:
            wanted = {
                each: fmean([x[other] for other in joined[each] if row[other] == number - step] or [x[each]])
                for each in rows[number]
            }
            rows[number].sort(key=wanted.__getitem__)
            x |= _side_by_side(rows[number], wanted, size)
    return x


def _side_by_side(
    order: Sequence[Hashable], wanted: Mapping[Hashable, float], size: Mapping[Hashable, float]
) -> dict[Hashable, float]:
    """The places nearest to those wanted at which none overlap: neighbours that collide move as one block."""
    offsets = [0.0]
    for one, other in pairwise(order):
        offsets.append(offsets[-1] + (size[one] + size[other]) / 2 + _GAP)
    blocks: list[list[float]] = []
    for each, offset in zip(order, offsets, strict=True):
        blocks.append([wanted[each] - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    starts = [fmean(block) for block in blocks for _ in block]
    return {each: start + offset for each, start, offset in zip(order, starts, offsets, strict=True)}
