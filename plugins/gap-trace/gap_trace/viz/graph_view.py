"""A graph that has not run, with what validation finds in it."""

from __future__ import annotations

import json
import re
import sys
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

from gap_core.api import read_json, validate
from gap_core.errors import BadInput, GraphValidationError
from gap_core.findings import Finding
from gap_core.values.plain import PlainWalker
from gap_trace.files import TraceFiles
from gap_trace.layout import NODE_DATA
from gap_trace.reader import is_trace
from gap_trace.viz.outline import TOP, Box, outline_of_document
from gap_trace.viz.view import Json, View

_PATH_PART = re.compile(r'\.([^.\[]+)|\[("(?:[^"\\]|\\.)*"|\d+)\]')


class GraphView(View):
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
        # A full check imports the scripts, and those in a trace may be anyone's.
        in_trace = is_trace(self._folder) or (self._folder / NODE_DATA).exists()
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
                {**PlainWalker(self._secrets).convert(each), "node": self._node_at(each.path)}
                for each in findings
            ],
            "needed_inputs": inputs,
            "structure_only": in_trace,
        }

    def _node_at(self, path: str) -> str | None:
        """The id of the box that a finding's JSON path is about."""
        parts: list[Any] = [name or json.loads(quoted) for name, quoted in _PATH_PART.findall(path)]
        scope, graph = self.outline.scopes[TOP], self._document
        try:
            if parts[0] == "subgraphs":
                scope, graph, parts = self.outline.scopes[parts[1]], graph["subgraphs"][parts[1]], parts[2:]
            if parts[0] == "edges":
                ends = (scope.boxes[name] for name in graph["edges"][parts[1]])
                return min(ends, key=lambda box: box.type != "missing").id
            return scope.boxes[parts[1]].id if parts[0] in ("nodes", "conditional_edges") else None
        except (LookupError, TypeError, ValueError):
            return None

    def _script(self, box: Box) -> str | None:
        is_script = isinstance(box.written, dict) and box.written.get("script") == box.detail
        return TraceFiles(self._folder).text(box.detail) if is_script else None
