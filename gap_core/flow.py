"""The shape of one scope's edges: what can be reached, in what order, and which edges loop back."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from gap_core.model import END, START, Graph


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
    def _has_cycle_with_two_ways_in(self) -> bool:
        """Whether some edge loops back to a node that not every route to that edge has passed."""
        loops = [(source, head) for source, head in self.back_edges if source in self.reachable]
        bits = {head: 1 << index for index, head in enumerate({head for _, head in loops})}
        passed = {START: 0}
        for name in filter(self.reachable.__contains__, self.order):
            passed[name] |= bits.get(name, 0)
            for target in self.forward(name):
                passed[target] = passed.get(target, -1) & passed[name]
        return any(not passed[source] & bits[head] for source, head in loops)

    def reached_from(self, roots: Iterable[str]) -> set[str]:
        """The nodes at the end of one or more edges from `roots`, loops included."""
        return _closure(roots, self.successors)

    def leading_to(self, goals: Collection[str]) -> set[str]:
        """The goals, and the nodes from which edges lead to one."""
        return _closure(goals, self.predecessors).union(goals)

    def can_run_before(self, first: str, second: str, *, or_with: bool = False) -> bool:
        """Whether `first` can hold an output when `second` starts; `or_with` allows the same super-step."""
        if first == second:
            return False
        if self.precedes(first, second) or first not in self.reachable or second not in self.reachable:
            return True
        if self.precedes(second, first):
            # Otherwise only a loop could bring the run back, and its new pass would clear that output.
            return self._has_cycle_with_two_ways_in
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

    def ways_to_failure(self, failures: Collection[str], successes: Collection[str]) -> set[tuple[str, str]]:
        """The conditional edges after which a route can only end at one of `failures`.

        A loop that watches for failure is such a route too. It counts only if it is chosen over a way to success.
        """
        choices = {name: branch.mapping.values() for name, branch in self._graph.conditional_edges.items()}
        if not (failures and choices):
            return set()
        at_end = [source for source, target in self._graph.edges if target == END]
        at_end += [name for name, targets in choices.items() if END in targets]
        hopeful = self.leading_to(successes)
        failing = self.leading_to(failures) - hopeful - self.leading_to(at_end)
        failing_soon = failing - self.leading_to({head for _, head in self.back_edges})
        return {
            (name, target)
            for name, targets in choices.items()
            for target in (failing_soon if hopeful.isdisjoint(targets) else failing).intersection(targets)
        }

    @cached_property
    def joins(self) -> set[str]:
        """Where edges meet. A node that is run as copies never waits, so those after it do in its place."""
        meeting = {name for name, sources in self.predecessors.items() if len(sources) > 1}
        return meeting.union(*(self.successors[name] for name in meeting & self.handed_to))

    def marks(self) -> tuple[dict[str, int], dict[str, int]]:
        """A bit for each node that an edge can find completed, and for every node the bits from it onward.

        Those nodes are the joins and all that follows the head of a loop. A plain chain has none, which
        keeps the scheduler's states small.
        """
        heads = {target for _, target in self.back_edges}
        marked = self.reached_from(heads) | self.joins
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


def _closure(roots: Iterable[str], neighbours: Mapping[str, list[str]]) -> set[str]:
    found: set[str] = set()
    pending = list(roots)
    while pending:
        fresh = [name for name in neighbours[pending.pop()] if name not in found]
        found.update(fresh)
        pending += fresh
    return found
