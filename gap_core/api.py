"""The names that plugins need from the core's private folders."""

from gap_core._calls.scripts import Scripts
from gap_core._engine.executor import WorkflowExecutor, execute, load_plugins, validate
from gap_core._engine.frames import Scope
from gap_core._engine.scheduler import run_scope
from gap_core._engine.signals import stopping_first
from gap_core._graph.documents import SubgraphDocument, WorkflowDocument
from gap_core._graph.loader import read_workflow
from gap_core._graph.parsing import InvalidValue, parse, read_json, strict_converter
from gap_core._plugins.tables import Plugins

__all__ = [
    "InvalidValue",
    "Plugins",
    "Scope",
    "Scripts",
    "SubgraphDocument",
    "WorkflowDocument",
    "WorkflowExecutor",
    "execute",
    "load_plugins",
    "parse",
    "read_json",
    "read_workflow",
    "run_scope",
    "stopping_first",
    "strict_converter",
    "validate",
]
