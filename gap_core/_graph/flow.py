"""The shape of one scope's edges: what can be reached, in what order, and which edges loop back."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from gap_core.model import END, START, Graph


class Flow:
    """Edges to undeclared nodes are left out, so that a faulty graph can be analysed too."""

    def __init__(
        self,
        graph: Graph,
        handoffs: Mapping[str, Iterable[str]],
        runners: Mapping[str, str],
        ends: Mapping[str, str],
    ) -> None:
        self._graph = graph
        self.handoffs = handoffs
        """The nodes that each node may run as copies."""
        self.runners = runners
        """For each node that is run as a part of another, that other."""
        self.ends = ends
        """The status of each end node."""
        pairs: list[tuple[str, str]] = list(graph.edges)
        pairs += [
            (name, to) for name, edge in graph.conditional_edges.items() for to in edge.mapping.values()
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
    def forward(self) -> dict[str, list[str]]:
        """The successors of each node, less those that it loops back to."""
        forward = self.successors.copy() if self.back_edges else self.successors
        for source, head in self.back_edges:
            forward[source] = [target for target in forward[source] if target != head]
        return forward

    def place_of(self, name: str) -> str:
        """The node whose visit this one runs in: itself, unless it is only ever a part of another."""
        passed = {name}
        while name in self.runners and name not in self.reachable and self.runners[name] not in passed:
            passed.add(name := self.runners[name])
        return name

    def precedes(self, first: str, second: str) -> bool:
        """Whether edges lead from `first` to `second` without looping back."""
        pending, seen = [first], set()
        while pending:
            name = pending.pop()
            # The search leaves a node after all that follow it, and it came this way if it entered it earlier.
            if self._left[name] > self._left[second] and name not in seen:
                if self._entered[name] < self._entered[second] or second in self.forward[name]:
                    return True
                seen.add(name)
                pending += self.forward[name]
        return False

    def reached_from(self, roots: Iterable[str]) -> set[str]:
        """The nodes at the end of one or more edges from `roots`, loops included."""
        return closure(roots, self.successors)

    def leading_to(self, goals: Collection[str]) -> set[str]:
        """The goals, and the nodes from which edges lead to one."""
        return closure(goals, self.predecessors).union(goals)

    def can_run_before(self, first: str, second: str, *, or_with: bool = False) -> bool:
        """Whether `first` can hold an output when `second` starts; `or_with` allows the same super-step."""
        if first == second:
            return False
        if self.precedes(first, second) or first not in self.reachable or second not in self.reachable:
            return True
        loops = [
            (end, head) for end, head in self.back_edges if head == second or self.precedes(head, second)
        ]
        if not self.precedes(second, first):
            earliest, latest = self.steps
            if earliest[first] < latest[second] + or_with:
                return True
            if any(not self.precedes(head, first) for _, head in loops):
                return True  # That loop can delay `second` for any number of steps.
        # A new pass clears the output, so an edge back counts only if it is the first way into its target.
        return any(self._passes_before(first, end, head) for end, head in loops)

    def _passes_before(self, first: str, end: str, head: str) -> bool:
        """Whether some route passes `first` and then `end` before it has been to `head`."""

        def onward(root: str) -> set[str]:
            return closure([root], self.successors, lambda name: name != head)

        return first in onward(START) and (end == first or end in onward(first))

    @cached_property
    def steps(self) -> tuple[dict[str, int], dict[str, int]]:
        """The earliest and the latest super-step in which each reachable node can first run, if nothing loops."""
        earliest, latest = {START: 0}, {START: 0}
        for name in filter(self.reachable.__contains__, reversed(self._left)):
            for target in self.forward[name]:
                earliest[target] = min(earliest.get(target, len(self._left)), earliest[name] + 1)
                latest[target] = max(latest.get(target, 0), latest[name] + 1)
        return earliest, latest

    def ways_to_failure(self, exits: Collection[str] = ()) -> set[tuple[str, str]]:
        """The conditional edges after which a route can only end at a failure end, or at one of `exits`.

        A loop that watches for failure is such a route too. It counts only if it is chosen over a way to success.
        """
        choices = {name: edge.mapping.values() for name, edge in self._graph.conditional_edges.items()}
        failures = {*exits, *(name for name, status in self.ends.items() if status == "failure")}
        if not (failures and choices):
            return set()
        at_end = {source for source, target in self._graph.edges if target == END}
        at_end |= {name for name, targets in choices.items() if END in targets}
        can_succeed = self.leading_to(self.ends.keys() - failures)
        failing = self.leading_to(failures) - can_succeed - self.leading_to(at_end - failures)
        failing_soon = failing - self.leading_to({head for _, head in self.back_edges})
        return {
            (name, target)
            for name, targets in choices.items()
            for target in (failing_soon if can_succeed.isdisjoint(targets) else failing).intersection(targets)
        }

    @cached_property
    def joins(self) -> set[str]:
        """Where edges meet. A node that is run as copies never waits, so those after it do in its place."""
        meeting = {name for name, sources in self.predecessors.items() if len(sources) > 1}
        return meeting.union(*(self.successors[name] for name in meeting & self.handed_to))


def closure(
    roots: Iterable[str],
    neighbours: Mapping[str, list[str]],
    within: Callable[[str], bool] = lambda name: True,
) -> set[str]:
    """The nodes that lie one or more steps from `roots`, by way of those that `within` accepts."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        fresh = [name for name in neighbours[pending.pop()] if name not in found and within(name)]
        found.update(fresh)
        pending += fresh
    return found
