"""From a folder, a file, a dict or a builder to a `Workflow`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import attrs

from gap_core._graph.documents import SubgraphDocument, WorkflowDocument
from gap_core._graph.literals import Literals
from gap_core._graph.parsing import missing_key, parse, read_json, unknown_key, wrong_type
from gap_core._plugins.tables import Plugins
from gap_core.errors import GraphValidationError, WorkflowValidationError
from gap_core.findings import Finding, JsonPath, error, suggest
from gap_core.model import END, FORMAT_VERSION, INPUTS, START, Node, Ref, Subgraph, Workflow

MAX_NODES = 50_000
MAX_NAME_LENGTH = 1000
MAX_SUBGRAPH_INPUTS = 256
WORKFLOW_FILE = "workflow.json"

_RESERVED = (START, END, INPUTS)
_VERSION_2_TYPES = {
    "service": '{"type": "tool", "tool": "pack.verb"}',
    "skill": '{"type": "tool", "tool": "pack.verb"} or {"type": "script", "script": "scripts/name.py"}',
    "policy": '{"type": "tool", "tool": "policy.run"}',
}


class Buildable(Protocol):
    """A builder. If it has a `folder` attribute, its scripts are looked for there."""

    def to_dict(self) -> dict[str, Any]: ...


GraphSource = str | os.PathLike[str] | Mapping[str, Any] | Buildable


def read_workflow(
    source: GraphSource, plugins: Plugins, folder: str | os.PathLike[str] | None = None
) -> Workflow:
    """Read a workflow, and raise with every fault of form that it has. `folder` overrides its own."""
    file = None
    if isinstance(source, str | os.PathLike):
        file = _locate(Path(source))
        document = read_json(file, WorkflowValidationError)
        folder = folder or file.parent
    elif isinstance(source, Mapping):
        document = dict(source)
    elif hasattr(source, "to_dict"):
        document = source.to_dict()
        folder = folder or getattr(source, "folder", None)
    else:
        raise WorkflowValidationError(
            f"A {type(source).__name__} is not a workflow. Give a folder, a JSON file, a dict or a builder."
        )
    reader = _Reader(plugins)
    workflow = reader.workflow(document, Path(folder).resolve() if folder else None, file)
    if workflow is None or reader.faults:
        raise GraphValidationError(reader.faults)
    return attrs.evolve(workflow, source=source)


def _locate(path: Path) -> Path:
    try:
        file = path / WORKFLOW_FILE if path.is_dir() else path
        if file.exists():
            return file
    except (OSError, ValueError) as fault:
        raise WorkflowValidationError(f"{str(path)[:200]!r} is not a usable path: {fault}") from fault
    raise WorkflowValidationError(
        f"There is no {file}. Give a folder that holds a {WORKFLOW_FILE}, or the JSON file itself."
    )


class _Reader:
    """Reads one document, and keeps going after a fault so as to find them all."""

    def __init__(self, plugins: Plugins) -> None:
        self.plugins = plugins
        self.faults: list[Finding] = []
        self.literals = Literals(self.faults)
        self.node_count = 0
        self.advised: set[str] = set()
        self.fields_of = plugins.node_types()

    def refuse(self, code: str, path: JsonPath, message: str, fix: str) -> None:
        self.faults.append(error(code, path, message, fix))

    def is_object(self, value: Any, path: JsonPath) -> bool:
        if not isinstance(value, dict):
            invalid = wrong_type(value, "an object")
            self.refuse("bad-value", path, invalid.message, invalid.fix)
        return isinstance(value, dict)

    def entries(self, raw: dict[str, Any], key: str, path: JsonPath) -> list[tuple[str, dict[str, Any]]]:
        """The named objects under one key: nodes, or subgraphs."""
        path = (*path, key)
        if key not in raw or not self.is_object(raw[key], path):
            return []
        found = []
        for name, entry in raw[key].items():
            if not isinstance(name, str) or not name or name in _RESERVED:
                self.refuse("bad-name", (*path, name), f"{name!r} cannot be a name.", "Choose another.")
            elif len(name) > MAX_NAME_LENGTH:
                message = f"This name has more than {MAX_NAME_LENGTH:,} characters."
                self.refuse("too-large", (*path, name), message, "Shorten it.")
            elif type(entry) is dict or self.is_object(entry, (*path, name)):
                found.append((name, entry))
        return found

    def workflow(self, raw: Any, folder: Path | None, file: Path | None) -> Workflow | None:
        if not self.is_object(raw, ()):
            return None
        if raw.get("version") != FORMAT_VERSION:
            found = f"is {raw['version']!r:.40}" if "version" in raw else "is missing"
            self.refuse("W1", ("version",), f"The version {found}.", 'This release reads "version": 3.')
        top = parse({k: v for k, v in raw.items() if k != "$schema"}, WorkflowDocument, (), self.faults)
        self.literals.read(raw.get("meta"), ("meta",), None)
        nodes = self.nodes(raw, (), "")
        subgraphs = {
            name: subgraph
            for name, entry in self.entries(raw, "subgraphs", ())
            if (subgraph := self.subgraph(name, entry))
        }
        if top is None:
            return None
        graph = (nodes, top.edges, top.conditional_edges, ())
        return Workflow(*graph, top.meta, subgraphs, top.requires.tools, raw, folder, file)

    def subgraph(self, name: str, raw: dict[str, Any]) -> Subgraph | None:
        path = ("subgraphs", name)
        nodes = self.nodes(raw, path, f"{name}.")
        if isinstance(raw.get("exit"), dict) and "values" in raw["exit"]:
            fix = (
                'Write "exit": {"router_field": null, "success_values": [...]}, and a failure as "on_error".'
            )
            self.refuse("version-2", (*path, "exit", "values"), "This is the spelling of version 2.", fix)
            raw = {**raw, "exit": {}}
        read = parse(raw, SubgraphDocument, path, self.faults)
        if read is None:
            return None
        if len(read.inputs) > MAX_SUBGRAPH_INPUTS:
            message = f"The subgraph has more than {MAX_SUBGRAPH_INPUTS} inputs."
            self.refuse("too-large", (*path, "inputs"), message, "Gather some of them in one object.")
        outputs = self.literals.read(read.outputs, (*path, "outputs"), [])
        for output in read.outputs:
            if not isinstance(outputs, dict) or not isinstance(outputs[output], Ref):
                fix = 'Write {"$ref": "node.field"}.'
                self.refuse("S6", (*path, "outputs", output), "An output must be a reference.", fix)
        skill = read.skill or read.agent
        graph = (nodes, read.edges, read.conditional_edges, path)
        return Subgraph(*graph, name, skill, read.inputs, outputs, read.exit, read.on_error)

    def nodes(self, raw: dict[str, Any], path: JsonPath, prefix: str) -> dict[str, Node]:
        entries = self.entries(raw, "nodes", path)
        self.node_count += len(entries)
        if self.node_count > MAX_NODES:
            raise WorkflowValidationError(
                f"The workflow has more than {MAX_NODES:,} nodes. Use loops or Send."
            )
        return {
            name: node
            for name, entry in entries
            if (node := self.node(name, entry, (*path, "nodes", name), prefix))
        }

    def node(self, name: str, raw: dict[str, Any], path: JsonPath, prefix: str) -> Node | None:
        kind = raw.get("type")
        if not isinstance(kind, str):
            self.refuse("missing-key", path, "The node has no 'type'.", suggest("", self.fields_of))
            return None
        if kind not in self.fields_of:
            self.refuse_type(kind, (*path, "type"))
            return None
        declared = self.fields_of[kind]
        fields: dict[str, Any] = {}
        inputs: Any = {}
        refs: list[Ref] = []
        for key, value in raw.items():
            if key in declared:
                fields[key] = parse(value, declared[key].type, (*path, key), self.faults)
            elif key == "inputs":
                if self.is_object(value, (*path, key)):
                    inputs = self.literals.read(value, (*path, key), refs)
            elif key != "type":
                self.undeclared(key, value, kind, path)
        for key, field in declared.items():
            if field.required and key not in fields:
                self.faults.append(missing_key(key, path))
        if isinstance(inputs, Ref):
            self.refuse("bad-value", inputs.path, "'inputs' cannot be one reference.", "Name each input.")
        return Node(name, kind, fields, inputs, refs, path, prefix + name)

    def refuse_type(self, kind: str, path: JsonPath) -> None:
        if kind in _VERSION_2_TYPES:
            self.refuse(
                "version-2", path, f"{kind!r} is a type of version 2.", f"Write {_VERSION_2_TYPES[kind]}."
            )
        elif advice := self.plugins.absent("type", kind):
            self.refuse_once(path, f"No plugin gives the node type {kind!r}.", advice)
        else:
            fix = suggest(kind, self.fields_of) + self.plugins.failures_note()
            self.refuse("unknown-node-type", path, f"Unknown node type {kind!r}.", fix)

    def undeclared(self, key: str, value: Any, kind: str, path: JsonPath) -> None:
        advice = self.plugins.absent("field", f"{kind}.{key}")
        if not advice:
            self.faults.append(unknown_key(key, ["type", "inputs", *self.fields_of[kind]], path))
        elif value is not False:
            self.refuse_once((*path, key), f"No plugin gives the key {key!r}.", advice)

    def refuse_once(self, path: JsonPath, message: str, advice: str) -> None:
        if advice not in self.advised:
            self.advised.add(advice)
            self.refuse("missing-plugin", path, message, advice)
