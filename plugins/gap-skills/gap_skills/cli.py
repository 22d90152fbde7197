"""`gap skills`."""

from __future__ import annotations

import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from textwrap import shorten
from typing import Any

import click

from gap_core.api import Plugins, Scripts
from gap_core.cli.output import complain, json_option, print_json, print_table
from gap_skills.bundles import Bundle
from gap_skills.library import Library


def skills_command(plugins: Plugins) -> click.Command:
    @click.group("skills")
    def group() -> None:
        """See what a skills folder holds."""

    @group.command("list")
    @click.argument("folders", nargs=-1, metavar="[FOLDER]...")
    @click.option("--skills", multiple=True, metavar="FOLDER", help="The same as giving FOLDER.")
    @json_option
    def list_bundles(folders: tuple[str, ...], skills: tuple[str, ...], as_json: bool) -> None:
        """List the bundles of some folders, or of this one. It imports each bundle's tools.py."""
        with closing(Scripts(Path.cwd())) as scripts, redirect_stdout(sys.stderr):
            library = Library([*folders, *skills] or Path.cwd(), scripts)
        records = [_record(bundle, library) for bundle in library.bundles]
        if as_json:
            print_json(records)
            return
        rows = [
            (r["name"], r["kind"], r["status"], ", ".join(r["tools"]), shorten(r["description"], 70))
            for r in records
        ]
        print_table(["Bundle", "Kind", "Status", "Tools", "Description"], rows)
        for fault in library.faults.values():
            complain(fault, label="warning")

    return group


def _record(bundle: Bundle, library: Library) -> dict[str, Any]:
    return {
        "name": bundle.name,
        "kind": bundle.kind,
        "status": "unsupported" if not bundle.supported else "broken" if bundle in library.faults else "ok",
        "error": library.faults.get(bundle),
        "tools": [tool.name for tool in library.loaded[bundle].tools] if bundle in library.loaded else [],
        "description": bundle.description,
        "folder": str(bundle.folder),
    }
