"""Subgraph nodes for gap, and the data that flows between them."""
