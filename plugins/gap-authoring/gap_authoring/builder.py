"""Writing workflows in Python. A builder holds the JSON document itself, and leaves checking it to the loader."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gap_authoring.function_nodes import FunctionScript, script_path
from gap_authoring.saving import save_workflow
from gap_core.api import execute, load_plugins, read_workflow
from gap_core.api import validate as check_workflow
from gap_core.connector import Connector
from gap_core.context import ExecutionResult
from gap_core.errors import BadInput, GraphValidationError
from gap_core.findings import error
from gap_core.tools import Tool

_MAX_NESTING = 100


class Ref(dict[str, str]):
    """Reads an earlier node's output or an input: `Ref("look.cameras.0")`, `Ref("in.pose")`."""

    def __init__(self, path: str) -> None:
        # It is the JSON itself, so that it also works in a workflow that is written as a dict.
        super().__init__({"$ref": path})

    @property
    def path(self) -> str:
        return self["$ref"]


class _Graph:
    def __init__(self, document: dict[str, Any], *scope: str) -> None:
        self._document, self._scope = document, scope
        self._functions: dict[str, FunctionScript] = {}
        self._tools: list[Tool] = []

    def add_node(self, /, name: str, type: str | Callable[..., Any], **fields: Any) -> None:
        """Add a node with the keys of its type, such as `tool`, `script`, `ref`, `status` and `inputs`.

        A function may stand for a `script` or a `tool`, or in place of the type.
        """
        if callable(type):
            kind = "tool" if _tool_of(type) else "script"
            type, fields = kind, {kind: type, **fields}
        functions: dict[str, FunctionScript] = {}
        tools: list[Tool] = []

        def named(entry: Mapping[str, Any], place: str) -> dict[str, Any]:
            """The entry with a name for each function, also in its lists of entries, such as `recovery`."""
            entry = dict(entry)
            for key, value in entry.items():
                if key == "script" and callable(value):
                    if "ctx" in list(inspect.signature(value).parameters)[1:]:
                        message = "The function takes ctx, but not as its first parameter."
                        raise _fault("bad-script", ("nodes", name), message, "Move it there.")
                    functions[path := script_path(*self._scope, place)] = FunctionScript(value)
                    entry[key] = path
                elif key == "tool" and callable(value):
                    tools.append(Tool.of(value))
                    entry[key] = tools[-1].name
                elif isinstance(value, list | tuple):
                    entry[key] = [
                        named(item, f"{place}.{key}.{index}") if isinstance(item, Mapping) else item
                        for index, item in enumerate(value)
                    ]
            return entry

        self._add("nodes", name, named({"type": type, **fields}, str(name)))
        self._functions |= functions
        # Those of a connector come from the one that the run is given.
        self._tools += [tool for tool in tools if not Tool.is_reserved(tool.name)]

    def add_input(self, name: str, type_name: str = "Any") -> None:
        self._add("inputs", name, type_name)

    def set_outputs(self, /, **refs: Ref) -> None:
        self._document.setdefault("outputs", {}).update(refs)

    def add_edge(self, source: str, target: str) -> None:
        self._document.setdefault("edges", []).append([source, target])

    def add_conditional_edges(
        self, source: str, mapping: Mapping[Any, str], router_field: str | None = None
    ) -> None:
        """Go to the node that `mapping` gives for a router's route, or for a field of `source`'s output."""
        self._add("conditional_edges", source, {"router_field": router_field, "mapping": mapping})

    def to_dict(self) -> dict[str, Any]:
        """A fresh copy of the JSON."""
        document: dict[str, Any] = _as_json(self._document, ())
        return document

    def _add(self, key: str, name: str, entry: Any) -> None:
        entries = self._document.setdefault(key, {})
        if name in entries:
            raise _repeated(key, name)
        # Copied now, so that a dict which a loop changes and passes again is taken as it was.
        entries[name] = entry if isinstance(entry, _Graph) else _as_json(entry, (key, name))


class Subgraph(_Graph):
    def __init__(self, name: str, skill: str | None = None) -> None:
        super().__init__({"skill": skill, "nodes": {}} if skill else {"nodes": {}}, name)
        self.name = name
        self.checkpoints: list[dict[str, Any]] = []
        """The arguments of each `Checkpoint`."""
        self._added_exits: list[str] = []

    def add_exit(self, name: str) -> None:
        """Add a noop node that names a normal exit. It leads to END unless you give it an edge."""
        self.add_node(name, type="noop")
        self._added_exits.append(name)
        exits = self._document.setdefault("exit", {"router_field": None})
        exits.setdefault("success_values", []).append(name)

    def set_exit_router(self, router_field: str, success_values: Iterable[str]) -> None:
        """Take the exit value from a field of the last node's output, in place of `add_exit`."""
        values = [success_values] if isinstance(success_values, str) else list(success_values)
        self._document["exit"] = {"router_field": router_field, "success_values": values}

    def set_on_error(self, value: str, **catch: str) -> None:
        """Leave with this exit value when a node raises, or with the one that is given for the error's class."""
        self._document |= {"on_error": value} | ({"catch": catch} if catch else {})

    def add_checkpoint(
        self,
        name: str,
        predicate: Callable[..., Any],
        rationale: str = "",
        validate: bool = True,
        weight: float = 1.0,
        diagnostics_fn: Callable[..., Any] | None = None,
        exits: str | Collection[str] | None = None,
        *,
        diagnostics: Callable[..., Any] | None = None,
    ) -> None:
        """Say what must be true when it exits normally. `diagnostics` is GaP's name for `diagnostics_fn`."""
        if diagnostics and diagnostics_fn:
            raise _fault(
                "bad-value", ("checkpoints", name), "It has both diagnostics and diagnostics_fn.", "Give one."
            )
        if any(name == other["name"] for other in self.checkpoints):
            raise _repeated("checkpoints", name)
        self.checkpoints.append(
            {
                "name": name,
                "subgraph": self.name,
                "predicate": predicate,
                "rationale": rationale,
                "validate": validate,
                "weight": weight,
                "diagnostics_fn": diagnostics_fn or diagnostics,
                "exits": exits,
            }
        )

    def _repr_html_(self) -> str:
        from gap_authoring.notebook.display import graph_html

        return graph_html({**self.to_dict(), "meta": {"name": self.name}})

    @property
    def _checkpoints(self) -> list[SimpleNamespace]:
        """The checkpoint files that GaP generates read this."""
        return [SimpleNamespace(**each, diagnostics=each["diagnostics_fn"]) for each in self.checkpoints]

    def to_dict(self) -> dict[str, Any]:
        document = super().to_dict()
        led_on = {source for source, _ in document.get("edges", ())} | {
            *document.get("conditional_edges", ())
        }
        for name in self._added_exits:
            if name not in led_on:
                document.setdefault("edges", []).append([name, "END"])
        return document


class Workflow(_Graph):
    """`folder` is where its scripts and checkpoint files lie; without one, scripts are sought from here."""

    def __init__(
        self, name: str = "workflow", *, folder: str | os.PathLike[str] | None = None, **meta: Any
    ) -> None:
        super().__init__({"version": 3, "meta": {"name": name, **meta}, "nodes": {}})
        self.folder = None if folder is None else Path(folder).resolve()

    @property
    def subgraphs(self) -> dict[str, Subgraph]:
        return dict(self._document.get("subgraphs", {}))

    @property
    def checkpoints(self) -> list[dict[str, Any]]:
        return [each for subgraph in self.subgraphs.values() for each in subgraph.checkpoints]

    @property
    def functions(self) -> dict[str, FunctionScript]:
        """The scripts that are Python functions, by their paths."""
        graphs = (self, *self.subgraphs.values())
        return {path: script for graph in graphs for path, script in graph._functions.items()}

    @property
    def tools(self) -> list[Tool]:
        """The tools that were given to its nodes as functions."""
        return [tool for graph in (self, *self.subgraphs.values()) for tool in graph._tools]

    def set_defaults(self, /, **values: Any) -> None:
        """Make declared inputs optional."""
        self._document.setdefault("defaults", {}).update(_as_json(values, ("defaults",)))

    def add_subgraph(self, subgraph: Subgraph) -> None:
        """Define a subgraph, for `add_node(name, type="subgraph", ref=subgraph.name)` to call."""
        self._add("subgraphs", subgraph.name, subgraph)

    def run(self, connector: Connector | None = None, **options: Any) -> ExecutionResult:
        """`gap.execute` on this workflow."""
        return execute(self, connector, **options)

    def _repr_html_(self) -> str:
        from gap_authoring.notebook.display import graph_html

        return graph_html(self.to_dict())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Workflow:
        """Read a workflow's folder or JSON file, to change it or run it."""
        loaded = read_workflow(path, load_plugins())
        workflow = cls(folder=loaded.folder)
        workflow._document = document = loaded.document
        for name, entry in document.get("subgraphs", {}).items():
            subgraph = document["subgraphs"][name] = Subgraph(name)
            subgraph._document = entry
        return workflow

    def save(self, path: str | os.PathLike[str], *, checkpoints: bool = True, validate: bool = True) -> Path:
        """Write a folder, or a `.json` file in one, and return the JSON file.

        The scripts and checkpoints go with it. If one cannot, nothing is written. Only the structure is
        validated, as the tools may be installed elsewhere and the scripts not written yet.
        """
        if validate and (
            errors := check_workflow(self.to_dict(), structure_only=True, folder=self.folder).errors
        ):
            raise GraphValidationError(errors)
        return save_workflow(self, path, checkpoints=checkpoints)


def _tool_of(function: Callable[..., Any]) -> Tool | None:
    try:
        return Tool.of(function)
    except BadInput:
        return None


def _as_json(value: Any, path: tuple[str | int, ...]) -> Any:
    if len(path) > _MAX_NESTING:
        raise _fault("too-deep", path[:4], f"This nests more than {_MAX_NESTING} levels.", "Flatten it.")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else json.dumps(_as_json(key, path)): _as_json(item, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_as_json(item, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, _Graph):
        return value.to_dict()
    if isinstance(value, Path):
        return value.as_posix()
    if hasattr(value, "tolist"):
        return _as_json(value.tolist(), path)
    fix = 'Give it to the run as an input, and write Ref("in.NAME") here.'
    raise _fault("bad-value", path, f"JSON cannot hold a {type(value).__name__}.", fix)


def _repeated(key: str, name: str) -> GraphValidationError:
    return _fault("name-clash", (key, name), f"{name!r} is already among the {key}.", "Add each name once.")


def _fault(code: str, path: tuple[str | int, ...], message: str, fix: str) -> GraphValidationError:
    return GraphValidationError([error(code, path, message, fix)])
