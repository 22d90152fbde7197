"""Options that a plugin adds to `gap.execute`, `WorkflowExecutor` and `gap run`."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from gap_core.errors import BadInput

__all__ = ["Option", "checked_number"]


@attrs.frozen
class Option:
    """A keyword in Python, and a flag on the command line."""

    name: str
    help: str = ""
    default: Any = None
    flag: str | None = None
    """As click declares it (`--seed`, `--trace/--no-trace`). Without one the option is for Python only."""
    click: Mapping[str, Any] = attrs.field(factory=dict)
    """More arguments for `click.Option`, such as `type`, `multiple`, `is_flag` and `metavar`."""
    entry_defaults: Mapping[str, Callable[[], Any]] = attrs.field(factory=dict)
    """Makes another default for `"execute"` (the `gap.execute` facade) or `"cli"`."""
    offline: bool = False
    """Whether giving it cuts the run off from every connector, as a replay does."""
    gives_tools: bool = False
    """Whether it changes which tools there are, so that `gap validate` and `gap tools` take it too."""
    carries_over: bool = True
    """Whether a resumed run has it as the original did. A file to write, or a consent, does not."""


def number_from_env(name: str, default: float, *, minimum: float = 0) -> float:
    """Read a `GAP_*` variable that holds a number. An empty one counts as unset."""
    text = os.environ.get(name, "").strip()
    return checked_number(name, text, minimum=minimum) if text else default


def checked_number(name: str, value: Any, *, minimum: float = 0) -> float:
    """`value` as a finite number of at least `minimum`, or a `BadInput` that names the setting."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not minimum <= number < math.inf:
        raise BadInput(f"{name} is {value!r}. Set it to a number of at least {minimum:g}.")
    return number
