"""One visit of a node that has a context of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gap_core.context import Frame, NodeContext
from gap_core.errors import PipelineError
from gap_core.events import InputsResolved, NodeFinished, NodeStarted
from gap_core.kinds import Action
from gap_core.model import Node
from gap_core.references import Template
from gap_core.signature import Signature

if TYPE_CHECKING:
    from gap_core.extensions import Setup


class Visitor:
    """Gives a visit its context, reads its inputs, runs the action and tells the sinks."""

    __slots__ = ("_action", "_inputs", "_match", "_node", "_run", "_setup", "_signature", "_traced")

    def __init__(
        self, action: Action, node: Node, inputs: Template, signature: Signature, setup: Setup
    ) -> None:
        self._action, self._node, self._inputs = action, node, inputs
        self._signature, self._setup = signature, setup
        self._run, self._traced = action.run, bool(setup.sink_openers)
        self._match: Callable[[dict[str, Any]], dict[str, Any]] | None = None

    def visit(self, frame: Frame, overrides: Mapping[str, Any] | None = None, copy: int | None = None) -> Any:
        ctx, arguments = NodeContext(frame, self._node, copy), None
        if self._traced:
            ctx.run.emit(NodeStarted(ctx))
        try:
            arguments = self._inputs.fill(ctx) if overrides is None else self._overridden(ctx, overrides)
            if self._traced:
                ctx.run.emit(InputsResolved(ctx, arguments))
            output = self._run(ctx, arguments)
        except BaseException as fault:
            ctx.run.emit(NodeFinished(ctx, None, fault))
            # A node that contains others lets their errors pass, but an input that it cannot read is its own.
            if arguments is None and self._action.contains_nodes and isinstance(fault, PipelineError):
                raise ctx.run.failure(ctx.node_id, fault) from fault
            raise
        if self._traced:
            ctx.run.emit(NodeFinished(ctx, output, None))
        return output

    def _overridden(self, ctx: NodeContext, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """A copy's inputs. Validation has not seen them, so they are matched to the signature here."""
        self._match = self._match or self._setup.dispatcher.matcher(self._node.id, self._signature)
        return self._match(self._inputs.fill_around(ctx, overrides))
