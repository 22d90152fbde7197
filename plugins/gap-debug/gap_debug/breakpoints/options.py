"""The options that pause a run. What they need loads only when one is given."""

from __future__ import annotations

from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.options import Option
from gap_debug.breakpoints.changes import repeating_changes


def _attach(setup: Setup) -> None:
    options = setup.options
    if not callable(options["on_break"] or bool):
        raise BadInput(f"on_break is a {type(options['on_break']).__name__}. Give a function of the pause.")
    if (setup.offline or options.get("resume")) and options.get("match") != "order":
        setup.visit_layers.append(repeating_changes, order=9)
    if options["breakpoints"] or options["step"]:
        from gap_debug.breakpoints.pausing import add_breakpoints
        from gap_debug.breakpoints.prompt import prompt

        add_breakpoints(setup, options["on_break"] or prompt)


BREAKPOINTS = Extension(
    "breakpoints",
    _attach,
    (
        Option(
            "breakpoints",
            "Pause before each visit of this node, or before the visit at this address.",
            flag="--break",
            click={"multiple": True, "metavar": "NODE"},
            carries_over=False,
        ),
        Option(
            "step",
            "Pause before the first visit.",
            default=False,
            flag="--step",
            click={"is_flag": True},
            carries_over=False,
        ),
        Option("on_break", "Called with each `Pause`, in place of the prompt at the terminal."),
    ),
    order=10,
)
