"""Validation as an assertion."""

from __future__ import annotations

from typing import Any

from gap_core.errors import GraphValidationError, WorkflowValidationError
from gap_core.executor import validate
from gap_core.loader import GraphSource


def assert_graph_valid(graph: GraphSource, **options: Any) -> None:
    """Fail with every error that `gap.validate(graph, **options)` finds. Warnings pass."""
    __tracebackhide__ = True
    try:
        if errors := validate(graph, **options).errors:
            raise GraphValidationError(errors)
    except WorkflowValidationError as fault:
        raise AssertionError(str(fault)) from None
