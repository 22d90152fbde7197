"""Writing workflows in Python."""

from gap._optional import importing
from gap_core.errors import WorkflowValidationError as BuilderError
from gap_core.model import END, START

with importing("authoring"):
    from gap_authoring.builder import Ref, Subgraph, Workflow

__all__ = ["END", "START", "BuilderError", "Ref", "Subgraph", "Workflow"]
