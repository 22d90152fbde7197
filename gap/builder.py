"""Writing workflows in Python."""

from gap_core.builder import Ref, Subgraph, Workflow
from gap_core.model import END, START

__all__ = ["END", "START", "Ref", "Subgraph", "Workflow"]
