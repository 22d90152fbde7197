"""The names that plugins need from the core's private folders."""

from gap_core._calls.scripts import Scripts
from gap_core._engine.executor import WorkflowExecutor, execute, load_plugins, validate
from gap_core._engine.frames import Scope
from gap_core._engine.scheduler import run_scope
from gap_core._graph.documents import WorkflowDocument
from gap_core._graph.loader import read_workflow
from gap_core._graph.parsing import parse, read_json, strict_converter
from gap_core._plugins.tables import Plugins

__all__ = [
    "Plugins",
    "Scope",
    "Scripts",
    "WorkflowDocument",
    "WorkflowExecutor",
    "execute",
    "load_plugins",
    "parse",
    "read_json",
    "read_workflow",
    "run_scope",
    "strict_converter",
    "validate",
]
