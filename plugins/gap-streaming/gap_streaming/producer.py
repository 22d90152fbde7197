"""Streaming nodes: each runs in the background until its scope ends, or a new pass of its loop begins."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gap_core.compiler import Compiler
from gap_core.context import Branch, Call, Frame, Live, NodeContext
from gap_core.errors import NodeExecutionError, PipelineError, TaskCancelled
from gap_core.kinds import Action
from gap_core.model import Graph, Node
from gap_core.tools import Tool
from gap_streaming.brake import Brake
from gap_streaming.reading import Stream
from gap_streaming.rules import OBSERVATIONS, is_streaming
from gap_streaming.slot import Sample, Slot
from gap_streaming.source import source_digest, tool_digest

logger = logging.getLogger("gap")

FIRST_VALUE_TIMEOUT_S = 60.0
_CALLED = "the local tools that a producer has called"


class _Output(Live):
    """What a streaming node holds in one pass through one scope."""

    def __init__(self, node: Node) -> None:
        self.slot = Slot(f"The stream {node.id!r}", "No route has started it.")
        self.close_task: Callable[[], None] | None = None
        self._stream = Stream(node.id, partial(_sample, node))

    @classmethod
    def of(cls, scope: Frame, node: Node) -> _Output:
        output: _Output = scope.state.get(node) or scope.state.setdefault(node, cls(node))
        return output

    def newest(self, frame: Frame) -> Any:
        return self._stream.read_once(frame, FIRST_VALUE_TIMEOUT_S)["value"]

    def close(self) -> None:
        if self.close_task:
            self.close_task()


def _sample(node: Node, ctx: Frame, timeout_s: float) -> Sample:
    # A scope itself reads only to bind a subgraph's outputs, and by then the producer has ended.
    return _Output.of(ctx.scope, node).slot.sample(ctx, 0 if ctx is ctx.scope else timeout_s)


def publishing(action: Action, node: Node, graph: Graph, compiler: Compiler) -> Action:
    def run(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        slot = next((frame.state[Slot] for frame in ctx.lineage() if Slot in frame.state), None)
        if slot is None:
            raise PipelineError("A streaming node cannot be run as a copy. Lead an edge to it.")
        ctx.publisher = slot.publish
        return {} if compiler.setup.offline else action.run(ctx, arguments)

    return Action(run)


def noting_local_tools(tool: Tool, call: Call) -> Call:
    """A layer. Only running a producer tells which tools it calls."""

    def noted(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        for frame in ctx.lineage() if ctx.detached else ():
            if _CALLED in frame.state:
                frame.state[_CALLED].add(tool.name)
        return call(ctx, arguments)

    return call if tool.external else noted


def launcher(node: Node, graph: Graph, compiler: Compiler) -> Callable[[Frame], Live]:
    heads = (graph.nodes.get(ref.head) for ref in node.refs)
    upstream = [head for head in heads if head and is_streaming(head)]

    # A replay compares these, as it does a call's arguments. What comes from another stream depends on timing.
    fixed = [ref for ref in node.refs if ref.head not in {each.name for each in upstream}]
    readers = {
        str(ref): compiler.reader(ref.head, *ref.parts) for ref in fixed if OBSERVATIONS not in ref.parts[:1]
    }
    code = source_digest(node, graph, compiler.setup)

    def given(frame: Frame) -> dict[str, Any]:
        values = {}
        for name, read in readers.items():
            with suppress(PipelineError):  # The visit reports it.
                values[name] = read(frame)
        return {"code": code, "inputs": node.inputs, "references": values}

    def launch(frame: Frame) -> Live:
        scope = frame.scope
        output = _Output.of(scope, node)
        output.slot.why_empty = "Check that it calls ctx.publish."
        # Its inputs resolve later, on its thread. By then a new pass may have cleared the scope's outputs,
        # and a stream that starts in this same step may not be among them yet.
        outputs = frame.outputs | {other.name: _Output.of(scope, other) for other in upstream}
        brake = Brake()
        branch = frame.keep(partial(_produce, node, outputs, output.slot, given(frame), brake), node.id)
        brake.fit(branch)  # The scope may fail before the thread has begun.

        def close() -> None:
            branch.close()
            del scope.state[node]

        output.close_task = close
        return output

    return launch


def _produce(
    node: Node, outputs: dict[str, Any], slot: Slot, given: dict[str, Any], brake: Brake, branch: Branch
) -> None:
    brake.fit(branch)
    branch.outputs, branch.state[Slot], branch.state[_CALLED] = outputs, slot, set()
    try:
        if branch.run.setup.offline:
            _visit(node, branch)  # Its readers get what was recorded. The trace still shows that it started.
        # As a contact, so that a cassette holds its failure.
        if not branch.contact(f"producer:{node.id}", partial(_visit, node), optional=True, **given):
            logger.warning(
                "The cassette is too old to tell whether %r has changed. Record it again.", node.id
            )
    except (Exception, SystemExit) as cause:
        slot.withdraw("It has failed.")
        raise branch.run.failure(node.id, cause) from cause
    finally:
        _compare_tools(node, branch)
    if not branch.cancel_token.is_set():
        slot.close("It returned without calling ctx.publish.")


def _compare_tools(node: Node, branch: Branch) -> None:
    """A replay gets the names from the first contact, and compares the arguments of the second."""
    called = sorted(branch.state[_CALLED] - {node.fields.get("tool"), node.fields.get("script")})
    setup = branch.run.setup
    if called or setup.offline:
        names = branch.contact(f"producer-tools:{node.id}", lambda ctx: called, optional=True) or ()
        code = [f"{name} {tool_digest(name, setup) or 'absent'}" for name in names]
        branch.contact(f"producer-code:{node.id}", lambda ctx, code: None, optional=True, code=code)


def _visit(node: Node, ctx: Frame, **compared: Any) -> bool:
    with suppress(TaskCancelled):
        try:
            ctx.run_copy(node.name)
        except NodeExecutionError as failure:
            raise failure.cause from failure.cause.__cause__
    return True
