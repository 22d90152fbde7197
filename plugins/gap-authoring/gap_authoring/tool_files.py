"""`--tools FILE.py`: the tools of a Python file, called in the run's own process."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from gap_core.api import Scripts
from gap_core.errors import BadInput
from gap_core.extensions import Setup
from gap_core.findings import NodeFault
from gap_core.tools import marked_in


def add_tool_file(setup: Setup, given: str | os.PathLike[str]) -> None:
    name = os.fspath(given)
    if not os.path.isfile(path := os.path.expanduser(name)):  # noqa: PTH111, PTH113 - Path's raise for odd names
        raise BadInput(
            f"tools names {name!r:.200}, which is not a file. Give a Python file of @tool functions."
        )
    file = Path(path).resolve()
    scripts = _loader_for(file, setup)
    try:
        module = scripts.load(relative := file.relative_to(scripts.folder).as_posix())
    except NodeFault as fault:
        raise BadInput(f"{fault.message.replace(relative, name, 1)} {fault.fix}") from fault
    if not (tools := marked_in(module)):
        raise BadInput(f'{name} holds no tool. Mark its functions with @tool(name="pack.verb").')
    setup.tools.add(tools, name)
    copies = (f"scripts/tool_files/{'_' * count}{file.name}" for count in range(len(setup.script_texts) + 1))
    free = next(each for each in copies if each not in setup.script_texts)
    setup.script_texts[free] = partial(file.read_bytes().decode, errors="surrogateescape")


def _loader_for(file: Path, setup: Setup) -> Scripts:
    """Files that import one another must share a loader, or each would have its own copy of the other's state."""
    if setup.workflow.folder and file.is_relative_to(setup.scripts.folder):
        return setup.scripts

    def make() -> Scripts:
        scripts = Scripts(file.parent, "tools")
        setup.cleanup.callback(scripts.close)
        return scripts

    return setup.once((Scripts, file.parent), make)
