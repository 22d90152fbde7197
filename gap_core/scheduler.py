"""The super-step scheduler.

What runs next depends only on the routes chosen so far. `Plan.advance` works that out, and each `Step`
remembers the answer, so a run that takes a known route does little but call its nodes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from gap_core.errors import NodeExecutionError, PipelineError, StepLimitExceeded, describe
from gap_core.findings import listing
from gap_core.flow import Flow
from gap_core.kinds import Action
from gap_core.model import END, START, Graph, Node

if TYPE_CHECKING:
    from gap_core.context import Frame, Scope

NODE_FAULTS = (Exception, SystemExit)
"""What counts as a node's own failure, as opposed to a halt of the run."""


@attrs.define(eq=False, weakref_slot=False)
class PlanNode:
    name: str
    node: Node
    action: Action
    arguments: Callable[[Frame], Any]
    run: Callable[[Frame, Any], Any]
    """A visit is `run(frame, arguments(frame))`."""
    choose: Callable[[Frame, Any], Hashable] | None
    """From its output to the target of its conditional edge, or to a `StoodIn`."""

    def failure(self, frame: Frame, cause: BaseException, suffix: str = "") -> BaseException:
        if self.action.contains_nodes and isinstance(cause, PipelineError):
            return cause
        return NodeExecutionError(self.node.id + suffix, cause, frame.run.secrets.scrub(describe(cause)))

    def visit(self, frame: Frame) -> Any:
        try:
            return self.run(frame, self.arguments(frame))
        except NODE_FAULTS as cause:
            raise self.failure(frame, cause)  # noqa: B904 - `failure` keeps the cause


class Arrival(NamedTuple):
    source: str
    target: str
    conditional: bool


class StoodIn(NamedTuple):
    """The choice of a node that ran others as copies: those nodes, and the conditional edges they took."""

    nodes: tuple[str, ...]
    taken: tuple[Arrival, ...]


@attrs.define(eq=False, weakref_slot=False)
class Step:
    """The state of a scope as a super-step begins. One with no `nodes` is the scope's last."""

    nodes: tuple[PlanNode, ...]
    waiting: tuple[tuple[str, int], ...]
    """Each node that an edge has reached but that cannot run yet, with the bits of those edges' sources."""
    completed: int
    forget: tuple[str, ...]
    """The nodes that lose their outputs now, because a new pass begins."""
    terminals: tuple[str, ...]
    """The nodes whose edge has reached END."""
    skipped: Arrival | None
    end: PlanNode | None
    only: PlanNode | None
    following: dict[Hashable, Step]


class Plan:
    """One compiled scope. Any number of runs may walk it at once."""

    def __init__(self, graph: Graph, flow: Flow, nodes: dict[str, PlanNode], step_cap: int) -> None:
        self.graph = graph
        self.nodes = nodes
        self.step_cap = step_cap
        self.place = f"subgraph {graph.path[-1]!r}" if graph.path else "the workflow"
        self._flow = flow
        self._loops = not graph.path
        self._bits, self._onward = flow.marks()
        self._marked = list(self._bits)
        self._static: dict[str, list[str]] = {}
        for source, target in graph.edges:
            if source == START or target not in nodes[source].action.copies_only:
                self._static.setdefault(source, []).append(target)
        self._begin()

    def _begin(self) -> None:
        # Parallel branches that each choose can make very many states, so the memory of them is bounded.
        self._room = 10_000 + 4 * len(self.nodes)
        self._known: dict[Hashable, Step] = {}
        self.first = self._settle({}, self._static_edges(START), 0, (), None)

    def _static_edges(self, source: str) -> list[Arrival]:
        return [Arrival(source, target, False) for target in self._static.get(source, ())]

    def advance(self, step: Step, choice: Any) -> Step:
        """The step that follows when `step`'s nodes have completed and made `choice`."""
        if step.end:
            following = Step((), (), 0, (), (), None, step.end, None, {})
        else:
            completed, copied, fired = step.completed, set[str](), []
            for node, chosen in zip(step.nodes, (choice,) if step.only else choice, strict=True):
                finished = [node.name]
                if isinstance(chosen, StoodIn):
                    finished += chosen.nodes
                    copied.update(chosen.nodes)
                for name in finished:
                    completed |= self._bits.get(name, 0)
                    fired += self._static_edges(name)
                if chosen is not None:
                    fired += (
                        chosen.taken if isinstance(chosen, StoodIn) else [Arrival(node.name, chosen, True)]
                    )

            waiting = {name: sources for name, sources in step.waiting if name not in copied}
            arrivals, skipped = [], step.skipped
            for arrival in fired:
                again = self._bits.get(arrival.target, 0) & completed
                if arrival.target in copied or (again and not (arrival.conditional and self._loops)):
                    skipped = arrival
                else:
                    arrivals.append(arrival)
            following = self._settle(waiting, arrivals, completed, step.terminals, skipped)
        step.following[choice] = following
        self._room -= 1
        if self._room < 0:
            self._begin()
        return following

    def _settle(
        self,
        live: dict[str, int],
        arrivals: list[Arrival],
        completed: int,
        terminals: tuple[str, ...],
        skipped: Arrival | None,
    ) -> Step:
        """Start the new passes that are due, then sort the arrivals into those that run and those that wait."""
        ended = [arrival.source for arrival in arrivals if arrival.target == END]
        terminals = tuple(dict.fromkeys((*terminals, *ended)))
        bits, forget = self._bits, list[str]()
        for source, target, _ in arrivals:
            if target != END:
                # A source with no bit lies in no loop. It counts as -1, which no new pass can clear.
                live[target] = live.get(target, 0) | bits.get(source, -1)
        ready = self._ready(live, completed)
        # A larger bit comes earlier in the graph, so an outer loop goes before those inside it.
        heads = [name for name in live if bits.get(name, 0) & completed]
        for head in sorted(heads, key=bits.__getitem__, reverse=True):
            stale = self._onward[head]
            # The old pass's other branches run on first: they still need the outputs that would be lost.
            if bits[head] & completed and not any(bits.get(name, 0) & stale for name in ready):
                forget += self._names(stale & completed)
                completed &= ~stale
                live = {
                    name: kept
                    for name, sources in live.items()
                    if (kept := sources if name == head else sources & ~stale)
                }
                ready = self._ready(live, completed)

        starting = set(ready)
        waiting = tuple(entry for entry in live.items() if entry[0] not in starting)
        state = (tuple(ready), waiting, completed, tuple(forget), terminals, skipped)
        step = self._known.get(state)
        if step is None:
            nodes, end = self._without_ends([self.nodes[name] for name in ready])
            only = nodes[0] if len(nodes) == 1 else None
            step = self._known[state] = Step(nodes, *state[1:], end, only, {})
        return step

    def _ready(self, live: dict[str, int], completed: int) -> list[str]:
        """The targets that may run now. A join waits while another live node can still reach it."""
        reachable = 0
        for name in live:
            reachable |= self._onward.get(name, 0) & ~self._bits.get(name, 0)
        return [
            name
            for name in live
            if not (bit := self._bits.get(name, 0)) & completed
            and not (bit & reachable and self._joins(name))
        ]

    def _joins(self, name: str) -> bool:
        return len(self._flow.predecessors[name]) > 1 and self.nodes[name].action.ends_run != "failure"

    def _names(self, mask: int) -> Iterable[str]:
        return (self._marked[index] for index, digit in enumerate(bin(mask)[:1:-1]) if digit == "1")

    @staticmethod
    def _without_ends(nodes: list[PlanNode]) -> tuple[tuple[PlanNode, ...], PlanNode | None]:
        ends = [node for node in nodes if node.action.ends_run]
        for end in ends:
            if end.action.ends_run == "failure":
                return (), end
        return tuple(node for node in nodes if not node.action.ends_run), ends[0] if ends else None


def run_scope(scope: Scope) -> Step:
    """Run a scope until it reaches END or an end node, and return its last step."""
    plan, outputs, token = scope.plan, scope.outputs, scope.cancel_token
    step, steps_left = plan.first, plan.step_cap
    passes: dict[tuple[str, ...], int] = {}
    try:
        while step.nodes:
            if token.reason is not None or not steps_left:
                token.raise_if_set()
                raise _runaway(scope, passes)
            steps_left -= 1
            if node := step.only:
                try:
                    outputs[node.name] = output = node.run(scope, node.arguments(scope))
                except NODE_FAULTS as cause:
                    raise node.failure(scope, cause)  # noqa: B904 - `failure` keeps the cause
                choice = node.choose and node.choose(scope, output)
            else:
                choice = _run_together(scope, step.nodes)
            step = step.following.get(choice) or plan.advance(step, choice)
            if step.forget:
                passes[step.forget] = passes.get(step.forget, 0) + 1
                for name in step.forget:
                    outputs.pop(name, None)
        if not (step.terminals or step.end):
            raise _ran_dry(plan, step)
    except BaseException as fault:
        scope.escalate(fault)
        raise
    finally:
        if scope.kept:
            scope.end_kept()
    return step


def _run_together(scope: Scope, nodes: tuple[PlanNode, ...]) -> Hashable:
    outputs = scope.outputs
    outputs.update({node.name: node.visit(scope) for node in nodes if node.action.instant})
    slow = [node for node in nodes if not node.action.instant]
    outputs.update(
        zip([node.name for node in slow], scope.side_by_side([node.visit for node in slow]), strict=True)
    )
    return tuple([node.choose and node.choose(scope, outputs[node.name]) for node in nodes])


def _ran_dry(plan: Plan, step: Step) -> PipelineError:
    goal = "END" if plan.graph.path else "an end node"
    problem = f"Nothing is left to run in {plan.place}, and it has not reached {goal}."
    if edge := step.skipped:
        rule = "Nothing runs twice in a subgraph" if plan.graph.path else "Only a conditional edge can loop"
        return PipelineError(
            f"{problem} The edge {edge.source!r} -> {edge.target!r} was skipped, as {edge.target!r} "
            f"had completed. {rule}."
        )
    return PipelineError(f"{problem} Give every route a way there.")


def _runaway(scope: Scope, passes: dict[tuple[str, ...], int]) -> StepLimitExceeded:
    # A node has run once for each time that it lost its output, and once more if it holds one now.
    visits = Counter(scope.outputs.keys() & set().union(*passes))
    for lost, count in passes.items():
        visits.update(dict.fromkeys(lost, count))
    cycle = [f"{name} x{visits[name]}" for name in scope.plan.graph.nodes if name in visits]
    return StepLimitExceeded(
        f"More than {scope.plan.step_cap:,} super-steps ran in {scope.plan.place}. "
        + (f"The cycle and its visits: {listing(cycle)}. Check how it exits, or r" if cycle else "R")
        + "aise node_visit_cap (GAP_ITERATION_CAP)."
    )
