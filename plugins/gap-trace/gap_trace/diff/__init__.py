"""How two runs differ: in route, status, values and time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gap_core.errors import BadInput
from gap_trace.diff.compare import ABSENT, Comparer, Mismatch, not_compared
from gap_trace.layout import NODE_DATA
from gap_trace.model import Call, Node, Route, Slot, Visit
from gap_trace.reader import Trace, open_trace
from gap_trace.reader.foreign import UNTRACKED_TYPES

__all__ = ["Comparer", "Difference", "NotCompared", "Pair", "TimeChange", "TraceDiff", "diff_traces"]

_Timed = tuple[float, Mismatch]
_Slots = dict[str, Slot]


class _PlacedCall(NamedTuple):
    call: Call
    request: Slot
    response: Slot | None


class Pair(NamedTuple):
    """The same visit in each run, or a visit that only one of them made."""

    a: Visit | None
    b: Visit | None

    @property
    def either(self) -> Visit:
        visit = self.a or self.b
        assert visit is not None
        return visit


@attrs.frozen
class Difference:
    kind: str
    """`value`, `status`, `route`, `visit` (one run made it), `node` (one graph has it) or `outcome`."""
    node: str | None
    address: str | None
    a: Any
    b: Any
    where: str = ""
    """For a value, the way down to it."""
    remark: str = ""


@attrs.frozen
class NotCompared:
    """A value of which it is not known whether it differs."""

    address: str | None
    where: str
    why: str


@attrs.frozen
class TimeChange:
    node: str
    a_s: float
    b_s: float


@attrs.frozen
class TraceDiff:
    differences: list[Difference]
    """The earliest first. Of the values only the first is here, since the rest tend to follow from it."""
    time_changes: list[TimeChange]
    """Each node's time over all its visits, the largest change first. Time alone is no difference."""
    pairs: list[Pair]
    matched_nodes: int
    not_compared: list[NotCompared] = attrs.field(factory=list)
    """Those that were met on the way to the first value that differs."""
    has_streams: bool = False
    """Whether there are streams, whose values follow the clock and are left out."""
    has_values: bool = True
    """If not, only routes and statuses were compared."""

    @property
    def missing_values(self) -> int:
        return len(self.not_compared)

    @property
    def agree(self) -> bool:
        """Whether nothing differs, and nothing was left that could not be compared."""
        return not (self.differences or self.not_compared)


def comparer_for(a: Trace, b: Trace, comparer: Comparer) -> Comparer:
    return attrs.evolve(comparer, older_format=min(a.format_version or 0, b.format_version or 0) < 2)


def diff_traces(a: Trace, b: Trace, comparer: Comparer | None = Comparer()) -> TraceDiff:  # noqa: B008 - frozen
    """With no `comparer`, values are not compared. Traces with no node in common raise `BadInput`."""
    shared = [name for name in a.nodes if name in b.nodes]
    if not shared:
        raise BadInput(f"{a.folder} and {b.folder} have no node in common. Give two traces of one workflow.")
    timed_pairs = list(_pair_up(a, b))
    found = [(at, each) for at, pair in timed_pairs for each in _in_route_or_status(pair, a, b)]
    pairs = [pair for _, pair in timed_pairs]
    if not any(trace.format_version or (trace.folder / NODE_DATA).exists() for trace in (a, b)):
        comparer = None  # Two bare JSON files of GaP's, which has only ever compared their statuses.
    search = _ValueSearch(a, b, comparer_for(a, b, comparer)) if comparer else None
    if search and (value := search.first(pairs)):
        found.insert(0, value)
    differences = [each for _, each in sorted(found, key=lambda timed: timed[0])]
    differences += _in_graphs_and_outcomes(a, b, {each.node for each in differences if each.kind != "value"})
    changes = [TimeChange(name, _time_s(a.nodes[name]), _time_s(b.nodes[name])) for name in shared]
    changes = sorted((c for c in changes if c.a_s and c.b_s), key=lambda c: -abs(c.b_s - c.a_s))
    if search is None:
        return TraceDiff(differences, changes, pairs, len(shared), has_values=False)
    return TraceDiff(differences, changes, pairs, len(shared), search.not_compared, search.has_streams)


def _are_mixed(a: Trace, b: Trace) -> bool:
    """Whether GaP wrote just one of them."""
    return (a.format_version is None) != (b.format_version is None)


def _time_s(node: Node) -> float:
    return sum(visit.duration_s or 0 for visit in node.visits)


def _ended_at(visit: Visit) -> float:
    return math.inf if visit.finished_at is None else visit.finished_at


def _pair_up(a: Trace, b: Trace) -> Iterator[tuple[float, Pair]]:
    """Each pair, with the time by A's clock at which its route and status are known."""

    def keyed(trace: Trace, other: Trace) -> dict[object, Visit]:
        if not _are_mixed(a, b):
            return {visit.address: visit for visit in trace.visits}
        # GaP knows no addresses, and keeps few visits of some types of node.
        return {
            (visit.node, visit.iteration): visit
            for visit in trace.visits
            if trace.nodes[visit.node].type not in UNTRACKED_TYPES
            or (
                visit.node in other.nodes
                and len(other.nodes[visit.node].visits) == len(trace.nodes[visit.node].visits)
            )
        }

    in_a, in_b = keyed(a, b), keyed(b, a)
    for key, visit in in_a.items():
        yield _ended_at(visit) if key in in_b else visit.started_at, Pair(visit, in_b.get(key))
    at = -math.inf
    for key, visit in in_b.items():
        if key in in_a:
            at = _ended_at(in_a[key]) if _ended_at(visit) < math.inf else in_a[key].started_at
        else:
            yield at, Pair(None, visit)


def _effective_status(trace: Trace, visit: Visit) -> str:
    """GaP leaves a node that looped as `running`, though it went well."""
    looped = trace.format_version is None and len(trace.nodes[visit.node].visits) > 1
    return "ok" if looped and visit.status == "running" else visit.status


def _in_route_or_status(pair: Pair, in_a: Trace, in_b: Trace) -> Iterator[Difference]:
    (a, b), node, address = pair, pair.either.node, pair.either.address
    if a is None or b is None:
        yield Difference("visit", node, address, *(_status(visit) if visit else "not run" for visit in pair))
    elif _effective_status(in_a, a) != _effective_status(in_b, b):
        yield Difference("status", node, address, _status(a), _status(b))
    elif a.route and b.route and _routes_differ(a.route, b.route):
        yield Difference("route", node, address, _route(a.route), _route(b.route))


def _routes_differ(a: Route, b: Route) -> bool:
    return a.actual != b.actual or (bool(a.target and b.target) and a.target != b.target) or a.met != b.met


def _route(route: Route) -> str:
    return f"{route.actual} -> {route.target}" if route.target else str(route.actual)


def _status(visit: Visit) -> str:
    return f"error ({visit.error})" if visit.error else visit.status


def _in_graphs_and_outcomes(a: Trace, b: Trace, told: set[str | None]) -> Iterator[Difference]:
    for name in a.nodes | b.nodes:
        if name not in told and not (name in a.nodes and name in b.nodes):
            yield Difference(
                "node", name, None, *("present" if name in t.nodes else "absent" for t in (a, b))
            )
        # In gap's own traces the visits tell all that a node's status does.
        elif name not in told and not (a.format_version or b.format_version):
            statuses = a.nodes[name].status, b.nodes[name].status
            if statuses[0] != statuses[1] and set(statuses) != {"pending", "skipped"}:
                yield Difference("status", name, None, *statuses)
    if a.format_version and b.format_version and _outcome(a) != _outcome(b):
        yield Difference("outcome", None, None, _outcome(a), _outcome(b))


def _outcome(trace: Trace) -> str:
    return trace.state if trace.outcome is None else "success" if trace.outcome.success else "failure"


class _ValueSearch:
    """Looks for the first value that differs, and reads no more than that takes."""

    def __init__(self, a: Trace, b: Trace, comparer: Comparer) -> None:
        self._a, self._b, self._comparer = a, b, comparer
        self._mixed = _are_mixed(a, b)
        self.has_streams = False
        self.not_compared = [
            NotCompared(None, f"trace {side}", f"it is incomplete: {trace.outcome.trace_error}")
            for side, trace in (("A", a), ("B", b))
            if trace.outcome and trace.outcome.trace_error
        ]

    def first(self, pairs: list[Pair]) -> tuple[float, Difference] | None:
        first: tuple[float, Difference] | None = None
        for one, other in pairs:
            if one is None or other is None:
                continue
            if first and first[0] < one.started_at:
                break
            at, found = next(self._differing(one, other), (0, None))
            if found and (first is None or at < first[0]):
                first = (
                    at,
                    Difference("value", one.node, one.address, found.a, found.b, found.where, found.remark),
                )
        return first

    def _differing(self, one: Visit, other: Visit) -> Iterator[_Timed]:
        for at, found in self._in_visit(one, other):
            if found.compared:
                yield at, found
            else:
                self.not_compared.append(NotCompared(one.address, found.where, found.remark))

    def _in_visit(self, one: Visit, other: Visit) -> Iterator[_Timed]:
        """What a visit got, asked and gave, in the order that it happened."""
        in_a, in_b = self._a.slots(one), self._b.slots(other)
        self.has_streams |= one.detached or other.detached or "reads.0" in in_a or "reads.0" in in_b
        yield from self._in_slots(in_a.get("inputs"), in_b.get("inputs"), "inputs")
        if "request" in in_a and "request" in in_b:
            x, y = in_a["request"], in_b["request"]
            yield from _in_texts(x.at, x.event["detail"].get("tool"), y.event["detail"].get("tool"), "tool")
        if one.detached or other.detached:
            return  # How far a stream gets depends on the clock.
        made_calls = "calls.0.request" in in_a or "calls.0.request" in in_b
        if made_calls and self._mixed and len(self._a.nodes[one.node].visits) > 1:
            yield one.started_at, not_compared("calls", "GaP overwrites the calls of a loop")
        elif made_calls:
            yield from self._in_calls(one, in_a, other, in_b)
        yield from self._in_child_runs(one, other)
        yield from self._in_slots(in_a.get("output"), in_b.get("output"), "output")
        if one.error and other.error and not self._mixed:
            yield from _in_texts(_ended_at(one), one.error, other.error, "error")

    def _in_child_runs(self, one: Visit, other: Visit) -> Iterator[_Timed]:
        at = _ended_at(one)
        for index, (x, y) in enumerate(zip_longest(self._a.child_runs(one), self._b.child_runs(other))):
            where = f"child_runs.{index}"
            if not (x and y and x.workflow == y.workflow):
                yield at, Mismatch(where, *(each.workflow if each else ABSENT for each in (x, y)))
            elif not (x.folder and y.folder):
                yield at, not_compared(where, "its trace is not inside this one")
            else:
                yield from ((at, found) for found in self._in_traces(x.folder, y.folder, where))

    def _in_traces(self, x: Path, y: Path, where: str) -> Iterator[Mismatch]:
        try:
            a, b = open_trace(x), open_trace(y)
        except BadInput as fault:
            yield not_compared(where, str(fault))
            return
        if a.nodes.keys().isdisjoint(b.nodes):
            yield Mismatch(where, str(x), str(y), "they have no node in common")
            return
        inner = diff_traces(a, b, self._comparer)
        self.has_streams |= inner.has_streams
        for unknown in inner.not_compared:
            yield not_compared(f"{where}({unknown.address}).{unknown.where}", unknown.why)
        for first in inner.differences[:1]:
            place = f"{where}({first.address or a.name}).{first.where or first.kind}"
            yield Mismatch(place, first.a, first.b, first.remark)

    def _in_calls(self, one: Visit, in_a: _Slots, other: Visit, in_b: _Slots) -> Iterator[_Timed]:
        pairs = zip_longest(self._calls(self._a, one, in_a), self._calls(self._b, other, in_b))
        for index, (x, y) in enumerate(pairs):
            where = f"calls.{index}"
            if x and y:
                call, named = x.call, f"{where}({x.call.tool})"
                yield from _in_texts(x.request.at, call.tool, y.call.tool, f"{where}.tool")
                yield from self._in_slots(x.request, y.request, f"{named}.request")
                if not (call.error or y.call.error):
                    yield from self._in_slots(x.response, y.response, f"{named}.response")
                yield from _in_texts(
                    call.finished_at or x.request.at, call.error, y.call.error, f"{named}.error"
                )
            elif one.status == other.status:
                yield (
                    _ended_at(one),
                    Mismatch(where, *(each.call.tool if each else ABSENT for each in (x, y))),
                )

    def _calls(self, trace: Trace, visit: Visit, slots: _Slots) -> Iterator[_PlacedCall]:
        for number, call in enumerate(trace.details(visit, values=False).calls):
            if not (self._mixed and call.error):  # GaP omits the calls that raised.
                yield _PlacedCall(
                    call, slots[f"calls.{number}.request"], slots.get(f"calls.{number}.response")
                )

    def _in_slots(self, x: Slot | None, y: Slot | None, where: str) -> Iterator[_Timed]:
        if x is None or y is None:
            return
        try:
            for found in self._in_values(x, y, where):
                yield x.at, found
        except BadInput as fault:
            yield x.at, not_compared(where, str(fault))

    def _in_values(self, x: Slot, y: Slot, where: str) -> Iterator[Mismatch]:
        a, b = self._a.value(x), self._b.value(y)
        # GaP has no event for a value, so it has a slot even where a visit had none.
        is_foreign = None in (self._a.format_version, self._b.format_version)
        has_none = where != "inputs" and "error" in (x.visit.status, y.visit.status)
        if is_foreign and not (a and b) and (has_none or self._a.nodes[x.visit.node].type in UNTRACKED_TYPES):
            return
        yield from self._comparer.in_values(a, b, where)


def _in_texts(at: float, a: object, b: object, where: str) -> Iterator[_Timed]:
    if str(a) != str(b):
        yield at, Mismatch(where, a and str(a), b and str(b))
