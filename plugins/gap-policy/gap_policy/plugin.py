"""The hooks of gap-policy."""

from __future__ import annotations

from gap_core import hookimpl
from gap_core.context import NodeContext
from gap_core.extensions import Extension, Setup
from gap_core.tools import ToolPack


@hookimpl
def gap_tools() -> list[ToolPack]:
    return [ToolPack("policy", "gap_policy.tools")]


@hookimpl
def gap_extensions() -> list[Extension]:
    return [Extension("policy", _attach)]


def _attach(setup: Setup) -> None:
    setup.services["policy_executor"] = _policy_executor


def _policy_executor(ctx: NodeContext) -> object:
    from gap_policy.client import PolicyExecutor

    return PolicyExecutor(ctx)
