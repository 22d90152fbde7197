"""`gap cassette`."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

import click

from gap_cassette.cassette import Cassette
from gap_cassette.diff import cassette_differences
from gap_cassette.records import Call
from gap_core.api import Plugins
from gap_core.cli.output import json_option, print_json, print_table, printable
from gap_core.errors import BadInput, describe
from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets

_MAX_ROWS = 50
_CELL_WIDTH = 60
_MAX_DEPTH = 100


def cassette_command(plugins: Plugins) -> click.Command:
    all_option = click.option("--all", "every", is_flag=True, help=f"Do not stop at {_MAX_ROWS} rows.")

    @click.group("cassette")
    def group() -> None:
        """Look into cassettes, and compare them."""

    @group.command()
    @click.argument("file")
    @all_option
    @json_option
    def show(file: str, every: bool, as_json: bool) -> None:
        """List the tools and the calls in a cassette."""
        with Cassette(file, plugins) as cassette:
            header, counts, calls = cassette.header, Counter[str](), list[dict[str, Any]]()
            for call in cassette:
                counts[call.tool] += 1
                if every or as_json or len(calls) < _MAX_ROWS:
                    calls.append(_plain(call))
        failure = header.ending.failure and str(header.ending.failure)
        tools = {name: counts[name] for name in header.manifests}
        if as_json:
            print_json({"version": header.version, "failure": failure, "tools": tools, "calls": calls})
            return
        outcome = f"failed with {failure}" if failure else "succeeded"
        click.echo(
            printable(f"{file}: version {header.version}, {counts.total():,} calls. The run {outcome}")
            + "." * (not failure)
        )
        click.echo()
        print_table(["Tool", "Calls"], tools.items())
        click.echo()
        rows = [
            (call["at"], call["tool"], _cell(call["arguments"] or ""), _cell(call["error"] or call["result"]))
            for call in calls
        ]
        print_table(["Visit", "Tool", "Arguments", "Result"], rows)
        _say_left_out(counts.total() - len(calls))

    @group.command()
    @click.argument("first")
    @click.argument("second")
    @all_option
    @json_option
    def diff(first: str, second: str, every: bool, as_json: bool) -> None:
        """Say where two cassettes differ. The exit status is 1 if they do."""
        with Cassette(first, plugins) as old, Cassette(second, plugins) as new:
            try:
                found = list(cassette_differences(old, new))
            except (
                ValueError,
                TypeError,
                LookupError,
                ArithmeticError,
                AttributeError,
                RecursionError,
            ) as fault:
                raise BadInput(f"{first} and {second} cannot be compared ({describe(fault)}).") from fault
        if as_json:
            print_json([dict(zip(("at", "tool", "difference"), each, strict=True)) for each in found])
        elif found:
            shown = found if every else found[:_MAX_ROWS]
            print_table(["Visit", "Tool", "Difference"], shown)
            _say_left_out(len(found) - len(shown))
        else:
            click.echo("The cassettes hold the same run.")
        sys.exit(1 if found else 0)

    return group


def _plain(call: Call) -> dict[str, Any]:
    return {
        "at": call.at,
        "tool": call.tool,
        "arguments": PlainWalker(Secrets()).convert(_described(call.arguments)),
        "result": PlainWalker(Secrets()).convert(call.result),
        "error": "cancelled" if call.cancelled else call.error and str(call.error),
    }


def _described(summary: Any, depth: int = 0) -> Any:
    """Arguments, with each fingerprint as its description, as deep as they will be shown."""
    if isinstance(summary, dict) and depth < _MAX_DEPTH:
        return {key: _described(item, depth + 1) for key, item in summary.items()}
    if isinstance(summary, list) and depth < _MAX_DEPTH:
        return [_described(item, depth + 1) for item in summary]
    match summary:
        case tuple([str(description), *_]):
            return f"<{description}>"
    return summary


def _cell(value: Any) -> str:
    text = " ".join(str(_rounded(value)).replace("'", "").split())
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value[:_CELL_WIDTH]]
    return round(value, 4) if isinstance(value, float) else value


def _say_left_out(count: int) -> None:
    if count:
        click.echo(f"and {count:,} more, which --all lists.")
