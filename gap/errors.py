"""The same classes as `gap_core.errors`."""

from gap_core.errors import *  # noqa: F403
from gap_core.errors import __all__ as __all__
