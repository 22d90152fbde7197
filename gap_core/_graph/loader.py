"""From a folder, a file, a dict or a builder to a `Workflow`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import attrs

from gap_core._graph.documents import GraphDocument, SubgraphDocument, WorkflowDocument
from gap_core._graph.literals import Literals
from gap_core._graph.parsing import missing_key, parse, read_json, unknown_key, wrong_type
from gap_core._graph.places import find_used, locate
from gap_core._plugins.tables import Plugins
from gap_core.errors import BadInput, GraphValidationError, WorkflowValidationError
from gap_core.findings import Finding, InFile, JsonPath, error, suggest
from gap_core.model import (
    END,
    FORMAT_VERSION,
    INPUTS,
    START,
    ConditionalEdge,
    Edge,
    Node,
    Ref,
    Subgraph,
    Workflow,
)

MAX_NODES = 50_000
MAX_NAME_LENGTH = 1000
MAX_INPUTS = 256
MAX_DEPTH = 32
"""How many workflows may lie one inside another."""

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
_GraphFields = tuple[
    dict[str, Node], list[Edge], dict[str, ConditionalEdge], JsonPath, str, dict[str, str], dict[str, Ref]
]


def read_workflow(
    source: GraphSource, plugins: Plugins, folder: str | os.PathLike[str] | None = None
) -> Workflow:
    """Read a workflow, and raise with every fault of form that it has. `folder` overrides its own."""
    file = None
    if isinstance(source, str | os.PathLike):
        file = locate(Path(source))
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
        raise GraphValidationError(dict.fromkeys(reader.faults))
    return attrs.evolve(workflow, source=source)


class _Reader:
    """Reads one document, and keeps going after a fault so as to find them all."""

    def __init__(self, plugins: Plugins) -> None:
        self.plugins = plugins
        self.faults: list[Finding] = []
        self.literals = Literals(self.faults)
        self.node_count = 0
        self.advised: set[str] = set()
        self.fields_of = plugins.node_types()
        self.required = {
            kind: [key for key, field in fields.items() if field.required]
            for kind, fields in self.fields_of.items()
        }
        self.uses: list[tuple[Node, str]] = []
        """The nodes that name a workflow which is still to be read, each with its key for that."""
        self.inline: dict[str, Node] = {}
        """The nodes of the scope that is being read, which those written inside another node join."""
        self.open_files: list[Path | None] = []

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

    def workflow(
        self, raw: Any, folder: Path | None, file: Path | None, path: JsonPath = (), id: str = ""
    ) -> Workflow | None:
        if not self.is_object(raw, path):
            return None
        if raw.get("version") != FORMAT_VERSION:
            found = f"is {raw['version']!r:.40}" if "version" in raw else "is missing"
            self.refuse("W1", (*path, "version"), f"The version {found}.", 'This release reads "version": 3.')
        top = parse({k: v for k, v in raw.items() if k != "$schema"}, WorkflowDocument, path, self.faults)
        for key in ("meta", "defaults"):
            self.literals.read(raw.get(key), (*path, key), None)
        prefix = id and f"{id}."
        nodes = self.nodes(raw, path, prefix)
        subgraphs = {
            name: subgraph
            for name, entry in self.entries(raw, "subgraphs", path)
            if (subgraph := self.subgraph(name, entry, (*path, "subgraphs", name), prefix + name))
        }
        uses, self.uses = self.uses, []
        self.open_files.append(file and file.resolve())
        used = {node: each for node, key in uses if (each := self.used(node, key, folder or Path.cwd()))}
        self.open_files.pop()
        if top is None:
            return None
        graph = self.graph(top, nodes, path, id)
        return Workflow(
            *graph, top.meta, subgraphs, top.requires.tools, top.defaults, used, raw, folder, file
        )

    def used(self, node: Node, key: str, folder: Path) -> Workflow | None:
        path = (*node.path, key)
        try:
            file = find_used(node.fields[key], folder, self.plugins)
            document = read_json(file, WorkflowValidationError)
        except BadInput as fault:
            self.refuse("bad-use", path, str(fault), "")
            return None
        if file in self.open_files:
            circle = " uses ".join(
                str(each) for each in [*self.open_files[self.open_files.index(file) :], file]
            )
            self.refuse("circular-use", path, f"This is a circle: {circle}.", "To repeat work, use a loop.")
        elif len(self.open_files) >= MAX_DEPTH:
            self.refuse("too-deep", path, f"Workflows nest more than {MAX_DEPTH} deep.", "Flatten them.")
        else:
            return self.workflow(document, file.parent, file, (InFile(file),), node.id)
        return None

    def graph(self, read: GraphDocument, nodes: dict[str, Node], path: JsonPath, id: str) -> _GraphFields:
        if len(read.inputs) > MAX_INPUTS:
            message = f"There are more than {MAX_INPUTS} inputs."
            self.refuse("too-large", (*path, "inputs"), message, "Gather some of them in one object.")
        outputs = self.literals.read(read.outputs, (*path, "outputs"), [])
        for output in read.outputs:
            if not isinstance(outputs, dict) or not isinstance(outputs[output], Ref):
                fix = 'Write {"$ref": "node.field"}.'
                self.refuse("S6", (*path, "outputs", output), "An output must be a reference.", fix)
        return nodes, read.edges, read.conditional_edges, path, id, read.inputs, outputs

    def subgraph(self, name: str, raw: dict[str, Any], path: JsonPath, id: str) -> Subgraph | None:
        nodes = self.nodes(raw, path, f"{id}.")
        if isinstance(raw.get("exit"), dict) and "values" in raw["exit"]:
            fix = (
                'Write "exit": {"router_field": null, "success_values": [...]}, and a failure as "on_error".'
            )
            self.refuse("version-2", (*path, "exit", "values"), "This is the spelling of version 2.", fix)
            raw = {**raw, "exit": {}}
        read = parse(raw, SubgraphDocument, path, self.faults)
        if read is None:
            return None
        graph = self.graph(read, nodes, path, id)
        return Subgraph(*graph, name, read.skill or read.agent, read.exit, read.on_error, read.catch)

    def nodes(self, raw: dict[str, Any], path: JsonPath, prefix: str) -> dict[str, Node]:
        entries = self.entries(raw, "nodes", path)
        self.node_count += len(entries)
        if self.node_count > MAX_NODES:
            raise WorkflowValidationError(
                f"The workflow has more than {MAX_NODES:,} nodes. Use loops or Send."
            )
        self.inline = nodes = {}
        for name, entry in entries:
            if node := self.node(name, entry, (*path, "nodes", name), prefix):
                nodes[name] = node
        return nodes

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
        for key in self.required[kind]:
            if key not in fields:
                self.faults.append(missing_key(key, path))
        if isinstance(inputs, Ref):
            self.refuse("bad-value", inputs.path, "'inputs' cannot be one reference.", "Name each input.")
        node = Node(name, kind, fields, inputs, refs, path, prefix + name)
        for key, value in fields.items():
            if declared[key].holds == "nodes" and value:
                fields[key] = self.inline_nodes(node, key, prefix)
            elif declared[key].holds == "workflow" and value is not None:
                self.uses.append((node, key))
        return node

    def inline_nodes(self, holder: Node, key: str, prefix: str) -> list[str]:
        names = []
        for index, entry in enumerate(holder.fields[key]):
            name, path = f"{holder.name}.{key}[{index}]", (*holder.path, key, index)
            if key in entry:
                self.refuse(
                    "bad-value", (*path, key), f"These cannot have {key} of their own.", "Remove them."
                )
            elif node := self.node(name, entry, path, prefix):
                self.inline[name] = node
                names.append(name)
        return names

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
