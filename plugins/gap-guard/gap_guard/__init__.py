"""Guards for gap: limits on how many tool calls a run may make."""

from gap_guard.limits import set_limits

__all__ = ["set_limits"]
