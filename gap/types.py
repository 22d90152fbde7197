"""The same types as `gap_core.types`."""

from gap_core.types import *  # noqa: F403
