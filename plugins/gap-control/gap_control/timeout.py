"""`timeout_s`: a limit on each attempt of a node."""

from __future__ import annotations

from typing import Any

import attrs

from gap_control.layers import own_failure, run_in
from gap_core.context import NodeContext
from gap_core.errors import NodeTimeout
from gap_core.kinds import Action


def with_timeout(action: Action, timeout_s: float) -> Action:
    def run(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        branch = ctx.branch()
        try:
            return run_in(branch, action, arguments, timeout_s)
        except TimeoutError:
            if not branch.expired:
                raise  # It is the node's own, such as a socket's.
        raise own_failure(ctx, action, NodeTimeout(f"It took more than its timeout_s of {timeout_s:g} s."))

    return attrs.evolve(action, run=run)
