"""What is told of a subgraph's exit, and to whom."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from gap_core.context import NodeContext
from gap_core.extensions import Setup


@attrs.frozen
class SubgraphExitEvent:
    sg_name: str
    """In a workflow that the node `pick` uses, `pick.` comes first."""
    visit_index: int
    """How many visits of this subgraph ended before, in this run."""
    bound_outputs: dict[str, Any]
    exit_value: str
    error_path: bool
    """Whether it left through `on_error`."""
    elapsed_s: float


ExitCheck = Callable[[NodeContext, SubgraphExitEvent], None]


def add_exit_check(setup: Setup, subgraph: str, check: ExitCheck) -> None:
    """Call `check` on each normal exit of the subgraph with this id, before the exit hook, with its call's context.

    A `PipelineError` that it raises ends the run as it is: the subgraph's `on_error` does not catch it.
    """
    exit_checks(setup, subgraph).append(check)


def exit_checks(setup: Setup, subgraph: str) -> list[ExitCheck]:
    return setup.once((ExitCheck, subgraph), list)
