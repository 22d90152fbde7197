"""What an executor runs, read once and put in each of its traces."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets
from gap_trace.layout import SCRIPTS, WORKFLOW
from gap_trace.writer.origin import origin_of
from gap_trace.writer.scrubbing import scrub_value
from gap_trace.writer.topology import Topology

if TYPE_CHECKING:
    from importlib.metadata import Distribution

    from gap_core.extensions import Setup
    from gap_core.model import Workflow
    from gap_trace.writer.folder import LockedFolder

MAX_COPIED_BYTES = 4 * 2**20


class _Copy:
    """One workflow's JSON and scripts. They are read as the executor loads them: a later edit is not what runs."""

    def __init__(self, workflow: Workflow, setup: Setup) -> None:
        self.scripts = dict(_read_scripts(workflow, setup.scripts_of(workflow).folder))
        file = workflow.file
        self._file = file.read_bytes() if file and file.is_file() else None  # A pipe cannot be read twice.
        self._document = _without_secrets(workflow.document, setup.secrets)

    @cached_property
    def readable_json(self) -> bytes:
        return json.dumps(self._document, default=str, indent=2).encode() + b"\n"

    def write(self, folder: Path, secrets: Secrets) -> None:
        has_secret = Secrets.REDACTED.encode() in scrub_value(self.readable_json, secrets)
        as_written = None if has_secret else self._file
        (folder / WORKFLOW).write_bytes(as_written or scrub_value(self.readable_json, secrets))
        for relative, source in self.scripts.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(secrets.scrub(source, code=True).encode(errors="surrogateescape"))


class Sources:
    def __init__(self, setup: Setup) -> None:
        self.workflow = setup.workflow
        self._plugins = setup.plugins
        self.origin = origin_of(setup)
        self._own = _Copy(self.workflow, setup)
        self._own.scripts |= {Path(path): text() for path, text in setup.script_texts.items()}
        by_file = {each.file: each for each in self.workflow.family[1:]}
        self._used = {file: _Copy(each, setup) for file, each in by_file.items()}

    @cached_property
    def plugin_versions(self) -> dict[str, str]:
        working = (plugin for plugin in self._plugins.loaded if not (plugin.disabled or plugin.error))
        return {
            each.name: _version(each.distribution) if each.distribution else each.version for each in working
        }

    @cached_property
    def document(self) -> Any:
        """The workflow as JSON's own types. One that was built in Python may hold others."""
        return json.loads(self._own.readable_json)

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.workflow)

    def copy_to(self, claim: LockedFolder, secrets: Secrets) -> None:
        if not claim.in_workflow_folder:
            self._own.write(claim.folder, secrets)
        for file, copy in self._used.items():
            (folder := claim.folder / self.topology.copies[file]).mkdir(parents=True, exist_ok=True)
            copy.write(folder, secrets)


@lru_cache(maxsize=256)
def _version(distribution: Distribution) -> str:
    return distribution.version  # Each reading parses a file.


def _without_secrets(document: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Only values are hidden: a node, a route or a declared input may well be named `token`."""

    def scope(graph: dict[str, Any]) -> dict[str, Any]:
        return {
            **graph,
            "nodes": {name: PlainWalker(secrets).convert(node) for name, node in graph["nodes"].items()},
        }

    hidden = scope(document)
    for key in document.keys() & {"meta", "defaults"}:
        hidden[key] = PlainWalker(secrets).convert(document[key])
    if document.get("subgraphs"):
        hidden["subgraphs"] = {name: scope(graph) for name, graph in document["subgraphs"].items()}
    return hidden


def _read_scripts(workflow: Workflow, root: Path) -> Iterator[tuple[Path, str]]:
    """Each file that a node names, and all else under scripts/, since they may import it."""
    nodes = (node for graph in (workflow, *workflow.subgraphs.values()) for node in graph.nodes.values())
    named = {node.fields["script"] for node in nodes if "script" in node.fields}
    files = {root / script for script in named}
    if files or workflow.folder:
        files.update(
            file
            for file in (root / SCRIPTS).rglob("*")
            if not any(part.startswith((".", "__pycache__")) for part in file.relative_to(root).parts)
        )
    for file in files:
        # Validation reports a script that cannot be read.
        with suppress(OSError, ValueError, RuntimeError):
            relative = Path(os.path.normpath(file)).relative_to(root)
            inside = file.resolve().is_relative_to(root)
            if inside and file.is_file() and file.stat().st_size <= MAX_COPIED_BYTES:
                # Under scripts/ even if it lay elsewhere, so that a trace's own files are known by name.
                copy = relative if relative.parts[0] == SCRIPTS else SCRIPTS / relative
                yield copy, file.read_bytes().decode(errors="surrogateescape")
