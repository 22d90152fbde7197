"""A graph that has not run, with what validation finds in it."""

from __future__ import annotations

import json
import re
import sys
from contextlib import redirect_stdout, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from gap_core.api import load_plugins, read_json, read_workflow, validate
from gap_core.errors import BadInput, GraphValidationError
from gap_core.findings import Finding
from gap_core.model import Workflow
from gap_core.values.plain import PlainWalker
from gap_trace.layout import NODE_DATA
from gap_trace.reader import is_trace, open_trace
from gap_trace.reader.files import TraceFiles
from gap_trace.viz.views.base import Json, NodesView
from gap_trace.viz.views.outline import TOP, Box, outline_of_document

_PATH_PART = re.compile(r'\.([^.\[]+)|\[("(?:[^"\\]|\\.)*"|\d+)\]')


class GraphView(NodesView):
    def __init__(self, file: Path) -> None:
        self._file, self._folder = file, file.absolute().parent.resolve()
        try:
            self._document = read_json(file)
        except BadInput as fault:
            self._document, self.unreadable = None, fault
        self._in_trace = _is_copy_in_a_trace(self._folder)
        self._family: dict[str, Workflow] = {}
        """The workflows that it uses, by the id of the node that uses each. They are known only if all can be read."""
        if not self._in_trace:
            with suppress(BadInput):
                self._family = {each.id: each for each in read_workflow(file, load_plugins()).family[1:]}
        self.outline = outline_of_document(
            self._document, {id: w.document for id, w in self._family.items()}.get
        )

    def used_files(self) -> set[Path]:
        named = (_place_of(finding["path"])[0] for finding in self._validation["findings"])
        return {*(each.file for each in self._family.values() if each.file), *map(Path, filter(None, named))}

    def brief(self) -> Json:
        meta = self._document.get("meta") if isinstance(self._document, dict) else None
        name = isinstance(meta, dict) and meta.get("name")
        return {"name": str(name or self._folder.name), "state": "graph"}

    def summary(self) -> Json:
        return {**self.brief(), "scopes": self._scopes(), "visits": [], "problems": [], **self._validation}

    @cached_property
    def _validation(self) -> Json:
        in_trace = self._in_trace
        inputs: list[str] = []
        try:
            if self.unreadable:
                raise self.unreadable
            # As a dict it has no folder, so not even its checkpoints are found.
            graph = self._document if in_trace and isinstance(self._document, dict) else self._file
            with redirect_stdout(sys.stderr):
                check = validate(graph, structure_only=in_trace)
            findings, inputs = check.findings, sorted(check.needed_inputs)
        except GraphValidationError as fault:
            findings = fault.issues
        except BadInput as fault:
            findings = [Finding("unreadable", "$", str(fault), "")]
        findings = sorted(findings, key=lambda finding: finding.severity != "error")
        return {
            "findings": [
                {**PlainWalker(self._secrets).convert(each), "nodes": self._nodes_at(each.path)}
                for each in findings
            ],
            "needed_inputs": inputs,
            "structure_only": in_trace,
        }

    def _nodes_at(self, path: str) -> list[str]:
        """The ids of the boxes that a finding is about."""
        file, keys = _place_of(path)
        used = [(site, each.document) for site, each in self._family.items() if str(each.file) == file]
        owners = used if file else [(TOP, self._document)]
        return [node for name, document in owners for node in self._nodes_in(name, document, keys)]

    def _nodes_in(self, name: str, graph: Any, keys: list[Any]) -> list[str]:
        """For a scope as a whole, those that run it."""
        scope = self.outline.scopes[name]
        with suppress(LookupError, TypeError, ValueError):
            if keys[0] == "subgraphs":
                return self._nodes_in(scope.id_of(keys[1]), graph["subgraphs"][keys[1]], keys[2:])
            if keys[0] == "edges":
                ends = (scope.boxes[end] for end in graph["edges"][keys[1]])
                return [min(ends, key=lambda box: (box.type != "missing", box.type == "terminal")).id]
            if keys[0] in ("nodes", "conditional_edges"):
                return [scope.boxes[keys[1]].id]
        return [box.id for box in self.boxes if box.inner == name]

    def _script(self, box: Box) -> str | None:
        is_script = isinstance(box.written, dict) and box.written.get("script") == box.detail
        owners = [each.folder for site, each in self._family.items() if box.id.startswith(f"{site}.")]
        folder = (owners and owners[-1]) or self._folder
        return TraceFiles(folder).text(box.detail) if is_script else None


def _place_of(path: str) -> tuple[str, list[Any]]:
    """The file that a finding's path names, if it is that of a used workflow, and the keys in it."""
    file, _, keys = ("", "", path) if path.startswith("$") else path.partition(" $")
    return file, [name or json.loads(quoted) for name, quoted in _PATH_PART.findall(keys)]


def _is_copy_in_a_trace(folder: Path) -> bool:
    """A full check imports the scripts, and those that a trace holds copies of may be anyone's."""
    if not is_trace(folder):
        return (folder / NODE_DATA).exists()
    try:
        return not open_trace(folder).in_workflow_folder
    except BadInput:
        return True
