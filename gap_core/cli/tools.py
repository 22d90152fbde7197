"""`gap tools`."""

from __future__ import annotations

import inspect
from typing import Any

import click

from gap_core.cli.flags import flags_of, read_flags
from gap_core.cli.output import complain, json_option, print_json, print_table, printable
from gap_core.errors import BadInput
from gap_core.executor import prepare
from gap_core.plugins import Plugins
from gap_core.registry import Registry
from gap_core.shapes import Shape
from gap_core.tools import Tool


def tools_command(plugins: Plugins) -> click.Command:
    giving_tools = [option for option in plugins.options.records() if option.gives_tools]

    def registry_for(values: dict[str, Any]) -> Registry:
        setup = prepare({"version": 3, "nodes": {}}, None, read_flags(plugins, values).options, "validate")
        click.get_current_context().with_resource(setup.cleanup)
        setup.attach()
        return setup.tools

    def complete(ctx: click.Context, argument: click.Parameter, typed: str) -> list[str]:
        registry = Registry(plugins)
        registry.add_described_connectors()
        return [tool.name for tool in registry.all() if tool.name.startswith(typed)]

    @click.group("tools")
    def group() -> None:
        """See which tools a workflow can call."""

    @group.command("list", params=flags_of(giving_tools))
    @json_option
    def list_tools(as_json: bool, **values: Any) -> None:
        """List the tools of every installed pack and connector."""
        registry = registry_for(values)
        tools = registry.all()
        if as_json:
            print_json([_record(tool) for tool in tools])
        else:
            print_table(["Tool", "Tags", "Summary"], [(t.name, ", ".join(t.tags), t.summary) for t in tools])
        for problem in (*registry.failures.values(), *registry.clashes(), plugins.failures_note().strip()):
            if problem:
                complain(problem, label="warning")

    @group.command("show", params=flags_of(giving_tools))
    @click.argument("name", shell_complete=complete)
    @json_option
    def show_tool(name: str, as_json: bool, **values: Any) -> None:
        """Show what one tool takes and returns."""
        registry = registry_for(values)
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
