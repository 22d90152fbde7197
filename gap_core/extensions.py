"""Putting an executor together: the `Setup` that each plugin's extension adds to."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from gap_core._calls.registry import Registry
from gap_core._calls.scripts import Scripts
from gap_core._graph.flow import Flow
from gap_core._plugins import hints
from gap_core._plugins.tables import Plugins, blame
from gap_core.connector import Connector
from gap_core.context import LONGEST_WAIT_S, Call, NodeContext, Run
from gap_core.errors import BadInput
from gap_core.events import Sink, TraceSink
from gap_core.findings import suggest
from gap_core.kinds import NodeKind, NodeWrapper
from gap_core.model import Graph, Node, Workflow
from gap_core.options import Option, checked_number, number_from_env
from gap_core.tools import Tool
from gap_core.values.secrets import Secrets

__all__ = ["Extension", "Setup"]

_T = TypeVar("_T")


@attrs.frozen
class Extension:
    name: str
    attach: Callable[[Setup], None]
    """Called once for each executor, and by `gap validate`, before validation. It may raise `BadInput`."""
    options: tuple[Option, ...] = ()
    order: int = 50
    """Lower attaches earlier, and its layers lie further out. Guards are at 20, cassettes at 80."""


class Ordered(Generic[_T]):
    """What extensions register, sorted by order and then by when it was added."""

    def __init__(self) -> None:
        self.entries: list[tuple[int, _T]] = []
        self.default_order: int | None = None

    def append(self, item: _T, order: int | None = None) -> None:
        """`order` is by default that of the extension that is attaching."""
        if self.default_order is None:
            raise RuntimeError("A setup can be changed only from an extension's `attach`.")
        self.entries.append((self.default_order if order is None else order, item))
        self.entries.sort(key=lambda entry: entry[0])

    def __iter__(self) -> Iterator[_T]:
        return (item for _, item in self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Setup:
    """All that one executor is made of. Extensions add to it as they attach; after that it does not change."""

    def __init__(
        self,
        workflow: Workflow,
        plugins: Plugins,
        connector: Connector | None,
        given: Mapping[str, Any],
        entry: str,
        parent: Setup | None = None,
    ) -> None:
        self.workflow = workflow
        self.plugins = plugins
        self.kinds = plugins.table(NodeKind)
        self.options = _resolve_options(plugins, given, entry)
        """Every plugin's options, with their defaults."""
        self.given = {name for name, value in given.items() if value is not None}
        """The names of the options that the user set."""
        self.entry = entry
        """How the user came in: `"executor"`, `"execute"`, `"cli"`, or `"validate"` when nothing will run."""
        self.offline: bool = bool(parent and parent.offline) or any(
            option.offline and self.options[option.name] for option in plugins.options.values()
        )
        """Whether nothing outside may be reached, as in a replay. There is then no connector."""
        inherited = parent.connector if parent else None
        self.connector: Connector | None = None if self.offline else connector or inherited
        self.tools: Registry = Registry(plugins, parent.tools if parent and parent.offline else None)
        self.scripts = Scripts(workflow.folder or Path.cwd(), workflow.name)
        """Those of the workflow that is run. See `scripts_of` for the workflows that it uses."""
        self._scripts_in = {self.scripts.folder: self.scripts}
        self.script_finders: list[Callable[[str, Graph], Any | None]] = []
        """Each is asked for the module of a script, given its path and scope, before the workflow's folder is."""
        self.script_texts: dict[str, Callable[[], str]] = {}
        """The source of code that runs but is no file of the workflow, by the path that a trace gives it."""
        self.tool_files: list[Path] = []
        """The Python files whose tools another process gives, or would if the run were not offline."""
        self.layers = Ordered[Callable[[Tool, Call], Call]]()
        """Each wraps the calls of a tool, or returns the call as it is. The first lies outermost."""
        self.visit_layers = Ordered[Callable[[Node, Call], Call]]()
        """The same for the visits of a node. One that calls a node twice must copy its arguments."""
        self.starters = Ordered[Callable[[Run], object]]()
        """Called as each run begins. One may raise `BadInput` to refuse it, and use `run.on_finish`."""
        self.sink_openers = Ordered[Callable[[Run], Sink]]()
        """Called after the starters. With none, no event is made."""
        self.provided_inputs: dict[str, str] = {}
        """The name and type name of each `in.*` value that a starter puts in `run.inputs`."""
        self.default_inputs: dict[str, Any] = {}
        """For the inputs that a run is not given."""
        self.services: dict[str, Callable[[NodeContext], Any]] = {}
        """What `ctx.service(name)` gives."""
        self.shared: dict[Any, Any] = {}
        """For a plugin to hand things from its extension to its node kinds, or to plugins that depend on it."""
        self.cleanup = ExitStack()
        """Closed with the executor."""
        self.cleanup.callback(self.scripts.close)
        self.grace_s = min(number_from_env("GAP_PARALLEL_CANCEL_GRACE_S", 2.0), LONGEST_WAIT_S)
        self._read_limits()
        self._parts: dict[Node, list[NodeKind | NodeWrapper]] = {}
        self._wrappers: dict[str, list[NodeWrapper]] = {}
        for _, wrapper in plugins.records(NodeWrapper):
            for kind in wrapper.kinds:
                self._wrappers.setdefault(kind, []).append(wrapper)

    def _read_limits(self) -> None:
        workers, cap = self.options["max_node_workers"], self.options["node_visit_cap"]
        self.max_node_workers = int(checked_number("max_node_workers", workers, minimum=1))
        cap = number_from_env("GAP_ITERATION_CAP", 10_000, minimum=1) if cap is None else cap
        self.step_cap = int(checked_number("node_visit_cap", cap, minimum=1))

    def assume(self, options: Mapping[str, Any]) -> None:
        """Take these options as given, unless the user gave them. It is for an extension of negative `order`."""
        given = {**options, **{name: self.options.get(name) for name in self.given}}
        self.options, self.given = _resolve_options(self.plugins, given, self.entry), set(given)
        self._read_limits()

    def connect(self, connector: Connector) -> None:
        """Take a connector and its tools. An extension may, if the user gave none."""
        self.connector = connector
        tools = (attrs.evolve(Tool.of(each), from_connector=True) for each in connector.tools())
        self.tools.add(tools, "the connector", connector=True)
        self.tools.has_connector = True

    def attach(self) -> None:
        """Take the connector's tools, and let each extension and sink add its part."""
        if self.connector:
            self.connect(self.connector)
        elif self.tools.fallback or (self.entry == "validate" and not self.offline):
            self.tools.add_described_connectors()
        for plugin, extension in sorted(self.plugins.records(Extension), key=lambda each: each[1].order):
            self._register_at(extension.order)
            with blame(plugin):
                extension.attach(self)
        self._register_at(100)
        for plugin, sink in self.plugins.records(TraceSink) if self.entry != "validate" else ():
            with blame(plugin):
                if opener := sink.prepare(self):
                    self.sink_openers.append(opener)
        self._register_at(None)

    def _register_at(self, order: int | None) -> None:
        for each in (self.layers, self.visit_layers, self.starters, self.sink_openers):
            each.default_order = order

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """`shared[key]`, made on first use: for what many nodes have in common."""
        if key not in self.shared:
            self.shared[key] = make()
        made: _T = self.shared[key]
        return made

    def script(self, path: str, graph: Graph) -> Any:
        """The module of a script that a node in `graph` names. It raises `NodeFault`."""
        found = filter(None, (find(path, graph) for find in self.script_finders))
        return next(found, None) or self.scripts_of(graph).load(path)

    def scripts_of(self, graph: Graph) -> Scripts:
        """The files in the folder of the workflow that a scope is a part of."""
        folder, known = self.workflow.owner_of(graph).folder or self.scripts.folder, self._scripts_in
        if folder not in known:
            known[folder] = self.scripts.mount(f"_used.number_{len(known)}", folder)
        return known[folder]

    def wrappers_of(self, node: Node) -> list[NodeWrapper]:
        return self.parts_of(node)[1:]  # type: ignore[return-value]

    def parts_of(self, node: Node) -> list[NodeKind | NodeWrapper]:
        """A node's kind, then the wrappers that apply to it."""
        if (parts := self._parts.get(node)) is None:
            wrappers = [each for each in self._wrappers.get(node.type, ()) if each.applies(node)]
            parts = self._parts[node] = [self.kinds[node.type], *wrappers]
        return parts

    def flow(self, graph: Graph) -> Flow:
        """What leads to what in a scope."""
        return self.once((Flow, graph), lambda: self._flow(graph))

    def _flow(self, graph: Graph) -> Flow:
        handoffs, runners, ends = dict[str, list[str]](), dict[str, str](), dict[str, str]()
        for name, node in graph.nodes.items():
            for part in self.parts_of(node):
                if part.hands_to:
                    handoffs.setdefault(name, []).extend(part.hands_to(node, graph))
                if part.runs:
                    runners.update(dict.fromkeys(part.runs(node, graph), name))
            if status := self.kinds[node.type].end_status:
                ends[name] = status(node)
        return Flow(graph, handoffs, runners, ends)

    @cached_property
    def secrets(self) -> Secrets:
        """Those of the environment and of the workflow itself."""
        return Secrets(self.workflow.literals())


def _resolve_options(plugins: Plugins, given: Mapping[str, Any], entry: str) -> dict[str, Any]:
    for (what, name), plugin in hints.PLUGIN_FOR.items():
        if what == "variable" and os.environ.get(name, "").strip() and (advice := plugins.why_absent(plugin)):
            raise BadInput(f"{name} is set, but nothing would enforce it. {advice}")
    options = {
        option.name: option.entry_defaults[entry]() if entry in option.entry_defaults else option.default
        for option in plugins.options.values()
    }
    for name, value in given.items():
        if name in plugins.options:
            if value is not None:
                options[plugins.options[name].name] = value
        elif not (advice := plugins.absent("option", name)):
            raise BadInput(
                f"There is no option {name!r}. {suggest(name, plugins.options)}{plugins.failures_note()}"
            )
        elif value and value != "off":
            raise BadInput(f"No plugin gives the option {name!r}. {advice}")
    return options
