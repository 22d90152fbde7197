"""The super-step scheduler.

`run_scope` is the loop: run a step's nodes, then move to the step that their choices lead to. That step
depends only on the choices made so far, so `Plan.advance` works it out once, by the rules for joins, loops and
end nodes, and each `Step` remembers the answer. A run on a known route does little but call its nodes.

A set of nodes is held here as an int, with a bit for each node that `Flow.marks` gives one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from gap_core.errors import NODE_FAULTS, PipelineError, StepLimitExceeded
from gap_core.findings import listing
from gap_core.flow import Flow
from gap_core.kinds import Action
from gap_core.model import END, START, Graph, Node

if TYPE_CHECKING:
    from gap_core.context import Frame, Scope


@attrs.define(eq=False, weakref_slot=False)
class PlanNode:
    """A compiled node. A visit is `run(frame, arguments(frame))`."""

    name: str
    node: Node
    action: Action
    arguments: Callable[[Frame], Any]
    run: Callable[[Frame, Any], Any]
    choose: Callable[[Frame, Any], Hashable] | None
    """From its output to its choice: the target of its conditional edge, or a `StoodIn`."""

    def visit(self, frame: Frame) -> Any:
        try:
            return self.run(frame, self.arguments(frame))
        except NODE_FAULTS as cause:
            raise self.failure(frame, cause)  # noqa: B904 - `failure` keeps the cause

    def failure(self, frame: Frame, cause: BaseException, suffix: str = "") -> BaseException:
        if self.action.contains_nodes and isinstance(cause, PipelineError):
            return cause
        return frame.run.failure(self.node.id + suffix, cause)


class Arrival(NamedTuple):
    """An edge that has been followed."""

    source: str
    target: str
    conditional: bool


class StoodIn(NamedTuple):
    """The choice of a node that ran others as copies: those nodes, and the conditional edges they took."""

    nodes: tuple[str, ...]
    taken: tuple[Arrival, ...]


@attrs.define(unsafe_hash=True, weakref_slot=False)
class Step:
    """The state of a scope as a super-step begins. One with no `nodes` is the scope's last.

    Routes that come to equal steps share one, so that a loop makes no new ones.
    """

    nodes: tuple[PlanNode, ...] = ()
    end: PlanNode | None = None
    """The end node that has been reached."""
    waiting: tuple[tuple[str, int], ...] = ()
    """Each node that an edge has reached but that cannot run yet, with the sources of those edges."""
    completed: int = 0
    forget: tuple[str, ...] = ()
    """The nodes that lose their outputs now, because a new pass begins."""
    terminals: tuple[str, ...] = ()
    """The nodes whose edge has reached END."""
    skipped: Arrival | None = None
    """The last edge that led to a completed node, to explain a scope that runs dry."""
    doomed: bool = False
    """Whether a node has chosen a route that can only fail. No success end counts after that."""
    only: PlanNode | None = None
    """Its node, if it has just one."""
    following: dict[Hashable, Step] = attrs.field(factory=dict, eq=False, repr=False)
    """The next step, for each choice that has been seen."""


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
                outputs[node.name] = output = node.visit(scope)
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
    """Run the nodes of one step, and return their choices."""
    outputs = scope.outputs
    outputs.update({node.name: node.visit(scope) for node in nodes if node.action.instant})
    slow = [node for node in nodes if not node.action.instant]
    results = scope.side_by_side([node.visit for node in slow])
    outputs.update(zip([node.name for node in slow], results, strict=True))
    return tuple([node.choose and node.choose(scope, outputs[node.name]) for node in nodes])


class Plan:
    """One compiled scope. Any number of runs may walk it at once."""

    def __init__(self, graph: Graph, flow: Flow, nodes: dict[str, PlanNode], step_cap: int) -> None:
        self.graph = graph
        self.nodes = nodes
        self.step_cap = step_cap
        self.place = f"subgraph {graph.path[-1]!r}" if graph.path else "the workflow"
        self._may_loop = not graph.path
        self._bits, self._onward = flow.marks()
        self._marked = list(self._bits)
        failures, successes = (
            {name for name, node in nodes.items() if node.action.ends_run == status}
            for status in ("failure", "success")
        )
        self._joins = flow.joins - failures
        self._dooming = {Arrival(*edge, True) for edge in flow.ways_to_failure(failures, successes)}
        self._static: dict[str, list[str]] = {}
        for source, target in graph.edges:
            if source == START or target not in nodes[source].action.copies_only:
                self._static.setdefault(source, []).append(target)
        self._reset_memory()

    def _reset_memory(self) -> None:
        # Parallel branches that each choose can make very many states, so the memory of them is bounded.
        self._room = 10_000 + 4 * len(self.nodes)
        self._known: dict[Step, Step] = {}
        self.first = self._settle(Step(), self._static_edges(START))

    def advance(self, step: Step, choice: Any) -> Step:
        """The step that follows when `step`'s nodes have completed and made `choice`."""
        state, arrivals = self._follow_edges(step, (choice,) if step.only else choice)
        succeeded = step.end and not state.doomed
        following = Step(end=step.end) if succeeded else self._settle(state, arrivals)
        step.following[choice] = following
        self._room -= 1 + len(following.waiting) // 16
        if self._room < 0:
            self._reset_memory()
        return following

    def _static_edges(self, source: str) -> list[Arrival]:
        return [Arrival(source, target, False) for target in self._static.get(source, ())]

    def _follow_edges(self, step: Step, choices: Sequence[Any]) -> tuple[Step, list[Arrival]]:
        """The state once `step`'s nodes have completed, and the edges out of them that count."""
        completed, copied, fired = step.completed, set[str](), list[Arrival]()
        for node, chosen in zip(step.nodes, choices, strict=True):
            stood_in_for = chosen.nodes if isinstance(chosen, StoodIn) else ()
            copied.update(stood_in_for)
            for name in (node.name, *stood_in_for):
                completed |= self._bits.get(name, 0)
                fired += self._static_edges(name)
            if chosen is not None:
                fired += chosen.taken if isinstance(chosen, StoodIn) else [Arrival(node.name, chosen, True)]

        arrivals, skipped = [], step.skipped
        for arrival in fired:
            again = self._bits.get(arrival.target, 0) & completed
            if arrival.target in copied or (again and not (arrival.conditional and self._may_loop)):
                skipped = arrival
            else:
                arrivals.append(arrival)
        waiting = tuple(entry for entry in step.waiting if entry[0] not in copied)
        doomed = step.doomed or not self._dooming.isdisjoint(arrivals)
        state = Step(
            waiting=waiting, completed=completed, terminals=step.terminals, skipped=skipped, doomed=doomed
        )
        return state, arrivals

    def _settle(self, step: Step, arrivals: list[Arrival]) -> Step:
        """Complete a new step: sort the nodes that edges have reached into those that run and those that wait."""
        live = dict(step.waiting)
        for arrival in arrivals:
            if arrival.target != END:
                # No new pass can clear -1: a source with no bit lies in no loop, and a failure must stand.
                source = -1 if arrival in self._dooming else self._bits.get(arrival.source, -1)
                live[arrival.target] = live.get(arrival.target, 0) | source
        if ended := [arrival.source for arrival in arrivals if arrival.target == END]:
            step.terminals = tuple(dict.fromkeys((*step.terminals, *ended)))

        live, ready = self._begin_passes(step, live)
        starting = set(ready)
        step.waiting = tuple(entry for entry in live.items() if entry[0] not in starting)
        step.nodes, step.end = _nodes_and_end([self.nodes[name] for name in ready], step.doomed)
        step.only = step.nodes[0] if len(step.nodes) == 1 else None
        return self._known.setdefault(step, step)

    def _begin_passes(self, step: Step, live: dict[str, int]) -> tuple[dict[str, int], list[str]]:
        """Start a new pass at each completed node that is live again. Returns what is then live, and ready."""
        bits, ready = self._bits, self._ready(live, step.completed)
        heads = [name for name in live if bits.get(name, 0) & step.completed]
        # A larger bit comes earlier in the graph, so an outer loop goes before those inside it.
        for head in sorted(heads, key=bits.__getitem__, reverse=True):
            stale = self._onward[head]
            # The old pass's other branches run on first: they still need the outputs that would be lost.
            if bits[head] & step.completed and not any(bits.get(name, 0) & stale for name in ready):
                step.forget += tuple(self._names(stale & step.completed))
                step.completed &= ~stale
                live = {
                    name: kept
                    for name, sources in live.items()
                    if (kept := sources if name == head else sources & ~stale)
                }
                ready = self._ready(live, step.completed)
        return live, ready

    def _ready(self, live: dict[str, int], completed: int) -> list[str]:
        """The live nodes that may run now. A join waits while another live node can still reach it."""
        reachable = 0
        for name in live:
            reachable |= self._onward.get(name, 0) & ~self._bits.get(name, 0)
        return [
            name
            for name in live
            if not (bit := self._bits.get(name, 0)) & completed
            and not (bit & reachable and name in self._joins)
        ]

    def _names(self, nodes: int) -> Iterable[str]:
        return (self._marked[index] for index, digit in enumerate(bin(nodes)[:1:-1]) if digit == "1")


def _nodes_and_end(ready: list[PlanNode], doomed: bool) -> tuple[tuple[PlanNode, ...], PlanNode | None]:
    """A failure end wins over a success, and nothing runs beside it."""
    ends = [node for node in ready if node.action.ends_run]
    for end in ends:
        if end.action.ends_run == "failure":
            return (), end
    others = tuple([node for node in ready if not node.action.ends_run])
    return others, (ends[0] if ends and not doomed else None)


def _ran_dry(plan: Plan, step: Step) -> PipelineError:
    goal = "END" if plan.graph.path else "an end node"
    problem = f"Nothing is left to run in {plan.place}, and it has not reached {goal}."
    if step.doomed:
        return PipelineError(f"{problem} A node had chosen a route to failure, so no success end counts.")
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
    problem = f"More than {scope.plan.step_cap:,} super-steps ran in {scope.plan.place}."
    advice = f"The cycle and its visits: {listing(cycle)}. Check how it exits, or raise" if cycle else "Raise"
    return StepLimitExceeded(f"{problem} {advice} node_visit_cap (GAP_ITERATION_CAP).")
