"""Streaming nodes: each runs on a thread of its own until its scope ends."""

from __future__ import annotations

import logging
from typing import Any

import attrs

from gap_core.compiler import Compiler, Visit
from gap_core.context import Frame, NodeContext, Scope
from gap_core.errors import NODE_FAULTS, StreamUnavailable, TaskCancelled, describe
from gap_core.events import NodeFinished, NodeStarted
from gap_core.kinds import Action
from gap_core.model import Graph, Node
from gap_core.references import Live
from gap_streaming.reading import Stream
from gap_streaming.rules import is_streaming
from gap_streaming.slot import Sample, Slot

logger = logging.getLogger("gap")

FIRST_VALUE_TIMEOUT_S = 60.0


class _Output(Live):
    """What a streaming node holds in one scope."""

    def __init__(self, scope: Scope, node: Node) -> None:
        self.started = False
        self.slot = Slot(f"The stream {node.id!r}", "No route has started it.")
        self._stream = Stream(scope.run.setup, node.id, lambda ctx, timeout_s: _sample(ctx, node, timeout_s))

    @classmethod
    def of(cls, scope: Scope, node: Node) -> _Output:
        output: _Output = scope.state.get(node) or scope.state.setdefault(node, cls(scope, node))
        return output

    def newest(self, frame: Frame) -> Any:
        return self._stream.read_once(frame, FIRST_VALUE_TIMEOUT_S)["value"]


def _sample(frame: Frame, node: Node, timeout_s: float) -> Sample:
    slot = _Output.of(frame.scope, node).slot
    if not isinstance(frame, Scope):
        return slot.sample(frame, timeout_s)
    # A subgraph is binding its outputs. The producer has ended, and if it failed the output stays unbound.
    try:
        return slot.sample(frame, 0)
    except NODE_FAULTS as cause:
        raise StreamUnavailable(describe(cause)) from cause


def detached(action: Action, node: Node, graph: Graph, compiler: Compiler) -> Action:
    def run_until_cancelled(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        try:
            return action.run(ctx, arguments)
        except TaskCancelled:
            if ctx.run.halted_by or not ctx.cancel_token.is_set():
                raise
            return {}  # This is how a stream ends when all is well, so the trace shows no error.

    visit = compiler.visitor(attrs.evolve(action, run=run_until_cancelled), node, graph)
    heads = (graph.nodes.get(ref.head) for ref in node.refs)
    upstream = [head for head in heads if head and is_streaming(head)]

    def start(frame: Frame, overrides: object) -> _Output:
        scope = frame.scope
        output = _Output.of(scope, node)
        if output.started:
            return output
        output.started = True
        if compiler.setup.offline:
            # Its readers get what was recorded. The trace still shows that the run came this way.
            ctx = NodeContext(frame, node)
            ctx.run.emit(NodeStarted(ctx))
            ctx.run.emit(NodeFinished(ctx, {}, None))
            return output
        # Its inputs resolve later, on its thread. By then a new pass may have cleared the scope's outputs,
        # and a stream that starts in this same step may not be among them yet.
        outputs = frame.outputs | {other.name: _Output.of(scope, other) for other in upstream}
        output.slot.excuse = "Check that it calls ctx.publish."
        frame.keep(lambda kept: _produce(kept, outputs, visit, node, output.slot), node.id)
        return output

    return attrs.evolve(action, run=start, bare=True, instant=True, reported=False)


def _produce(frame: Frame, outputs: dict[str, Any], visit: Visit, node: Node, slot: Slot) -> None:
    frame.outputs, frame.publisher = outputs, slot.publish
    try:
        visit(frame)
    except NODE_FAULTS as cause:
        if frame.cancel_token.is_set():
            return
        failure = frame.run.failure(node.id, cause)
        logger.warning("The stream %r failed, and so will its readers: %s", node.id, failure.detail)
        slot.fail(cause)
        frame.cancel_token.wait()
        if not slot.failure_was_read:
            frame.run.catch(failure)
    else:
        if not frame.cancel_token.is_set():
            slot.close("It returned without calling ctx.publish.")
