"""For testing scripts, tools, workflows and plugins."""

from gap._optional import importing

with importing("authoring"):
    from gap_authoring.testing import *  # noqa: F403
    from gap_authoring.testing import __all__ as __all__
