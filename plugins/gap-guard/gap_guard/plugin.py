"""The hooks of gap-guard."""

from __future__ import annotations

from collections.abc import Iterable

from gap_core import hookimpl
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.findings import Finding, suggest
from gap_core.options import Option
from gap_core.validation import Check, Rule
from gap_guard import limits
from gap_guard.counting import counting_layer


@hookimpl
def gap_extensions() -> list[Extension]:
    option = Option(
        "max_calls",
        "Stop the run before it makes more than N calls of tools with this tag.",
        default=(),
        flag="--max-calls",
        click={"multiple": True, "metavar": "TAG=N"},
    )
    return [Extension("guard", _attach, (option,), order=20)]


def _attach(setup: Setup) -> None:
    ceilings = limits.from_option(setup.options["max_calls"])
    # Even with no limit yet, since a script may set one that counts the calls before it.
    setup.layers.append(counting_layer(limits.from_environment(), ceilings))
    setup.starters.append(limits.inherit_overrides)
    if own_tags := [tag for tag in ceilings if tag not in limits.VARIABLES]:
        setup.shared[_refuse_unknown_tags] = own_tags


@hookimpl
def gap_validators() -> list[Rule]:
    return [Rule("max-calls", _refuse_unknown_tags, needs_code=True)]


def _refuse_unknown_tags(check: Check) -> Iterable[Finding]:
    """A misspelt tag would limit nothing. This is a rule since only by then has every plugin given its tools."""
    for tag in check.setup.shared.get(_refuse_unknown_tags, ()):
        known = dict.fromkeys(
            [*limits.VARIABLES, *(t for tool in check.setup.tools.all() for t in tool.tags)]
        )
        if tag not in known:
            raise BadInput(f"max_calls limits the tag {tag!r}, which no tool has. {suggest(tag, known)}")
    return ()
