"""Where two cassettes differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gap_cassette.cassette import Cassette
from gap_cassette.matching.arguments import differences, summarise
from gap_cassette.matching.interfaces import changes
from gap_cassette.records import Call
from gap_cassette.replay.queues import Queues
from gap_core.values.secrets import Secrets


def cassette_differences(old: Cassette, new: Cassette) -> Iterator[tuple[str, str, str]]:
    """One row for each tool, and each call, that differs."""
    addressed = old.has_addresses and new.has_addresses
    before, after = old.header.manifests, new.header.manifests
    for name in before | after:
        if name not in before or name not in after:
            yield "", name, f"only {new.path if name in after else old.path} has this tool"
        elif changed := list(changes(before[name], after[name], typed=addressed)):
            yield "", name, "; ".join(changed)

    def key_of(call: Call) -> tuple[str, str]:
        return call.at if addressed else "", call.tool

    others = Queues(new, key_of)
    places: dict[str, int] = {}
    new_numbers: dict[int, int] = {}
    for number, call in enumerate(old):
        if (other := others.take(key_of(call))) is None:
            yield call.at, call.tool, f"only {old.path} has this call"
            continue
        if addressed and others.last_taken < places.get(call.at, 0):
            yield call.at, call.tool, f"it comes earlier among the visit's calls in {new.path}"
        elif addressed and others.last_taken < new_numbers.get(call.after, 0):
            yield call.at, call.tool, f"it comes before {old.call(call.after).at} in {new.path}, not after"
        places[call.at] = new_numbers[number] = others.last_taken
        if change := next(
            differences(_compared(call, addressed), _compared(other, addressed), Secrets()), None
        ):
            yield call.at, call.tool, f"{change.path}: {change.recorded} -> {change.given}"
    for call in others.rest():
        yield call.at, call.tool, f"only {new.path} has this call"
    endings = [str(each.header.ending.failure or "success") for each in (old, new)]
    if endings[0] != endings[1]:
        yield "", "", "the run's end: " + " -> ".join(endings)


def _compared(call: Call, addressed: bool) -> dict[str, Any]:
    return {
        "arguments": call.arguments if addressed else None,
        "error": "cancelled" if call.cancelled else call.error and str(call.error),
        "result": summarise(call.result),
    }
