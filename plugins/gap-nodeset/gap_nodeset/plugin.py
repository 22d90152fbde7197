"""The hooks of this distribution."""

from __future__ import annotations

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.extensions import Extension, Setup
from gap_core.options import Option


@hookimpl
def gap_extensions() -> list[Extension]:
    option = Option(
        "nodesets",
        "Call these tools in a server: an installed nodeset's name, a Python file or folder, or "
        "tcp://HOST:PORT. Settings follow commas, as in vision,python=VENV,timeout_s=30.",
        flag="--nodeset",
        click={"multiple": True, "metavar": "SOURCE"},
        gives_tools=True,
    )
    return [Extension("nodesets", _attach, (option,), order=10)]


@hookimpl
def gap_commands() -> list[Command]:
    return [Command("nodeset", "Run tool packs as servers.", "gap_nodeset.cli:nodeset_command")]


def _attach(setup: Setup) -> None:
    if setup.options["nodesets"]:
        from gap_nodeset.extension import attach, share_files

        if not setup.offline:
            attach(setup)
        share_files(setup)
