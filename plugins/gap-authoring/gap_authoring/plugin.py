"""The hooks of gap-authoring."""

import os
import sys
from pathlib import Path

from gap_authoring.rules.cycles import dead_cycles
from gap_authoring.rules.types import router_fields, wrong_types
from gap_core import hookimpl
from gap_core.commands import Command, Example
from gap_core.extensions import Extension, Setup
from gap_core.validation import Rule


@hookimpl
def gap_commands() -> list[Command]:
    return [
        Command(
            "tools", "See which tools a workflow can call.", "gap_authoring.commands.tools:tools_command"
        ),
        Command(
            "new", "Start a workflow, tool pack, plugin or nodeset.", "gap_authoring.commands.new:new_command"
        ),
        Command(
            "schema", "Print a JSON Schema of workflow.json.", "gap_authoring.commands.editors:schema_command"
        ),
        Command(
            "completion",
            "Print a shell's completion script.",
            "gap_authoring.commands.editors:completion_command",
        ),
    ]


@hookimpl
def gap_examples() -> list[Example]:
    folder = Path(__file__).with_name("examples") / "count"
    return [Example("count", "Two scripts and a branch. It needs no robot.", folder, ("--inputs", "limit=3"))]


@hookimpl
def gap_extensions() -> list[Extension]:
    return [Extension("authoring", _attach, order=1)]


@hookimpl
def gap_validators() -> list[Rule]:
    return [
        Rule("dead-cycle", dead_cycles),
        Rule("wrong-type", wrong_types, needs_code=True),
        Rule("router-fields", router_fields, needs_code=True),
    ]


def _attach(setup: Setup) -> None:
    for given in setup.options["tools"] or ():
        if isinstance(given, str | os.PathLike):
            from gap_authoring.tool_files import add_tool_file

            add_tool_file(setup, given)
    builder = setup.workflow.source
    functions, tools = getattr(builder, "functions", {}), getattr(builder, "tools", [])
    if functions or tools:
        from gap_authoring.function_nodes import attach

        attach(setup, functions, tools)
    if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        from gap_authoring.notebook.display import show_in

        show_in(shell, setup)
