"""The tools of a nodeset: found in the server, and guessed at in the client, which imports none of them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from gap_core.api import Plugins, Scripts, load_plugins
from gap_core.errors import BadInput
from gap_core.findings import NodeFault, listing, suggest
from gap_core.tools import Tool, ToolPack, marked_in

# Finds `@tool(...)` and its name's prefix, which is empty for a computed name. It is not parsed as Python,
# as the file may be written for a newer version.
_MARK = re.compile(r"""(?:@[\w.]+\.|(?<![\w.]))tool\(\s*(?:(?:name\s*=\s*)?["']([\w-]+)\.)?""")


def prefix_of(tool_name: str) -> str:
    return tool_name.partition(".")[0]


def is_path(source: object) -> bool:
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    return "/" in source or source.endswith(".py") or source in (".", "..")


def _marks(file: Path) -> list[str]:
    try:
        return _MARK.findall(file.read_text("utf-8", "replace"))
    except OSError as fault:
        raise BadInput(f"The nodeset {file} cannot be read: {fault.strerror}.") from fault


def files_of(path: Path) -> list[Path]:
    """A folder's other files are left alone, as importing a `train.py` or a `setup.py` would run it."""
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.glob("*.py") if not file.name.startswith("."))
    return [file for file in files if _marks(file)] or [file for file in files if file.name == "__init__.py"]


def prefixes_in(path: Path) -> set[str] | None:
    """The prefixes of the tools in a file or folder, or None if only running it can tell."""
    prefixes = {prefix for file in files_of(path) for prefix in _marks(file)}
    return prefixes if prefixes and "" not in prefixes else None


def installed_offers(name: str, plugins: Plugins) -> list[Tool | ToolPack]:
    """What the plugins give under the prefix `name`. Nothing is loaded."""
    if offers := [offer for _, offer in plugins.tools if prefix_of(offer.name) == name]:
        return offers
    known = {prefix_of(offer.name) for _, offer in plugins.tools}
    if Path(name).is_dir():
        advice = f"For the folder, write ./{name}."
    else:
        others = f"The installed ones are {listing(sorted(known))}." if known else ""
        advice = plugins.absent("tool", name) or suggest(name, known, others)
    raise BadInput(f"No nodeset {name!r} is installed. {advice}{plugins.failures_note()}".rstrip())


def load_tools(source: str) -> list[Tool]:
    """Import a nodeset."""
    if is_path(source):
        tools = _load_files(Path(source).resolve())
    else:
        offers = installed_offers(source, load_plugins())
        tools = [tool for each in offers for tool in (each.load() if isinstance(each, ToolPack) else [each])]
    if not tools:
        raise BadInput(f'{source} holds no tool. Mark its functions with @tool(name="pack.verb").')
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if by_name.setdefault(tool.name, tool).function != tool.function:
            raise BadInput(f"{source} has two tools named {tool.name!r}. Rename one.")
    return list(by_name.values())


def _load_files(path: Path) -> list[Tool]:
    scripts = Scripts(path if path.is_dir() else path.parent)
    try:
        modules = [scripts.load(file.name) for file in files_of(path)]
    except NodeFault as fault:
        raise BadInput(fault.message) from fault
    return [Tool.of(function) for module in modules for function in marked_in(module)]
