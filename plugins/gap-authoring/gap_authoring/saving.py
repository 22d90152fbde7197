"""Writing a builder's workflow to a folder, with its scripts and checkpoints."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_authoring import function_source
from gap_authoring.compact_json import workflow_text
from gap_authoring.function_nodes import MARK
from gap_core.api import load_plugins
from gap_core.errors import BadInput

if TYPE_CHECKING:
    from gap_authoring.builder import Workflow

WORKFLOW_FILE = "workflow.json"


def save_workflow(workflow: Workflow, path: str | os.PathLike[str], *, checkpoints: bool) -> Path:
    file = Path(path) if Path(path).suffix == ".json" else Path(path) / WORKFLOW_FILE
    try:
        written = _checkpoint_files(workflow, file.parent) if checkpoints else {}
        written |= _function_files(workflow, file.parent)
        files = _carried_files(workflow, file.parent, skip=written) | written
        files[file] = workflow_text(_as_seen_from(workflow, file.parent)).encode()
        for target, content in files.items():
            _write_atomically(target, content)
    except OSError as fault:
        raise BadInput(f"Cannot save the workflow: {fault.filename or file}: {fault.strerror}.") from fault
    return file


def _as_seen_from(workflow: Workflow, destination: Path) -> dict[str, Any]:
    """The JSON, with each `use` that is a relative path leading to the same workflow from another folder."""
    document, here = workflow.to_dict(), workflow.folder or Path.cwd()
    for node in _nodes_in(document) if destination.resolve() != here else ():
        use = node.get("use")
        if isinstance(use, str) and not Path(use).is_absolute() and (here / use).exists():
            path = os.path.relpath((here / use).resolve(), destination.resolve())
            node["use"] = path if path.startswith("../") else f"./{path}"
    return document


def _function_files(workflow: Workflow, destination: Path) -> dict[Path, bytes]:
    files = {}
    for path, script in workflow.functions.items():
        if (file := destination / path).exists() and not file.read_bytes().startswith(MARK.encode()):
            raise BadInput(f"{file} was not written by the builder. Delete it, or rename the node.")
        try:
            files[file] = script.text().encode()
        except function_source.Uncopyable as reason:
            raise BadInput(
                f"A function cannot be saved as {path}: {reason}. "
                "Pass what it needs as an input, or write the script by hand."
            ) from None
    return files


def _checkpoint_files(workflow: Workflow, destination: Path) -> dict[Path, bytes]:
    plugins, files = load_plugins(), {}
    for name, subgraph in workflow.subgraphs.items():
        if not subgraph.checkpoints:
            continue
        if advice := plugins.why_absent("checkpoints"):
            raise BadInput(f"Nothing can save the checkpoints of {name!r}. {advice}")
        if Path(name).name != name or name.startswith("."):
            raise BadInput(f"{name!r} cannot be the name of a checkpoint file. Rename the subgraph.")
        _, file_text = plugins.given("gap_checkpoint_writers")[0]
        places = [
            folder / "checkpoints" / f"{name}.py" for folder in (destination, workflow.folder) if folder
        ]
        files[places[0]] = file_text(subgraph.checkpoints, places, function_source.argument).encode()
    return files


def _carried_files(workflow: Workflow, destination: Path, skip: Iterable[Path]) -> dict[Path, bytes]:
    """The files of its own folder that it needs in another."""
    if workflow.folder is None:
        return {}
    named = {node.get("script") for node in _nodes_in(workflow.to_dict())}
    needed = [
        *workflow.folder.glob("scripts/**/*"),
        *workflow.folder.glob("checkpoints/**/*.py"),
        # Scripts may import these.
        *workflow.folder.glob("*.py"),
        *(file for first in workflow.folder.glob("*/__init__.py") for file in first.parent.rglob("*")),
        *(
            workflow.folder / name
            for name in named
            if name and ".." not in name and not Path(name).is_absolute()
        ),
    ]
    files = {
        target: source.read_bytes()
        for source in needed
        if source.is_file()
        and source.suffix != ".pyc"
        and (target := destination / source.relative_to(workflow.folder)) not in skip
    }
    for target, content in files.items():
        if target.exists() and target.read_bytes() != content:
            raise BadInput(
                f"{target} differs from the file in {workflow.folder}. Delete it, or save elsewhere."
            )
    return {target: content for target, content in files.items() if not target.exists()}


def _nodes_in(document: dict[str, Any]) -> list[dict[str, Any]]:
    graphs = [document, *document.get("subgraphs", {}).values()]
    nodes = [node for graph in graphs for node in graph["nodes"].values()]
    return nodes + [monitor for node in nodes for monitor in node.get("monitors", ())]


def _write_atomically(file: Path, content: bytes) -> None:
    """A full disk or a crash leaves the file as it was."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    try:
        partial.write_bytes(content)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
