"""The options that hold a run. What they need loads only when one is given."""

from __future__ import annotations

from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.options import Option
from gap_debug.hold_changes import repeating_changes


def _attach(setup: Setup) -> None:
    options = setup.options
    if not callable(options["on_hold"] or bool):
        raise BadInput(f"on_hold is a {type(options['on_hold']).__name__}. Give a function of the hold.")
    if (setup.offline or options.get("resume")) and options.get("match") != "order":
        setup.visit_layers.append(repeating_changes, order=9)
    if options["breakpoints"] or options["step"]:
        from gap_debug.hold import add_holds
        from gap_debug.hold_prompt import prompt

        add_holds(setup, options["on_hold"] or prompt)


HOLDS = Extension(
    "holds",
    _attach,
    (
        Option(
            "breakpoints",
            "Hold before each visit of this node, or before the visit at this address.",
            flag="--break",
            click={"multiple": True, "metavar": "NODE"},
            carries_over=False,
        ),
        Option(
            "step",
            "Hold before the first visit.",
            default=False,
            flag="--step",
            click={"is_flag": True},
            carries_over=False,
        ),
        Option("on_hold", "Called with each `Hold`, in place of the prompt at the terminal."),
    ),
    order=10,
)
