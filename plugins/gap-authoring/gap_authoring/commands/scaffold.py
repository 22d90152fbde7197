"""Making small projects to start from."""

from __future__ import annotations

import json
import keyword
import re
import shlex
import sys
import unicodedata
from itertools import pairwise
from pathlib import Path
from string import Template

from gap_authoring.commands.schema import workflow_schema
from gap_authoring.compact_json import workflow_text
from gap_authoring.saving import WORKFLOW_FILE
from gap_core.api import Plugins
from gap_core.commands import Example
from gap_core.errors import BadInput
from gap_core.tools import Tool

_TEMPLATES = Path(__file__).parents[1] / "templates"
_SCHEMA_FILE = "workflow.schema.json"


def make_project(kind: str, folder: Path, plugins: Plugins, example: Example | None = None) -> None:
    """Fill a new or empty folder. Nothing that exists is overwritten."""
    package = _package_name(folder, installed=kind != "workflow", plugins=plugins)
    arguments = list(example.arguments) if example else []
    pairs = list(pairwise(arguments))
    values = {
        "package": package,
        "name": package.replace("_", "-"),
        "summary": example.summary if example else "",
        "arguments": json.dumps(arguments),
        "flags": "".join(f" {shlex.quote(argument)}" for argument in arguments),
        "sim": shlex.quote(dict(pairs).get("--sim", "tabletop")),
        "inputs": "".join(f" {shlex.join(pair)}" for pair in pairs if pair[0] == "--inputs"),
    }
    files = {
        Template(path.removesuffix(".tmpl")).substitute(values): Template(text.decode())
        .substitute(values)
        .encode()
        for shared_by in ("all", kind)
        for path, text in _files_in(_TEMPLATES / shared_by).items()
    }
    if example:
        files = _files_in(example.folder) | files
        document = {"$schema": f"./{_SCHEMA_FILE}", **json.loads(files[WORKFLOW_FILE])}
        files[WORKFLOW_FILE] = workflow_text(document).encode()
        files[_SCHEMA_FILE] = json.dumps(workflow_schema(plugins), indent=2).encode() + b"\n"
    try:
        if folder.exists() and any(entry.name != ".git" for entry in folder.iterdir()):
            raise BadInput(f"{folder} is not empty. Name a new folder.")
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
    except OSError as fault:
        raise BadInput(f"Cannot write to {folder}: {fault.strerror}.") from fault


def _files_in(folder: Path) -> dict[str, bytes]:
    found = (file for file in sorted(folder.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def _package_name(folder: Path, *, installed: bool, plugins: Plugins) -> str:
    letters = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    name = "_".join(re.findall(r"[a-z0-9]+", letters.lower())) or "project"
    taken = {"gap", "gap_core", "tests", *sys.stdlib_module_names}
    taken |= {
        spelling for each in plugins.loaded for spelling in (each.name, f"gap_{each.name}") if installed
    }
    return (
        f"my_{name}"
        if name in taken or Tool.is_reserved(name) or keyword.iskeyword(name) or name[0].isdigit()
        else name
    )
