"""Two runs, or two visits, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import attrs

from gap_core.errors import BadInput
from gap_trace.compare import Comparer, Mismatch
from gap_trace.diff import diff_traces
from gap_trace.reader import Value, Visit
from gap_trace.viz.contents import label_of
from gap_trace.viz.run_view import RunView
from gap_trace.viz.view import Json

_MOST_VALUES, _MOST_WEIGHED, _MOST_LISTED = 402, 20_000, 200
"""The values are the inputs, the output and the first 200 calls."""
_NEAR_ZERO = 0.01
_COMPARER = Comparer()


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
        "time_changes": [attrs.asdict(each) for each in diff.time_changes],
    }


def compare_visits(a: RunView, one: Visit, b: RunView, other: Visit) -> Json:
    """Every value that differs, the largest change first, where `compare_runs` has only a run's first."""
    in_a, in_b = a.contents.slots(one), b.contents.slots(other)
    # A tool node's request repeats its inputs, and how often a stream is read depends on the clock.
    names = [name for name in in_a if name in in_b and not name.startswith(("request", "reads"))]
    names = sorted(names, key=lambda name: name.startswith("calls"))[:_MOST_VALUES]
    values = ((name, a.contents.value(in_a[name]), b.contents.value(in_b[name])) for name in names)
    found = (change for name, x, y in values if x and y for change in _in_values(x, y, name))
    changes = sorted(islice(found, _MOST_WEIGHED), key=lambda c: (c.where.startswith("calls"), -_weight(c)))
    is_partial = len(changes) > _MOST_LISTED or len(names) == _MOST_VALUES
    return {"changes": [attrs.asdict(each) for each in changes[:_MOST_LISTED]], "partial": is_partial}


def _weight(change: Mismatch) -> float:
    """From 0 to 1, so that a gripper that closed on nothing comes before joints that differ in the sixth place."""
    a, b = change.a, change.b
    if {type(a), type(b)} <= {int, float} and max(abs(a), abs(b)) < 1e300:
        return float(abs(a - b) / (abs(a) + abs(b) + _NEAR_ZERO))
    return 0.5 if change.remark else 1


def _in_values(a: Value, b: Value, where: str) -> Iterator[Mismatch]:
    """An asset goes by its picture's label, and a damaged one spoils only its own row."""
    yield from _COMPARER.in_data(a.data, b.data, where)
    for one, other in _COMPARER.paired_assets(a, b):
        try:
            remark = _COMPARER.remark_on(one, other)
        except BadInput as fault:
            remark = str(fault)
        if remark:
            yield Mismatch(f"{where}.{label_of(one, a)}", None, None, remark)
