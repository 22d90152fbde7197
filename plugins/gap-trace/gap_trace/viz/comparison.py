"""Two runs, or two visits, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_trace.compare import ABSENT, Comparer, Mismatch
from gap_trace.diff import diff_traces
from gap_trace.reader import Value, Visit
from gap_trace.viz.contents import label_of
from gap_trace.viz.run_view import RunView
from gap_trace.viz.view import Json

_MOST_CHANGES = 200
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
    """Every value that differs, where `compare_runs` has only a run's first."""
    in_a, in_b = a.contents.slots(one), b.contents.slots(other)
    # A tool node's request repeats its inputs, and how often a stream is read depends on the clock.
    slots = [slot for slot in in_a if slot in in_b and not slot.startswith(("request", "reads"))]
    slots.sort(key=lambda slot: slot.startswith("calls"))
    found = (change for slot in slots for change in _in_values(in_a[slot], in_b[slot], slot))
    changes = [attrs.asdict(each) for each in islice(found, _MOST_CHANGES + 1)]
    return {"changes": changes[:_MOST_CHANGES], "more": len(changes) > _MOST_CHANGES}


def _in_values(a: Value, b: Value, where: str) -> Iterator[Mismatch]:
    yield from _in_data(a.data, b.data, where)
    others = {asset.name: asset for asset in b.assets}
    for asset in a.assets:
        if other := others.get(asset.name):
            try:
                found = _COMPARER.values(Value(None, (asset,)), Value(None, (other,)), where)
                remark = found and found.remark
            except BadInput as fault:
                remark = str(fault)
            if remark:
                yield Mismatch(f"{where}.{label_of(asset, a)}", None, None, remark)


def _in_data(a: Any, b: Any, where: str) -> Iterator[Mismatch]:
    if type(a) is dict and type(b) is dict:
        for key in a | b:
            yield from _in_data(a.get(key, ABSENT), b.get(key, ABSENT), f"{where}.{key}")
    elif type(a) is list and type(b) is list:
        for index, (x, y) in enumerate(zip_longest(a, b, fillvalue=ABSENT)):
            yield from _in_data(x, y, f"{where}.{index}")
    elif found := _COMPARER.data(a, b, where):
        yield found
