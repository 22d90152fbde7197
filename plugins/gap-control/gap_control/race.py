"""`race`: several nodes at once, of which the first to finish wins."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from gap_core.compiler import Compiler
from gap_core.context import Branch, NodeContext
from gap_core.errors import ReplayMismatch, TaskCancelled
from gap_core.kinds import Action
from gap_core.model import Graph, Node


def compile_race(node: Node, graph: Graph, compiler: Compiler) -> Action:
    def run(ctx: NodeContext, arguments: dict[str, Any]) -> dict[str, Any]:
        finished: dict[str, Any] = {}

        def compete(name: str, group: Branch) -> None:
            finished[name] = group.run_copy(name)
            group.cancel(f"{name!r} won the race.")

        try:
            ctx.branch().gather([partial(compete, name) for name in node.fields["branches"]], math.inf)
        except TaskCancelled:
            if ctx.cancel_token.is_set() or not finished:
                raise
        # Two may finish before either is cancelled, and a replay must choose the same one.
        winner = ctx.contact("control:race", lambda ctx: next(iter(finished)))
        if winner not in finished:
            raise ReplayMismatch(f"{winner!r} won the recorded race {node.id!r}, but has not finished now.")
        return {"winner": winner, "output": finished[winner]}

    return Action(run, contains_nodes=True)
