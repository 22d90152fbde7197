"""The hooks of the core itself."""

import os
from collections.abc import Iterable, Mapping

from gap_core import hookimpl
from gap_core.builtin import data_rules, nodes, structure_rules
from gap_core.commands import Command
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.kinds import NodeKind
from gap_core.options import Option
from gap_core.tools import marked_in
from gap_core.validation import Rule


@hookimpl
def gap_node_executors() -> list[NodeKind]:
    return nodes.KINDS


@hookimpl
def gap_validators() -> list[Rule]:
    return [*structure_rules.RULES, *data_rules.RULES]


@hookimpl
def gap_extensions() -> list[Extension]:
    options = (
        Option(
            "tools",
            "Add the @tool functions of this Python file.",
            flag="--tools",
            click={"multiple": True, "metavar": "FILE"},
            gives_tools=True,
        ),
        Option(
            "allow_real_tools",
            "Let tools tagged `real`, such as ros2.publish, act although the arm is simulated.",
            default=False,
            flag="--allow-real-tools",
            click={"is_flag": True},
            carries_over=False,
        ),
        Option("plugins", "More plugins for this executor: modules or objects with `@hookimpl` functions."),
        Option("folder", "Where the scripts of a workflow that is given as a dict lie."),
        Option(
            "max_node_workers",
            "How many nodes may work at once.",
            default=8,
            flag="--max-node-workers",
            click={"type": int, "metavar": "N"},
        ),
        Option(
            "node_visit_cap",
            "The most super-steps in one scope; else GAP_ITERATION_CAP, else 10000.",
            flag="--node-visit-cap",
            click={"type": int, "metavar": "N"},
        ),
    )
    return [Extension("options", _add_tools, options, order=0)]


def _add_tools(setup: Setup) -> None:
    tools = setup.options["tools"] or ()
    if not isinstance(tools, Iterable) or isinstance(tools, str | Mapping):
        raise BadInput(f"tools is a {type(tools).__name__}. Give a list, as in tools=[my_tool].")
    tools = setup.options["tools"] = list(tools)  # Other extensions read it too.
    for given in tools:
        if not isinstance(given, str | os.PathLike):
            held = [] if callable(given) else marked_in(given)
            setup.tools.add(held or [given], "tools=")
        elif advice := setup.plugins.why_absent("authoring"):
            raise BadInput(f"Nothing can load the tools of a file. {advice}")


@hookimpl
def gap_commands() -> list[Command]:
    return [
        Command("run", "Run a workflow.", "gap_core.cli.run:run_command"),
        Command("validate", "Check a workflow without running it.", "gap_core.cli.validate:validate_command"),
        Command("plugins", "See which plugins are installed.", "gap_core.cli.plugins:plugins_command"),
    ]
