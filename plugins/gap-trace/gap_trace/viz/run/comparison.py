"""Two runs, or two visits, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

import attrs

from gap_core.errors import BadInput
from gap_trace.diff import comparer_for, diff_traces
from gap_trace.diff.compare import ABSENT, Comparer, Mismatch, not_compared
from gap_trace.reader import Value, Visit
from gap_trace.viz.run.contents import label_of
from gap_trace.viz.run.view import RunView
from gap_trace.viz.views.base import Json

_MOST_VALUES, _MOST_WEIGHED, _MOST_LISTED = 402, 20_000, 200
"""The values are the inputs, the output and the first 200 calls."""
_NEAR_ZERO = 0.01


def compare_runs(a: RunView, b: RunView) -> Json:
    """What `gap trace-diff` finds. `pairs` are the ids of matching visits, and a difference has its pair's."""
    diff = diff_traces(a.trace, b.trace)
    pairs = {pair.either.address: [visit and visit.id for visit in pair] for pair in diff.pairs}
    return {
        "pairs": [[visit and visit.id for visit in pair] for pair in diff.pairs],
        "differences": [
            {**attrs.asdict(each), "pair": each.address and pairs.get(each.address)}
            for each in diff.differences
        ],
        "not_compared": diff.missing_values,
        "has_values": diff.has_values,
        "has_streams": diff.has_streams,
        "time_changes": [attrs.asdict(each) for each in diff.time_changes],
    }


def compare_visits(a: RunView, one: Visit, b: RunView, other: Visit) -> Json:
    """Every value that differs, the largest change first, where `compare_runs` has only a run's first."""
    in_a, in_b = a.contents.slots(one), b.contents.slots(other)
    # A tool node's request repeats its inputs, and how often a stream is read depends on the clock.
    names = [name for name in in_a | in_b if not name.startswith(("request", "reads"))]
    names = sorted(names, key=lambda name: name.startswith("calls"))[:_MOST_VALUES]
    comparer = comparer_for(a.trace, b.trace, Comparer())

    def in_slot(name: str) -> Iterable[Mismatch]:
        if name not in in_a or name not in in_b:
            return [Mismatch(name, *("present" if name in slots else ABSENT for slots in (in_a, in_b)))]
        try:
            return _in_values(comparer, a.contents.value(in_a[name]), b.contents.value(in_b[name]), name)
        except BadInput as fault:
            return [not_compared(name, str(fault))]

    found = (change for name in names for change in in_slot(name))
    changes = sorted(islice(found, _MOST_WEIGHED), key=lambda c: (c.where.startswith("calls"), -_weight(c)))
    is_partial = len(changes) > _MOST_LISTED or len(names) == _MOST_VALUES
    return {"changes": [attrs.asdict(each) for each in changes[:_MOST_LISTED]], "partial": is_partial}


def _weight(change: Mismatch) -> float:
    """From 0 to 1, so that a gripper that closed on nothing comes before joints that differ in the sixth place."""
    a, b = change.a, change.b
    if {type(a), type(b)} <= {int, float} and max(abs(a), abs(b)) < 1e300:
        return float(abs(a - b) / (abs(a) + abs(b) + _NEAR_ZERO))
    if not change.compared:
        return 0
    return 0.5 if change.remark else 1


def _in_values(comparer: Comparer, a: Value | None, b: Value | None, where: str) -> Iterator[Mismatch]:
    """An asset goes by its picture's label."""
    if a is None or b is None:
        yield from comparer.in_values(a, b, where)
        return
    yield from comparer.in_data(a, b, where)
    for one, other in comparer.paired_assets(a, b):
        if found := comparer.in_assets(one, other, f"{where}.{label_of(one, a)}"):
            yield attrs.evolve(found, a=None, b=None)
