"""`retry`: more attempts of a node that fails."""

from __future__ import annotations

from typing import Any

import attrs

from gap_control.layers import root_cause
from gap_core.context import NodeContext
from gap_core.errors import NodeExecutionError
from gap_core.events import Note
from gap_core.kinds import Action
from gap_core.values.copy import copy_value
from gap_subgraph.retried import retry_on


@attrs.frozen
class Retry:
    attempts: int
    """How many in all, the first included."""
    on: list[str] | None = None
    """The names of the error classes to try again after, with their subclasses. By default, any."""
    wait_s: float = 0.0

    def covers(self, failure: NodeExecutionError) -> bool:
        return self.on is None or any(name in self.on for name in failure.class_names)


def with_retry(action: Action, retry: Retry) -> Action:
    def attempt(ctx: NodeContext, arguments: dict[str, Any], number: int) -> Any:
        error, branch = None, ctx.branch(catches=number < retry.attempts)
        if branch.catches:
            retry_on(branch, retry.covers)
        try:
            return action.run(branch.ctx, copy_value(arguments))
        except BaseException as fault:
            error = ctx.run.secrets.describe(root_cause(fault))
            raise
        finally:
            ctx.run.emit(
                Note(ctx, "attempt", {"attempt": number, "attempts": retry.attempts, "error": error})
            )

    def run(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        for number in range(1, retry.attempts):
            try:
                return attempt(ctx, arguments, number)
            except (Exception, SystemExit) as fault:
                failure = (
                    fault if isinstance(fault, NodeExecutionError) else ctx.run.failure(ctx.node_id, fault)
                )
                if ctx.cancel_token.is_set() or not retry.covers(failure):
                    raise
                failure.address = failure.address or ctx.address
                ctx.run.catch(failure)
            ctx.halt_motions()
            ctx.sleep(retry.wait_s)
        return attempt(ctx, arguments, retry.attempts)

    return attrs.evolve(action, run=run)
