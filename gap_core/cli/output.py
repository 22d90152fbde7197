"""Printing for commands. Whatever a user wrote stays text."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import click

__all__ = ["complain", "json_option", "print_json", "print_table", "printable"]

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"error": "red", "warning": "yellow"}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def printable(text: object) -> str:
    """Text with the characters that a terminal would obey written as escapes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def labelled(label: str, message: str) -> str:
    head = click.style(f"{label}: ", fg=_COLOURS.get(label), bold=True) if label else ""
    return head + printable(message)


def complain(message: str, label: str = "error") -> None:
    """Write to standard error. If that is full or gone, a run must still go on, and recover."""
    with suppress(OSError):
        # The file is named, so that the line goes above a live display that has taken stderr over.
        click.echo(labelled(label, message), file=sys.stderr)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    lines = _fitted_to_terminal(columns, cells) if sys.stdout.isatty() else _a_line_each([columns, *cells])
    click.echo("\n".join(line.rstrip() for line in lines))


def _a_line_each(rows: Sequence[Sequence[str]]) -> list[str]:
    """For grep and its like, which need each row whole."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return ["  ".join(map(str.ljust, row, widths)).replace("\n", " ") for row in rows]


def _fitted_to_terminal(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    with console.capture() as captured:
        console.print(table)
    return captured.get().splitlines()
