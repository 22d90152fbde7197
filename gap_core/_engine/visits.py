"""A compiled node: the one path that each of its visits takes, and its choice of a conditional edge."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs

from gap_core._engine.frames import Frame, NodeContext, visit_address
from gap_core._engine.references import Readers, UnresolvedReference, descend
from gap_core.context import Call, current_frame
from gap_core.errors import NODE_FAULTS, NodeExecutionError, PipelineError, TaskCancelled, describe
from gap_core.events import InputsResolved, NodeFinished, NodeStarted, RouteTaken
from gap_core.findings import listing
from gap_core.model import ConditionalEdge, Node
from gap_core.values.copy import copy_value
from gap_core.values.walk import SCALARS

logger = logging.getLogger("gap")
_enter, _leave = current_frame.set, current_frame.reset

Edge = tuple[str, str]


class StoodIn(NamedTuple):
    """The choice of a node that ran others as copies: those nodes, and the conditional edges that they took."""

    nodes: tuple[str, ...]
    taken: tuple[Edge, ...]


Choice = str | StoodIn | None
"""Usually the target of a node's conditional edge, or None if it has none."""


@attrs.define(eq=False, weakref_slot=False)
class PlanNode:
    name: str
    node: Node
    literals: dict[str, Any]
    has_mutable_literals: bool
    readers: Readers
    """For each input that has a reference in it, what reads it."""
    match: Callable[[dict[str, Any]], dict[str, Any]]
    """Fits a copy's inputs, which validation has not seen, to what the node takes."""
    call: Call
    """The plugins' layers, around the action."""
    contains_nodes: bool
    launch: Callable[[Frame], Any] | None
    instant: bool
    route: tuple[str, ConditionalEdge] | None
    """The key of its output that its conditional edge goes by, and that edge."""
    hands_on: bool
    """Whether it may run other nodes as copies, and stand in for them."""

    def visit(self, frame: Frame, overrides: Mapping[str, Any] | None = None, copy: int | None = None) -> Any:
        ctx = NodeContext(frame, self.node, self.name, copy)
        run, output, began = ctx.run, None, False
        outer = _enter(ctx)
        try:
            if run.sinks:
                run.emit(NodeStarted(ctx))
            arguments, needs_copy = self.literals.copy(), self.has_mutable_literals
            for reader in self.readers:
                # A reference that is overridden need not resolve.
                if overrides is None or reader.key not in overrides:
                    arguments[reader.key] = value = reader.read(ctx)
                    needs_copy = needs_copy or type(value) not in SCALARS
            if overrides is not None:
                arguments, needs_copy = self.match({**arguments, **overrides}), True
            if run.sinks:
                run.emit(InputsResolved(ctx, arguments))
            if needs_copy:
                arguments = copy_value(arguments)
            began, call = True, self.call
            output = call(ctx, arguments)
            if ctx.cancel_token.reason is not None:  # It may have cut its work short.
                ctx.cancel_token.raise_if_set()
        except BaseException as fault:
            raise self._failed(ctx, fault, output, began)  # noqa: B904 - the cause is kept
        finally:
            _leave(outer)
        if run.sinks:
            run.emit(NodeFinished(ctx, output, None))
        return output

    def _failed(self, ctx: NodeContext, fault: BaseException, output: Any, began: bool) -> BaseException:
        """End a visit that raised, and return what its caller should see."""
        run, raised = ctx.run, fault
        from_inside = self.contains_nodes and began and isinstance(fault, PipelineError)
        if isinstance(fault, NODE_FAULTS) and not from_inside:
            if ctx.cancel_token.is_set() and not isinstance(fault, NodeExecutionError):
                # An interrupted motion raises, and that must not take the place of what interrupted it.
                logger.warning("%r raised as it was cancelled: %s", ctx.node_id, describe(fault))
                raised = TaskCancelled(ctx.cancel_token.reason)
                raised.__cause__, fault = fault, raised
            else:
                run.secrets.learn(ctx.outputs, most=500)  # Its message may quote an earlier result.
                raised = run.failure(ctx.node_id, fault)
        if isinstance(raised, NodeExecutionError) and not raised.address:
            raised.address = ctx.address
        ctx.halt_motions()
        ended_well = ctx.detached and isinstance(fault, TaskCancelled) and run.halted_by is None
        run.emit(NodeFinished(ctx, {}, None) if ended_well else NodeFinished(ctx, output, fault))
        return raised

    def address(self, frame: Frame) -> str:
        """That of its latest visit."""
        return visit_address(frame, self.name, frame.visits.get(self.name, 0))

    def choose_with_copies(self, frame: Frame, output: Any) -> Choice:
        if (copies := frame.scope.state.get(("stood in", self.name))) is None:
            return self.choose(frame, output)
        taken: dict[Edge, None] = {}
        plan = frame.scope.plan
        for name, outputs in copies.items():
            # A copy that stood in for others holds a list of their outputs, and takes no conditional edge.
            routed = (each for each in outputs if not (plan.nodes[name].hands_on and isinstance(each, list)))
            targets = (plan.nodes[name].choose(frame, each) for each in routed)
            taken.update(((name, target), None) for target in targets if target)
        return StoodIn(tuple(copies), tuple(taken))

    def choose(self, frame: Frame, output: Any, traced: bool = True) -> str | None:
        if self.route is None:
            return None
        field, edge = self.route
        try:
            value = descend(output, field, frame, field)
        except UnresolvedReference as fault:
            raise PipelineError(
                f"The conditional edge of {self.node.id!r} has nothing to go by. {fault}"
            ) from None
        target = edge.target(value)
        if frame.run.sinks and traced:
            frame.run.emit(RouteTaken(self.node, self.address(frame), value, list(edge.mapping), target))
        if target is None:
            raise PipelineError(
                frame.run.secrets.scrub(f"{self.node.id!r} gave {field} = {value!r}")[:300]
                + f", but its conditional edge maps only {listing(edge.mapping)}. Add that value to the mapping."
            )
        return target
