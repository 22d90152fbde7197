"""Limits on how many tool calls a run may make."""

from gap_core._plugins import hints
from gap_core.errors import GuardLimitExceeded

with hints.importing("guard"):
    from gap_guard import set_limits

__all__ = ["GuardLimitExceeded", "set_limits"]
