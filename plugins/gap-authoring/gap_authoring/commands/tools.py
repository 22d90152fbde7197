"""`gap tools`."""

from __future__ import annotations

import inspect
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from gap_core.api import Plugins, WorkflowExecutor
from gap_core.cli.flags import RunRequest
from gap_core.cli.output import complain, json_option, print_json, print_table, printable
from gap_core.connector import Connector
from gap_core.errors import BadInput
from gap_core.extensions import Setup
from gap_core.tools import Tool
from gap_core.values.shapes import Shape


def empty_executor(connector: Connector | None = None, **options: Any) -> WorkflowExecutor:
    """It has every tool that a workflow could call: with no connector, those of every installed one."""
    empty = {
        "version": 3,
        "nodes": {"done": {"type": "end", "status": "success"}},
        "edges": [["START", "done"]],
    }
    return WorkflowExecutor(empty, connector, entry="validate", **options)


def tools_command(plugins: Plugins) -> click.Command:
    def setup_for(values: dict[str, Any]) -> Setup:
        request, keep = RunRequest.read(plugins, values), click.get_current_context().with_resource
        with redirect_stdout(sys.stderr):  # What a file prints as it loads must not spoil the JSON.
            return keep(empty_executor(keep(request.simulator(plugins)), **request.options)).setup

    def complete(ctx: click.Context, argument: click.Parameter, typed: str) -> list[str]:
        with empty_executor() as executor:
            return [tool.name for tool in executor.setup.tools.all() if tool.name.startswith(typed)]

    @click.group("tools")
    def group() -> None:
        """See which tools a workflow can call."""

    @group.command("list", params=RunRequest.flags(plugins, tools_only=True))
    @json_option
    def list_tools(as_json: bool, **values: Any) -> None:
        """List the tools of every installed pack and connector."""
        registry = setup_for(values).tools
        tools = registry.all()
        if as_json:
            print_json([_record(tool) for tool in tools])
        else:
            print_table(["Tool", "Tags", "Summary"], [(t.name, ", ".join(t.tags), t.summary) for t in tools])
        for problem in (
            *registry.failures.values(),
            *registry.clashes.values(),
            plugins.failures_note().strip(),
        ):
            if problem:
                complain(problem, label="warning")

    @group.command("show", params=RunRequest.flags(plugins, tools_only=True))
    @click.argument("name", shell_complete=complete)
    @json_option
    def show_tool(name: str, as_json: bool, **values: Any) -> None:
        """Show what one tool takes and returns."""
        registry = setup_for(values).tools
        tool = registry.find(name)
        if tool is None:
            raise BadInput(f"There is no tool {name!r}. {registry.advice(name)}")
        if as_json:
            print_json({**_record(tool), "description": _description(tool), "types": _types(tool)})
        else:
            _describe(tool)

    return group


def _record(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "summary": tool.summary,
        "tags": list(tool.tags),
        "streaming": tool.streaming,
        "external": tool.external,
        "provider": tool.provider,
        "parameters": [
            {"name": name, "type": each.shape.name, "required": each.required, "default": each.default}
            for name, each in tool.signature.parameters.items()
        ],
        "returns": _spelled_out(tool.signature.returns),
    }


def _description(tool: Tool) -> str:
    doc = inspect.getdoc(tool.function) or ""
    return (doc if doc.startswith(tool.summary) else f"{tool.summary}\n\n{doc}").strip()


def _records_in(tool: Tool) -> list[Shape]:
    """Each TypedDict that it takes or returns, at any depth."""
    shapes = [*(each.shape for each in tool.signature.parameters.values()), tool.signature.returns]
    for shape in shapes:  # It grows as it is read.
        shapes += [each for each in (*shape.items, *shape.fields.values()) if each not in shapes]
    return [
        shape for index, shape in enumerate(shapes) if shape.kind == "record" and shape not in shapes[:index]
    ]


def _types(tool: Tool) -> list[dict[str, Any]]:
    return [
        {
            "name": record.name,
            "fields": [
                {"name": key, "type": field.name, "required": key in record.required}
                for key, field in record.fields.items()
            ],
        }
        for record in _records_in(tool)
    ]


def _spelled_out(shape: Shape) -> str:
    fields = ", ".join(f"{key}: {field.name}" for key, field in shape.fields.items())
    return f"{{{fields}}}" if shape.kind == "record" else shape.name


def _fields_of(record: Shape) -> str:
    return ", ".join(
        f"{key}: {field.name}{'' if key in record.required else ' (optional)'}"
        for key, field in record.fields.items()
    )


def _describe(tool: Tool) -> None:
    traits = [
        *tool.tags,
        *["streaming"] * tool.streaming,
        *["external"] * tool.external,
        f"from {tool.provider}",
    ]
    click.echo(click.style(printable(tool.name), bold=True) + printable(f"  ({', '.join(traits)})"))
    click.echo(printable(_description(tool)) + "\n")
    if parameters := tool.signature.parameters:
        rows = [
            (name, p.shape.name, "(required)" if p.required else p.default) for name, p in parameters.items()
        ]
        print_table(["Parameter", "Type", "Default"], rows)
        click.echo()
    click.echo(printable(f"Returns {_spelled_out(tool.signature.returns)}"))
    if records := _records_in(tool):
        click.echo()
        print_table(["Type", "Fields"], [(each.name, _fields_of(each)) for each in records])
