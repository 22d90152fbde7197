"""`gap tools`."""

from __future__ import annotations

import inspect
from typing import Any

import click

from gap_core.api import Plugins, WorkflowExecutor
from gap_core.cli.flags import RunRequest
from gap_core.cli.output import complain, json_option, print_json, print_table, printable
from gap_core.errors import BadInput
from gap_core.extensions import Setup
from gap_core.tools import Tool
from gap_core.values.shapes import Shape


def empty_executor(**options: Any) -> WorkflowExecutor:
    """It has every tool that a workflow could call, those of unopened connectors too."""
    empty = {
        "version": 3,
        "nodes": {"done": {"type": "end", "status": "success"}},
        "edges": [["START", "done"]],
    }
    return WorkflowExecutor(empty, entry="validate", **options)


def tools_command(plugins: Plugins) -> click.Command:
    def setup_for(values: dict[str, Any]) -> Setup:
        executor = empty_executor(**RunRequest.read(plugins, values).options)
        return click.get_current_context().with_resource(executor).setup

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
            print_json(_record(tool))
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


def _spelled_out(shape: Shape) -> str:
    fields = ", ".join(f"{key}: {field.name}" for key, field in shape.fields.items())
    return f"{{{fields}}}" if shape.kind == "record" else shape.name


def _describe(tool: Tool) -> None:
    traits = [
        *tool.tags,
        *["streaming"] * tool.streaming,
        *["external"] * tool.external,
        f"from {tool.provider}",
    ]
    click.echo(click.style(printable(tool.name), bold=True) + printable(f"  ({', '.join(traits)})"))
    doc = inspect.getdoc(tool.function) or ""
    click.echo(printable(doc if doc.startswith(tool.summary) else f"{tool.summary}\n\n{doc}").strip() + "\n")
    if parameters := tool.signature.parameters:
        rows = [
            (name, p.shape.name, "(required)" if p.required else p.default) for name, p in parameters.items()
        ]
        print_table(["Parameter", "Type", "Default"], rows)
        click.echo()
    click.echo(printable(f"Returns {_spelled_out(tool.signature.returns)}"))
