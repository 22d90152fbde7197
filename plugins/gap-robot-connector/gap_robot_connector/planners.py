"""What a plugin gives to plan the arm's detours in another way."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from gap_core.errors import BadInput
from gap_core.findings import suggest

if TYPE_CHECKING:
    from gap_core.extensions import Setup

__all__ = ["Planner"]


@attrs.frozen
class Planner:
    """What the hook `gap_motion_planners` returns. `--planner NAME` chooses it."""

    name: str
    plan: Callable[..., Any]
    """Called as `gap_motion.plan` is: `plan(checker, start, goals, seed=, timeout_s=, poll=)`.

    It gives rows of joint positions from `start` to one of `goals`, or raises `gap_motion.NoPath`. It should call
    `poll` often, which raises on a cancel. The `Checker` has the arm, its limits and the obstacles, and checks
    the result before the arm moves.
    """


def _plan(*arguments: Any, **keywords: Any) -> Any:
    from gap_motion import plan

    return plan(*arguments, **keywords)


DEFAULT = Planner("rrt-connect", _plan)


def choose_planner(setup: Setup) -> None:
    if (name := setup.options["planner"]) is None:
        return
    offers = setup.plugins.given("gap_motion_planners")
    named = [(plugin, planner) for plugin, planner in offers if planner.name == name]
    if not named:
        raise BadInput(
            f"There is no planner {name!r}. {suggest(str(name), [each.name for _, each in offers])}"
        )
    if len(named) > 1:
        raise BadInput(f"Both {named[0][0]} and {named[1][0]} give the planner {name!r}. Leave one out.")
    setup.shared[Planner] = named[0][1]
