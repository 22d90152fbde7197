"""Subcommands of `gap`, which load only when they are used."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    import click

    from gap_core.plugins import Plugins


@attrs.frozen
class Command:
    """In a command, `BadInput` exits with status 2 and any other of gap's errors with 1, without a traceback."""

    name: str
    summary: str
    build: str | Callable[[Plugins], click.Command]
    """A function from the loaded plugins to a click command, or its name as `module:function`."""
