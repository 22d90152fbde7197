"""The hooks of gap-authoring."""

from pathlib import Path

from gap_authoring.advice import dead_cycles
from gap_authoring.type_rules import router_fields, wrong_types
from gap_core import hookimpl
from gap_core.commands import Command, Example
from gap_core.validation import Rule


@hookimpl
def gap_commands() -> list[Command]:
    return [
        Command("tools", "See which tools a workflow can call.", "gap_authoring.tools:tools_command"),
        Command("new", "Start a workflow, tool pack, plugin or nodeset.", "gap_authoring.new:new_command"),
        Command("schema", "Print a JSON Schema of workflow.json.", "gap_authoring.editors:schema_command"),
        Command(
            "completion", "Print a shell's completion script.", "gap_authoring.editors:completion_command"
        ),
    ]


@hookimpl
def gap_examples() -> list[Example]:
    folder = Path(__file__).with_name("examples") / "count"
    return [Example("count", "Two scripts and a branch. It needs no robot.", folder, ("--inputs", "limit=3"))]


@hookimpl
def gap_validators() -> list[Rule]:
    return [
        Rule("dead-cycle", dead_cycles),
        Rule("wrong-type", wrong_types, needs_code=True),
        Rule("router-fields", router_fields, needs_code=True),
    ]
