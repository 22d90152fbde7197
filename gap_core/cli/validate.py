"""`gap validate`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import attrs
import click

from gap_core._graph.loader import GraphSource
from gap_core.api import Plugins, validate
from gap_core.cli.flags import RunRequest
from gap_core.cli.output import BAD_INPUT, json_option, labelled, print_json, printable
from gap_core.errors import GraphValidationError, WorkflowValidationError
from gap_core.findings import Finding


def validate_command(plugins: Plugins) -> click.Command:
    @click.command("validate", params=RunRequest.flags(plugins, tools_only=True))
    @click.argument("graph", type=click.Path())
    @click.option("--structure-only", is_flag=True, help="Skip the checks that need tools and scripts.")
    @json_option
    def command(graph: str, structure_only: bool, as_json: bool, **values: Any) -> None:
        """Check a workflow, and list the inputs that a run must supply."""
        request = RunRequest.read(plugins, values)
        sys.exit(report_validation(graph, request, plugins, as_json=as_json, structure_only=structure_only))

    return command


def report_validation(
    graph: GraphSource, request: RunRequest, plugins: Plugins, *, as_json: bool, structure_only: bool = False
) -> int:
    """Print a workflow's findings, and return the exit status."""
    inputs: list[str] = []
    try:
        with redirect_stdout(sys.stderr), request.simulator(plugins) as connector:
            check = validate(graph, connector, structure_only=structure_only, **request.options)
        findings, inputs = check.findings, sorted(check.needed_inputs)
    except GraphValidationError as fault:
        findings = fault.issues
    except WorkflowValidationError as fault:
        if not as_json:
            raise
        findings = [Finding("unreadable", "$", str(fault), "")]
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json:
        print_json(
            {"valid": not errors, "findings": [attrs.asdict(each) for each in findings], "inputs": inputs}
        )
    else:
        for finding in findings:
            click.echo(labelled(finding.severity, str(finding)))
        if inputs:
            click.echo(printable(f"A run must supply: {', '.join(f'in.{name}' for name in inputs)}"))
        verdict = "Not valid" if errors else "Valid"
        click.echo(f"{verdict}: {_count(errors, 'error')}, {_count(len(findings) - errors, 'warning')}.")
    return BAD_INPUT if errors else 0


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
