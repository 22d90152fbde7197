"""Subcommands of `gap`, which load only when they are used, and the examples that `gap new` offers."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from gap_core._plugins.tables import Plugins

if TYPE_CHECKING:
    import click

__all__ = ["Command", "Example"]


@attrs.frozen
class Command:
    """In a command, `BadInput` exits with status 2 and any other of gap's errors with 1, without a traceback."""

    name: str
    summary: str
    build: str | Callable[[Plugins], click.Command]
    """A function from the loaded plugins to a click command, or its name as `module:function`."""
    after_failure: str = ""
    """With this label, a run that fails suggests the command, followed by the run's trace."""


@attrs.frozen
class Example:
    """A shipped workflow that `gap new workflow --example NAME` copies."""

    name: str
    summary: str
    folder: Path
    arguments: tuple[str, ...] = ()
    """What `gap run` needs after the folder, such as `("--sim", "tabletop")`."""
