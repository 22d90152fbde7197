"""What the layers around a visit have in common."""

from __future__ import annotations

from typing import Any

from gap_core.context import Branch, NodeContext
from gap_core.errors import NodeExecutionError
from gap_core.kinds import Action


def run_in(branch: Branch, action: Action, arguments: dict[str, Any], timeout_s: float) -> Any:
    """Run a node on another thread, so that the run can go on if it is cancelled while stuck."""
    (output,) = branch.gather([lambda _: action.run(branch.ctx, arguments)], timeout_s)
    return output


def own_failure(ctx: NodeContext, action: Action, error: BaseException) -> BaseException:
    """What a layer raises to fail its node. The core names the node itself, unless it contains others."""
    return ctx.run.failure(ctx.node_id, error) if action.contains_nodes else error


def root_cause(error: BaseException) -> BaseException:
    while isinstance(error, NodeExecutionError):
        error = error.cause
    return error
