"""Writing workflows in Python."""

from gap_core._plugins.hints import importing
from gap_core.model import END, START

with importing("authoring"):
    from gap_authoring.builder import Ref, Subgraph, Workflow

__all__ = ["END", "START", "Ref", "Subgraph", "Workflow"]
