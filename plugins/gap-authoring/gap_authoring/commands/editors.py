"""`gap schema` and `gap completion`: help for editors and shells."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from gap_authoring.commands.schema import workflow_schema
from gap_core.api import Plugins
from gap_core.cli.output import print_json


def schema_command(plugins: Plugins) -> click.Command:
    @click.command("schema")
    def command() -> None:
        """Print a JSON Schema of workflow.json, with the installed node types and tools.

        Save it beside a workflow, and name it there under "$schema".
        """
        print_json(workflow_schema(plugins))

    return command


def completion_command(plugins: Plugins) -> click.Command:
    @click.command("completion")
    @click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
    @click.pass_context
    def command(ctx: click.Context, shell: str) -> None:
        """Print the script that completes commands, tools and connectors.

        In ~/.bashrc, for example: eval "$(gap completion bash)"
        """
        completion = get_completion_class(shell)
        assert completion is not None
        click.echo(completion(ctx.find_root().command, {}, "gap", "_GAP_COMPLETE").source())

    return command
