"""Limits on how many tool calls a run may make."""

from gap._optional import importing
from gap_core.errors import GuardLimitExceeded

with importing("guard"):
    from gap_guard import set_limits

__all__ = ["GuardLimitExceeded", "set_limits"]
