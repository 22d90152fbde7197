"""The pass of its loop that each visit ran in. A node's own count of visits is wrong once it has missed a pass."""

from __future__ import annotations

from collections import Counter, defaultdict

from gap_trace.layout import START
from gap_trace.reader import Visit
from gap_trace.viz.run.placement import Placement
from gap_trace.viz.views.outline import Scope

_Passes = tuple[tuple[str, int], ...]
"""For each loop around a visit, the outermost first: the node at its head, and the number of the pass."""


class _Loops:
    def __init__(self, scope: Scope) -> None:
        self.predecessors: dict[str, list[str]] = defaultdict(list)
        successors: dict[str, list[str]] = defaultdict(list)
        for arrow in scope.arrows.values():
            self.predecessors[arrow.target].append(arrow.source)
            successors[arrow.source].append(arrow.target)
        self.bodies: dict[str, set[str]] = {}
        """By the node at its head, which an edge leads back to."""
        path, seen = {START: iter(successors[START])}, {START}
        while path:
            name = next(reversed(path))
            target = next(path[name], None)
            if target is None:
                del path[name]
            elif target in path:
                self._add_way_back(name, target)
            elif target not in seen:
                seen.add(target)
                path[target] = iter(successors[target])
        self.members = {name for body in self.bodies.values() for name in body}

    def _add_way_back(self, source: str, head: str) -> None:
        body, waiting = self.bodies.setdefault(head, {head}), [source]
        while waiting:
            if (name := waiting.pop()) not in body:
                body.add(name)
                waiting += self.predecessors[name]


def passes_of(placement: Placement) -> dict[Visit, str]:
    """`2`, or `2.3` in a loop inside a loop. A loop that made only one pass has no number."""
    loops = {name: _Loops(scope) for name, scope in placement.outline.scopes.items()}
    found: dict[Visit, str] = {}
    for visits in placement.runs_of_scopes():
        if (own := loops[placement.scope(visits[0]).name]).bodies:
            found |= _in_one_scope(visits, own, placement)
    return found


def _in_one_scope(visits: list[Visit], loops: _Loops, placement: Placement) -> dict[Visit, str]:
    passes: dict[Visit, _Passes] = {}
    earlier: dict[str, list[Visit]] = defaultdict(list)
    most: Counter[str] = Counter()
    for visit in visits:
        name = placement.box(visit).name
        if (parent := placement.parent(visit)) in passes:  # A copy, a monitor or a branch of a race.
            passes[visit] = passes[parent]
        else:
            candidates = (each for source in loops.predecessors[name] for each in earlier[source][-2:])
            ended = [each for each in candidates if _end_of(each) <= visit.started_at]
            before = passes[max(ended, key=_end_of)] if ended else ()
            counts = {
                head: n for head, n in before if name in loops.bodies[head] or name not in loops.members
            }
            if name in loops.bodies:
                counts[name] = counts.get(name, 0) + 1
                most[name] = max(most[name], counts[name])
            passes[visit] = tuple(counts.items())
        earlier[name].append(visit)

    def label(visit: Visit) -> str:
        name = placement.box(visit).name
        # What follows a loop is in no pass, unlike a branch that leaves it while it goes on.
        went_on = any(number < most[head] for head, number in passes[earlier[name][0]])
        is_inside = name in loops.members or went_on
        return ".".join(str(number) for head, number in passes[visit] if is_inside and most[head] > 1)

    return {visit: text for visit in visits if (text := label(visit))}


def _end_of(visit: Visit) -> float:
    return float("inf") if visit.finished_at is None else visit.finished_at
