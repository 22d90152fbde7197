"""The inputs of a visit that failed while they were read, which the trace therefore does not hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from gap_trace.reader import Visit
from gap_trace.viz.run.contents import Contents
from gap_trace.viz.run.placement import Placement
from gap_trace.viz.views.base import Json

_STEP = re.compile(r"[^.\[\]]+")
_INPUTS = "in"
_MOST_REFERENCES = 50


def references_of(visit: Visit, written: Any, placement: Placement, contents: Contents) -> list[Json]:
    """For each reference in the inputs as `written`, as much of what it names as the trace holds."""
    rows = []
    for name, reference in list(_references(written, ""))[:_MOST_REFERENCES]:
        head, *steps = _STEP.findall(reference) or [""]
        source = _source(visit, head, placement)
        value = source and contents.shown(source, "inputs" if head == _INPUTS else "output")
        row: Json = {"name": name, "reference": reference}
        if source and value and "fault" not in value:
            data, taken = _descend(value["data"], steps)
            row |= {"visit": source.id, "data": data, "reached": ".".join([head, *steps[:taken]])}
            row["is_whole"] = taken == len(steps)
        rows.append(row)
    return rows


def _references(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and "$ref" in value:
        yield name, str(value["$ref"])
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _references(item, f"{name}.{key}" if name else str(key))


def _source(visit: Visit, head: str, placement: Placement) -> Visit | None:
    site = placement.site(visit)
    if head == _INPUTS:
        return site
    node = placement.trace.nodes.get(placement.scope(visit).id_of(head))
    for each in reversed(node.visits if node else []):
        had_ended = each.finished_at is not None and each.finished_at <= visit.started_at
        if had_ended and each.status == "ok" and not each.detached and placement.site(each) is site:
            return each
    return None


def _descend(data: Any, steps: list[str]) -> tuple[Any, int]:
    """What lies as far down as the steps lead, and how many of them that took."""
    for taken, step in enumerate(steps):
        try:
            data = data[int(step) if isinstance(data, list) else step]
        except (LookupError, TypeError, ValueError):
            return data, taken
    return data, len(steps)
