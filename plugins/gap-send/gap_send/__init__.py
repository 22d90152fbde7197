"""Send fan-out for gap: a router runs copies of a node side by side."""
