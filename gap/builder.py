"""Writing workflows in Python."""

from gap_core._plugins.hints import importing
from gap_core.model import END, START

with importing("authoring"):
    from gap_authoring.builder import BuilderError, Ref, Subgraph, Workflow

__all__ = ["END", "START", "BuilderError", "Ref", "Subgraph", "Workflow"]
