"""The core of gap: the workflow model, its scheduler, and the hooks that plugins implement."""

import pluggy

__version__ = "0.2.0"

hookimpl = pluggy.HookimplMarker("gap")
"""Marks a function as a plugin's implementation of a hook in `gap_core.hookspecs`."""

__all__ = ["__version__", "hookimpl"]
