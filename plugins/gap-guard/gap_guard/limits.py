"""Where limits come from: `set_limits`, the `max_calls` option and the environment."""

from __future__ import annotations

import difflib
import os
import threading
from collections.abc import Mapping
from types import EllipsisType
from typing import Any

from gap_core.api import load_plugins
from gap_core.context import Run, current_run
from gap_core.errors import BadInput
from gap_core.options import checked_number

VARIABLES = {
    "perception": "GAP_MAX_PERCEPTION_CALLS",
    "planning": "GAP_MAX_PLANNING_CALLS",
    "sim_step": "GAP_MAX_SIM_STEPS",
}
"""The tags that are always counted, each with the variable that limits it."""

Limit = tuple[int, str]
"""The most calls, and the setting that says so."""

_OVERRIDES = "guard overrides"
_this_thread = threading.local()


def set_limits(
    perception: int | EllipsisType | None = ...,
    planning: int | EllipsisType | None = ...,
    sim_step: int | EllipsisType | None = ...,
) -> None:
    """Limit the calls of tools with these tags, in place of the environment's limits.

    Inside a run this holds for that run alone, and counts the calls made so far. Otherwise it holds for the
    runs that this thread starts from now on. A tag that is left out keeps its limit, None takes one back,
    and a call with no arguments takes back all three.
    """
    given = {"perception": perception, "planning": planning, "sim_step": sim_step}
    changes = {
        tag: None if value is None else _limit(f"set_limits({tag}=)", value)
        for tag, value in given.items()
        if value is not ...
    }
    run = current_run()
    if any(changes.values()) and (
        advice := (run.setup.plugins if run else load_plugins()).why_absent("guard")
    ):
        raise BadInput(f"set_limits was called, but nothing would enforce it. {advice}")
    holder = run.state if run else vars(_this_thread)
    holder.setdefault(_OVERRIDES, {}).update(changes or dict.fromkeys(given))


def inherit_overrides(run: Run) -> None:
    """Give a run that is starting its own copy of this thread's limits."""
    if overrides := getattr(_this_thread, _OVERRIDES, None):
        run.state[_OVERRIDES] = overrides.copy()


def override_of(run: Run, tag: str) -> Limit | None:
    overrides: dict[str, Limit | None] | None = run.state.get(_OVERRIDES)
    return overrides.get(tag) if overrides else None


def from_environment() -> dict[str, Limit]:
    for name in os.environ:
        close = (
            difflib.get_close_matches(name, VARIABLES.values(), 1, 0.85)
            if name.startswith("GAP_MAX_")
            else []
        )
        if close and (meant := close[0]) != name:
            raise BadInput(f"{name} is set, but would limit nothing. Did you mean {meant}?")
    texts = {tag: os.environ.get(name, "").strip() for tag, name in VARIABLES.items()}
    return {tag: _limit(VARIABLES[tag], text) for tag, text in texts.items() if text}


def from_option(given: Any) -> dict[str, Limit]:
    """`max_calls` is a mapping in Python, and a sequence of TAG=N from the command line."""
    texts = given if isinstance(given, list | tuple) else [given]
    pairs = (
        given.items() if isinstance(given, Mapping) else [str(text).rpartition("=")[::2] for text in texts]
    )
    limits: dict[str, Limit] = {}
    for tag, value in pairs:
        if not isinstance(tag, str) or not tag.strip():
            raise BadInput(
                f"max_calls is {given!r:.100}. Give each tag a number, "
                "as in --max-calls perception=20 or max_calls={'perception': 20}."
            )
        name = tag.strip()
        limit = _limit(f"max_calls for {name!r}", value)
        limits[name] = min(limit, limits.get(name, limit))
    return limits


def _limit(setting: str, value: Any) -> Limit:
    number = checked_number(setting, value)
    if not number.is_integer():
        raise BadInput(f"{setting} is {value!r}. Set it to a whole number.")
    return int(number), setting
