"""Which nodes run in each super-step: the rules for joins, loops and end nodes.

The steps depend only on the choices that nodes make. So a plan remembers those that `Progress` has worked out,
and a run on a known route does little but visit its nodes.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import attrs

from gap_core._engine.visits import Choice, Edge, PlanNode, StoodIn
from gap_core._graph.flow import closure
from gap_core.errors import PipelineError
from gap_core.extensions import Setup
from gap_core.findings import listing
from gap_core.model import END, START, Graph, Subgraph

CANCELLED = StoodIn((), (("", ""),))
"""In place of the choice of a node that did not complete."""


@attrs.define(eq=False, weakref_slot=False)
class Step:
    """One super-step. One with no `nodes` is its scope's last."""

    nodes: tuple[PlanNode, ...] = ()
    forget: Collection[str] = ()
    """The nodes that lose their outputs first, because a new pass of a loop begins."""
    failing: bool = False
    """Whether the scope can now only end in failure."""
    end: PlanNode | None = None
    """The end node that the scope has ended at."""
    terminals: tuple[str, ...] = ()
    """In the last step, the nodes whose edge has reached END."""
    skipped: Edge | None = None
    """The latest edge that led to a completed node, to explain a scope that has nothing left to run."""
    only: PlanNode | None = None
    """Its node, if it has just one."""
    history: tuple[Any, Hashable] | None = None
    """The history of the step before, and the choices that were made in it."""
    following: dict[Hashable, Step] = attrs.field(factory=dict, repr=False)
    """The next step, for each tuple of choices that has been seen."""

    def end_node(self) -> PlanNode:
        """Where a workflow's last step has ended."""
        if self.end is None:
            raise PipelineError(
                f"The run ended at {listing(self.terminals)}, whose edge leads to END. "
                "At the top level, every route must lead to a node of type 'end'."
            )
        return self.end


class Plan:
    """One compiled scope. Any number of runs may go through it at once."""

    def __init__(
        self, graph: Graph, setup: Setup, nodes: dict[str, PlanNode], failures: Collection[str]
    ) -> None:
        self.graph, self.nodes, self.flow, self.step_cap = graph, nodes, setup.flow(graph), setup.step_cap
        self.in_subgraph = isinstance(graph, Subgraph)
        self.place = (
            f"{'subgraph' if self.in_subgraph else 'the workflow of'} {graph.id!r}"
            if graph.id
            else "the workflow"
        )
        self.launches = any(node.launch for node in nodes.values())
        self.failure_ends = {name for name, status in self.flow.ends.items() if status == "failure"}
        self.ways_to_failure = self.flow.ways_to_failure(failures)
        self.may_pre_empt = bool(self.ways_to_failure or setup.workflow.owner_of(graph).subgraphs)
        """Whether a choice made in one of its nodes can lead to failure, and so cancel the others."""
        self.static: dict[str, list[Edge]] = {}
        copies_only = {
            (name, target)
            for name in self.flow.handoffs
            for wrapper in setup.wrappers_of(graph.nodes[name])
            for target in wrapper.copies_only(graph.nodes[name])
        }
        for edge in itertools.filterfalse(copies_only.__contains__, graph.edges):
            self.static.setdefault(edge[0], []).append(edge)
        self._room = 1000 + 2 * len(nodes)  # Loops and branches make any number of routes.
        self.first = Progress(self).step

    def resume(self, step: Step) -> Progress:
        """The progress of a run that has come to `step` by remembered ones."""
        history, made = step.history, []
        while history:
            history, choices = history
            made.append(choices)
        progress = Progress(self)
        for choices in reversed(made):
            progress.advance(choices)
        return progress

    def remember(self, step: Step, choices: Hashable, following: Step) -> None:
        if self._room > 0:
            self._room -= 1 + (len(following.nodes) + len(following.forget)) // 16
            following.history = step.history, choices
            step.following[choices] = following

    def leads_to_failure(self, name: str, choice: Choice) -> bool:
        return not self.ways_to_failure.isdisjoint(_conditional_edges(name, choice))


def _conditional_edges(name: str, choice: Choice) -> Sequence[Edge]:
    return choice.taken if isinstance(choice, StoodIn) else () if choice is None else [(name, choice)]


class Progress:
    """One run's way through one scope. It takes time in proportion to the nodes and edges that it passes."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._flow = plan, plan.flow
        self._waiting: dict[str, tuple[int, set[str]]] = {}
        """The nodes that edges have reached and that have not started: in what order, and from which sources."""
        self._clock = itertools.count()
        self._open_routes: dict[str, int] = {}
        """For each node, its predecessors that may still run, plus one each if it is waiting or running itself."""
        self._changed: set[str] = set()
        """The waiting nodes that may have become ready."""
        self._completed: set[str] = set()
        self._loop_heads: set[str] = set()
        """The completed nodes that are waiting again."""
        self._depth = self._flow.steps[1] if self._flow.back_edges else {}
        self._deepest = 0
        """A new pass has nothing to clear below this depth."""
        self._terminals: dict[str, None] = {}
        self._skipped: Edge | None = None
        self._success: PlanNode | None = None
        self._failing = False
        for edge in plan.static.get(START, ()):
            self._follow(edge)
        self.step = self._next_step()

    def advance(self, choices: Any) -> Step:
        """The step that follows once this one's nodes have made their choices. A lone node's needs no tuple."""
        nodes = self.step.nodes
        made = zip(nodes, [choices] if len(nodes) == 1 else choices, strict=True)
        chosen = {node.name: choice for node, choice in made if choice is not CANCELLED}
        copied = {name for choice in chosen.values() if isinstance(choice, StoodIn) for name in choice.nodes}
        self._completed.update(chosen, copied)
        for name in self._waiting.keys() & copied:
            self._drop(name)
        failing = {
            name: choice for name, choice in chosen.items() if self._plan.leads_to_failure(name, choice)
        }
        if failing and not self._failing:
            self._turn_to_failure(failing)
        else:
            for name, choice in chosen.items():
                self._follow_all(name, choice, copied)
        for node in nodes:
            self._count_routes(node.name, -1)
        self.step = self._next_step()
        return self.step

    def _turn_to_failure(self, failing: dict[str, Choice]) -> None:
        """Only the routes to failure go on. The other branches end here, however far timing has brought them."""
        self._failing, self._success = True, None
        self._terminals.clear()
        for name in list(self._waiting):
            self._drop(name)
        for name, choice in failing.items():
            for edge in _conditional_edges(name, choice):
                if edge in self._plan.ways_to_failure:
                    self._follow(edge, may_loop=True)

    def _follow_all(self, name: str, choice: Choice, copied: set[str]) -> None:
        sources = (name, *choice.nodes) if isinstance(choice, StoodIn) else (name,)
        for source in sources:
            for edge in self._plan.static.get(source, ()):
                self._follow(edge)
        for edge in _conditional_edges(name, choice):
            self._follow(edge, may_loop=edge[1] not in copied)

    def _follow(self, edge: Edge, may_loop: bool = False) -> None:
        source, target = edge
        if target == END:
            self._terminals[source] = None
        elif target in self._completed and (self._plan.in_subgraph or not may_loop):
            self._skipped = edge
        else:
            if target not in self._waiting:
                self._waiting[target] = next(self._clock), set()
                self._count_routes(target, +1)
            self._waiting[target][1].add(source)
            (self._loop_heads if target in self._completed else self._changed).add(target)

    def _drop(self, name: str) -> None:
        del self._waiting[name]
        self._loop_heads.discard(name)
        self._count_routes(name, -1)

    def _count_routes(self, root: str, change: int) -> None:
        """Add or remove a route to a node. If it was the first or the last, the same goes for its successors."""
        pending = [root]
        while pending:
            name = pending.pop()
            ways = self._open_routes[name] = self._open_routes.get(name, 0) + change
            if ways == max(change, 0):
                pending += self._flow.forward[name]
            elif ways == 1 and name in self._waiting:
                self._changed.add(name)

    def _ready(self) -> list[str]:
        """The nodes that may start. A join waits while anything else can still reach it, but a failure end never."""
        return [
            name
            for name in self._changed
            if name in self._waiting
            and name not in self._completed
            and (
                self._open_routes[name] == 1
                or name not in self._flow.joins
                or name in self._plan.failure_ends
            )
        ]

    def _next_step(self) -> Step:
        if self._success:
            # It has waited one step for the nodes beside it. Now it waits only for checks that need no new pass.
            for head in list(self._loop_heads):
                self._drop(head)
            if not any(map(self._open_routes.get, self._plan.failure_ends)):
                return Step(end=self._success)
        forget, nodes = self._begin_passes() if self._loop_heads else (), []
        for name in sorted(self._ready(), key=self._waiting.__getitem__):
            node = self._plan.nodes[name]
            if name in self._plan.failure_ends:
                return Step((), forget, failing=True, end=node)
            del self._waiting[name]
            if name in self._flow.ends:
                self._success = self._success or node
            else:
                nodes.append(node)
                self._deepest = max(self._deepest, self._depth.get(name, 0))
        self._changed.clear()
        if nodes:
            return Step(tuple(nodes), forget, self._failing, only=nodes[0] if len(nodes) == 1 else None)
        return Step((), forget, self._failing, self._success, tuple(self._terminals), self._skipped)

    def _begin_passes(self) -> list[str]:
        """Start a new pass at each loop's head that can have one, and return the nodes that are to run again."""
        depth, forget = self._depth, list[str]()
        outermost_first = sorted(self._loop_heads, key=lambda name: (depth.get(name, 0), name))
        for head in outermost_first:
            if head not in self._loop_heads:
                continue
            ready = self._ready()
            deepest = max([self._deepest, *(depth.get(name, 0) for name in ready)])
            stale = closure([head], self._flow.forward, lambda name: depth.get(name, 0) <= deepest) | {head}  # noqa: B023
            # The old pass's other branches run on first: they still need the outputs that would be lost.
            if stale.isdisjoint(ready):
                forget += stale & self._completed
                self._completed -= stale
                self._changed |= self._loop_heads & stale
                self._loop_heads -= stale
                for name, (_, sources) in list(self._waiting.items()):
                    if name != head:
                        sources -= stale
                    if not sources:
                        self._drop(name)
        return forget
