"""For testing scripts, tools, workflows and plugins."""

from gap_core._plugins.hints import importing

with importing("authoring"):
    from gap_authoring.testing import *  # noqa: F403
    from gap_authoring.testing import __all__ as __all__
