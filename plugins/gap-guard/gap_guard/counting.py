"""The layer that counts a run's tagged calls, and stops the run at the first one too many."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from gap_core.context import Call, NodeContext
from gap_core.errors import GuardLimitExceeded
from gap_core.tools import Tool
from gap_guard.limits import VARIABLES, Limit, override_of


def counting_layer(defaults: dict[str, Limit], ceilings: dict[str, Limit]) -> Callable[[Tool, Call], Call]:
    """`set_limits` replaces one of the `defaults`, but can only go below one of the `ceilings`."""
    counted = VARIABLES.keys() | ceilings.keys()

    def layer(tool: Tool, call: Call) -> Call:
        tags = [tag for tag in dict.fromkeys(tool.tags) if tag in counted]
        if not tags or Tool.CONTACT in tool.tags:
            return call

        def guarded(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
            ctx.cancel_token.raise_if_set()  # A call that is refused anyway must not trip the guard.
            if not ctx.in_recovery:
                for tag in tags:
                    count(ctx, tag, tool.name)
            return call(ctx, arguments)

        return guarded

    def count(ctx: NodeContext, tag: str, tool_name: str) -> None:
        run = ctx.run
        lock, counts = run.shared(counting_layer, _no_calls)
        with lock:
            number = counts[tag] = counts.get(tag, 0) + 1
        ceiling = ceilings.get(tag)
        for limit in (override_of(run, tag) or (None if ceiling else defaults.get(tag)), ceiling):
            if limit and number > limit[0]:
                trip = GuardLimitExceeded(
                    f"Node {ctx.node_id!r} was stopped at {tool_name}, as that is call {number:,} tagged {tag!r} "
                    f"and {limit[1]} allows {limit[0]:,}. Look for a loop that does not end, or raise the limit."
                )
                run.stop(trip)  # Now it holds even if the script swallows it.
                raise trip

    return layer


def _no_calls() -> tuple[threading.Lock, dict[str, int]]:
    return threading.Lock(), {}
