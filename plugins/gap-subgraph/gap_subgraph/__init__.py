"""Subgraph nodes for gap, and the data that flows between them."""

from gap_subgraph.exits import SubgraphExitEvent, add_exit_check

__all__ = ["SubgraphExitEvent", "add_exit_check"]
