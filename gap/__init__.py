"""gap runs robot tasks written as graphs. These are the names that programs and scripts import."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from gap_core import __version__
from gap_core.api import WorkflowExecutor, execute, validate
from gap_core.context import ExecutionResult, NodeContext

if TYPE_CHECKING:
    from gap import connector, errors, types

__all__ = [
    "ExecutionResult",
    "NodeContext",
    "WorkflowExecutor",
    "__version__",
    "connector",
    "errors",
    "execute",
    "types",
    "validate",
]

_SUBMODULES = ("builder", "connector", "errors", "jobs", "runtime", "skills", "testing", "tools", "types")


def __getattr__(name: str) -> ModuleType:
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'gap' has no attribute {name!r}")
    return importlib.import_module(f"gap.{name}")
