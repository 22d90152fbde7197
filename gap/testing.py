"""The same names as `gap_core.testing`."""

from gap_core.testing import *  # noqa: F403
from gap_core.testing import __all__ as __all__
