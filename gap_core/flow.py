"""The shape of one scope's edges: what can be reached, in what order, and which edges loop back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from gap_core.model import START, Graph


class Flow:
    """Edges to undeclared nodes are left out, so that a faulty graph can be analysed too."""

    def __init__(self, graph: Graph, handoffs: Mapping[str, Iterable[str]]) -> None:
        self._graph = graph
        pairs: list[tuple[str, str]] = list(graph.edges)
        pairs += [
            (name, to) for name, branch in graph.conditional_edges.items() for to in branch.mapping.values()
        ]
        handed = [(name, to) for name, targets in handoffs.items() for to in targets]
        self.handed_to = {target for _, target in handed}
        self.successors: dict[str, list[str]] = {name: [] for name in (START, *graph.nodes)}
        self.predecessors: dict[str, list[str]] = {name: [] for name in self.successors}
        for source, target in dict.fromkeys(pairs + handed):
            if source in self.successors and target in graph.nodes:
                self.successors[source].append(target)
                self.predecessors[target].append(source)

        self.back_edges: set[tuple[str, str]] = set()
        self._entered: dict[str, int] = {}
        self._left: dict[str, int] = {}
        self._search(START)
        self.reachable = set(self._entered)
        for name in graph.nodes:
            if name not in self._entered:
                self._search(name)

    def _search(self, root: str) -> None:
        entered, left, successors = self._entered, self._left, self.successors
        entered[root] = len(entered)
        stack = [(root, iter(successors[root]))]
        while stack:
            name, targets = stack[-1]
            for target in targets:
                if target not in entered:
                    entered[target] = len(entered)
                    stack.append((target, iter(successors[target])))
                    break
                if target not in left:
                    self.back_edges.add((name, target))
            else:
                left[name] = len(left)
                stack.pop()

    @cached_property
    def order(self) -> list[str]:
        """Every node, each before all that follow it."""
        return list(reversed(self._left))

    def forward(self, name: str) -> list[str]:
        """The successors of a node, less those that it loops back to."""
        return [target for target in self.successors[name] if (name, target) not in self.back_edges]

    def precedes(self, first: str, second: str) -> bool:
        """Whether edges lead from `first` to `second` without looping back."""
        if self._left[second] >= self._left[first]:
            return False
        # The search itself came that way, which settles most questions with no table.
        return self._entered[first] < self._entered[second] or bool(
            self._followers[first] >> self._left[second] & 1
        )

    @cached_property
    def _followers(self) -> dict[str, int]:
        """For each node, a bit for each that it precedes, at that one's place in `_left`."""
        followers = dict.fromkeys(self._left, 0)
        for name in self._left:
            for target in self.forward(name):
                followers[name] |= followers[target] | 1 << self._left[target]
        return followers

    @cached_property
    def _dominators(self) -> dict[str, int]:
        """For each node, a bit for each that lies on every route to it, at that one's place in `_left`."""
        dominators, changed = {**dict.fromkeys(self._left, -1), START: 0}, True
        while changed:
            changed = False
            for name in self.order:
                for target in self.successors[name]:
                    common = dominators[target] & (dominators[name] | 1 << self._left[name])
                    changed |= common != dominators[target]
                    dominators[target] = common
        return dominators

    def reached_from(self, roots: Iterable[str]) -> set[str]:
        """The nodes at the end of one or more edges from `roots`, loops included."""
        found: set[str] = set()
        pending = list(roots)
        while pending:
            fresh = [to for to in self.successors[pending.pop()] if to not in found]
            found.update(fresh)
            pending += fresh
        return found

    def can_run_before(self, first: str, second: str, *, or_with: bool = False) -> bool:
        """Whether `first` can hold an output when `second` starts; `or_with` allows the same super-step."""
        if first == second:
            return False
        if self.precedes(first, second) or first not in self.reachable or second not in self.reachable:
            return True
        if self.precedes(second, first):
            # Only a cycle with two ways in lets the later node run first.
            return (
                bool(self.back_edges)
                and not self._dominators[first] >> self._left[second] & 1
                and second in self.reached_from([first])
            )
        earliest, latest = self._steps
        return bool(self.back_edges) or earliest[first] < latest[second] + or_with

    def by_earliest_step(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: self._steps[0].get(name, 0))

    def first_to_run_before(self, names: Iterable[str], second: str) -> str | None:
        """The first of `names`, which `by_earliest_step` has sorted, that can run before `second`."""
        earliest, latest = self._steps
        for name in names:
            if self.can_run_before(name, second):
                return name
            if not self.back_edges and earliest.get(name, 0) >= latest.get(second, len(self._left)):
                break
        return None

    @cached_property
    def _steps(self) -> tuple[dict[str, int], dict[str, int]]:
        earliest, latest = {START: 0}, {START: 0}
        for name in filter(self.reachable.__contains__, self.order):
            for target in self.forward(name):
                earliest[target] = min(earliest.get(target, len(self.order)), earliest[name] + 1)
                latest[target] = max(latest.get(target, 0), latest[name] + 1)
        return earliest, latest

    def chosen_ways_to(self, goals: set[str]) -> set[str]:
        """The nodes that a conditional edge leads to, and that cannot but lead to a goal; with those on the way."""
        branches = self._graph.conditional_edges
        if not (goals and branches):
            return set()
        static: dict[str, list[str]] = {}
        for source, target in self._graph.edges:
            static.setdefault(source, []).append(target)
        bound = set(goals)
        for name in self._left:  # A node's successors come before it, except the head of a loop.
            choices = branches[name].mapping.values() if name in branches else ()
            if not bound.isdisjoint(static.get(name, ())) or (choices and bound.issuperset(choices)):
                bound.add(name)
        chosen = bound.intersection(to for branch in branches.values() for to in branch.mapping.values())
        return chosen | (bound & self.reached_from(chosen))

    def marks(self) -> tuple[dict[str, int], dict[str, int]]:
        """A bit for each node that an edge can find completed, and for every node the bits from it onward.

        Those nodes are the joins and all that follows the head of a loop. A plain chain has none, which
        keeps the scheduler's states small.
        """
        heads = {target for _, target in self.back_edges}
        marked = self.reached_from(heads) | {
            n for n, sources in self.predecessors.items() if len(sources) > 1
        }
        bits: dict[str, int] = {}
        onward: dict[str, int] = {}
        for name in self._left if marked else ():
            mask = 0
            if name in marked:
                mask = bits[name] = 1 << len(bits)
            for target in self.successors[name]:
                mask |= onward.get(target, 0)  # The head of a loop has no entry yet, so it adds nothing.
            onward[name] = mask
        return bits, onward
