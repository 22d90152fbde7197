"""Inputs that were changed at a pause come from outside the workflow, so a recording keeps them for its replays."""

from __future__ import annotations

from typing import Any

from gap_core.context import Call, NodeContext
from gap_core.model import Node

_CONTACT = "debug:inputs"


def keep_changes(ctx: NodeContext, changed: dict[str, Any]) -> None:
    ctx.state[_CONTACT] = changed
    ctx.contact(_CONTACT, _given, optional=True)


def repeating_changes(node: Node, call: Call) -> Call:
    """A visit layer."""

    def visit(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        if ctx.replaying and not ctx.detached:
            arguments |= ctx.contact(_CONTACT, _given, optional=True) or {}
        return call(ctx, arguments)

    return visit


def _given(ctx: NodeContext) -> dict[str, Any] | None:
    changed: dict[str, Any] | None = ctx.state.get(_CONTACT)
    return changed
