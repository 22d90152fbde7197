"""A graph that has not run, with what validation finds in it."""

from __future__ import annotations

import json
import re
import sys
from contextlib import redirect_stdout, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from gap_core.api import read_json, validate
from gap_core.errors import BadInput, GraphValidationError
from gap_core.findings import Finding
from gap_core.values.plain import PlainWalker
from gap_trace.files import TraceFiles
from gap_trace.layout import NODE_DATA
from gap_trace.reader import is_trace, open_trace
from gap_trace.viz.outline import TOP, Box, outline_of_document
from gap_trace.viz.view import Json, NodesView

_PATH_PART = re.compile(r'\.([^.\[]+)|\[("(?:[^"\\]|\\.)*"|\d+)\]')


class GraphView(NodesView):
    def __init__(self, file: Path) -> None:
        self._file, self._folder = file, file.absolute().parent.resolve()
        try:
            self._document = read_json(file)
        except BadInput as fault:
            self._document, self.unreadable = None, fault
        self.outline = outline_of_document(self._document)

    def brief(self) -> Json:
        meta = self._document.get("meta") if isinstance(self._document, dict) else None
        name = isinstance(meta, dict) and meta.get("name")
        return {"name": str(name or self._folder.name), "state": "graph"}

    def summary(self) -> Json:
        return {**self.brief(), "scopes": self._scopes(), "visits": [], "problems": [], **self._validation}

    @cached_property
    def _validation(self) -> Json:
        in_trace = _is_copy_in_a_trace(self._folder)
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
        """The ids of the boxes that a finding's JSON path is about. For a subgraph as a whole, those that run it."""
        parts: list[Any] = [name or json.loads(quoted) for name, quoted in _PATH_PART.findall(path)]
        scope, graph, sites = self.outline.scopes[TOP], self._document, []
        with suppress(LookupError, TypeError, ValueError):
            if parts[0] == "subgraphs":
                scope, graph, parts = self.outline.scopes[parts[1]], graph["subgraphs"][parts[1]], parts[2:]
                sites = [box.id for box in self.boxes if self.outline.opens(box) is scope]
            if parts[0] == "edges":
                ends = (scope.boxes[name] for name in graph["edges"][parts[1]])
                return [min(ends, key=lambda box: (box.type != "missing", box.type == "terminal")).id]
            if parts[0] in ("nodes", "conditional_edges"):
                return [scope.boxes[parts[1]].id]
        return sites

    def _script(self, box: Box) -> str | None:
        is_script = isinstance(box.written, dict) and box.written.get("script") == box.detail
        return TraceFiles(self._folder).text(box.detail) if is_script else None


def _is_copy_in_a_trace(folder: Path) -> bool:
    """A full check imports the scripts, and those that a trace holds copies of may be anyone's."""
    if not is_trace(folder):
        return (folder / NODE_DATA).exists()
    try:
        return not open_trace(folder).in_workflow_folder
    except BadInput:
        return True
