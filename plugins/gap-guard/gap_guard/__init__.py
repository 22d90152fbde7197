"""Limits on how many tool calls a gap run may make."""
