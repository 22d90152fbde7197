"""Workflows in tests."""

from __future__ import annotations

from typing import Any

from gap_core.api import validate
from gap_core.errors import BadInput, GraphValidationError


def assert_graph_valid(graph: Any, **options: Any) -> None:
    """Fail with every error that `gap.validate(graph, **options)` finds. Warnings pass."""
    __tracebackhide__ = True
    try:
        if errors := validate(graph, **options).errors:
            raise GraphValidationError(errors)
    except BadInput as fault:
        raise AssertionError(str(fault)) from None


def calling(tool: str, /, **inputs: Any) -> dict[str, Any]:
    """A workflow whose one node, `call`, calls a tool."""
    return {
        "version": 3,
        "nodes": {
            "call": {"type": "tool", "tool": tool, "inputs": inputs},
            "done": {"type": "end", "status": "success"},
        },
        "edges": [["START", "call"], ["call", "done"]],
    }
