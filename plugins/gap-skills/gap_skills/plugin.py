"""The hooks of gap-skills."""

from __future__ import annotations

from collections.abc import Iterable

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.extensions import Extension, Setup
from gap_core.findings import Finding
from gap_core.options import Option
from gap_core.validation import Check, Rule


@hookimpl
def gap_extensions() -> list[Extension]:
    option = Option(
        "skills",
        "Load the skill bundles of a folder.",
        flag="--skills",
        click={"metavar": "FOLDER", "multiple": True},
        gives_tools=True,
    )
    return [Extension("skills", _attach, (option,), order=10)]


@hookimpl
def gap_validators() -> list[Rule]:
    return [Rule("skills", _unavailable_tools, needs_code=True)]


@hookimpl
def gap_commands() -> list[Command]:
    return [Command("skills", "See what a skills folder holds.", "gap_skills.cli:skills_command")]


def _attach(setup: Setup) -> None:
    if setup.options["skills"] is not None:
        from gap_skills.library import Library

        library = setup.shared[__name__] = Library(setup.options["skills"], setup.scripts)
        library.attach(setup)


def _unavailable_tools(check: Check) -> Iterable[Finding]:
    library = check.setup.shared.get(__name__)
    return library.unavailable_tools(check.setup) if library else ()
