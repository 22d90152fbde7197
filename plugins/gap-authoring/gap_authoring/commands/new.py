"""`gap new`."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

import click

from gap_authoring.commands.scaffold import make_project
from gap_core.api import Plugins
from gap_core.cli.output import printable
from gap_core.commands import Example
from gap_core.errors import BadInput
from gap_core.findings import suggest

_FIRST_EXAMPLE = "count"


def new_command(plugins: Plugins) -> click.Command:
    examples = plugins.table(Example)
    listed = "\n".join(f"  {each.name:<18}{each.summary}" for each in examples.values())

    @click.command("new", epilog=f"\b\nExamples:\n{listed}")
    @click.argument("kind", type=click.Choice(["workflow", "tool-pack", "plugin", "nodeset"]))
    @click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
    @click.option(
        "--example",
        metavar="NAME",
        help="The shipped workflow to start from.",
        shell_complete=lambda _, __, typed: [name for name in examples if name.startswith(typed)],
    )
    def command(kind: str, folder: Path, example: str | None) -> None:
        """Make a small working project, with a test, to build on."""
        if example and kind != "workflow":
            raise BadInput("--example is for `gap new workflow`. Leave it out.")
        name = example or _FIRST_EXAMPLE
        if name not in examples:
            advice = plugins.absent("example", name) or suggest(name, examples)
            raise BadInput(f"There is no example {name!r}. {advice}")
        if kind == "nodeset" and (absent := plugins.why_absent("nodeset")):
            raise BadInput(f"Nothing could serve a nodeset. {absent}")
        start = examples[name] if kind == "workflow" else None
        make_project(kind, folder, plugins, start)
        # An environment that uv made has no pip, so a bare `pip` would install into some other one.
        install = ["pip", "--python", sys.executable, "install", "-e", ".", "pytest"]
        steps = [["cd", str(folder)], ["gap", "run", ".", *start.arguments] if start else install, ["pytest"]]
        lines = "".join(f"\n  {shlex.join(step)}" for step in steps)
        about = f"{start.summary}\n" if start else ""
        click.echo(printable(f"Made a {kind} in {folder}.\n{about}Next:{lines}"))

    return command
