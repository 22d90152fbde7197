"""Putting an executor together: the `Setup` that each plugin's extension adds to."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from gap_core import hints
from gap_core.cancel import LONGEST_WAIT_S
from gap_core.connector import Connector
from gap_core.dispatch import Dispatcher, Layer
from gap_core.errors import BadInput, PipelineError, describe
from gap_core.findings import suggest
from gap_core.flow import Flow
from gap_core.options import Option, checked_number, number_from_env
from gap_core.registry import Registry
from gap_core.scripts import Scripts
from gap_core.secrets import Secrets
from gap_core.workers import Pool

if TYPE_CHECKING:
    from gap_core.context import NodeContext
    from gap_core.events import Sink
    from gap_core.kinds import NodeKind, NodeWrapper
    from gap_core.model import Graph, Node, Workflow
    from gap_core.plugins import Plugins
    from gap_core.run import Run

_T = TypeVar("_T")


@attrs.frozen
class Extension:
    name: str
    attach: Callable[[Setup], None]
    """Called once for each executor, and by `gap validate`, before validation. It may raise `BadInput`."""
    options: tuple[Option, ...] = ()
    order: int = 50
    """Lower attaches earlier, so its layer lies further out. Guards are at 20, cassettes at 80."""


class Setup:
    """All that one executor is made of. Extensions add to it as they attach; after that it does not change."""

    def __init__(
        self,
        workflow: Workflow,
        plugins: Plugins,
        connector: Connector | None,
        given: Mapping[str, Any],
        entry: str,
    ) -> None:
        self.workflow = workflow
        self.plugins = plugins
        self.options = _resolve_options(plugins, given, entry)
        """Every plugin's options, with their defaults."""
        self.given = {name for name, value in given.items() if value is not None}
        """The names of the options that the user set."""
        self.entry = entry
        """How the user came in: `"executor"`, `"execute"`, `"cli"`, or `"validate"` when nothing will run."""
        self.offline = any(
            option.offline and self.options[option.name] for option in plugins.options.records()
        )
        """Whether nothing outside may be reached, as in a replay. There is then no connector."""
        self.connector = None if self.offline else connector
        self.tools = Registry(plugins)
        self.scripts = Scripts(workflow.folder or Path.cwd())
        self.script_finders: list[Callable[[str, Graph], Any | None]] = []
        """Each is asked for the module of a script, given its path and scope, before the workflow's folder is."""
        self.layers: list[Layer] = []
        """Layers around tool calls, outermost first."""
        self.starters: list[Callable[[Run], object]] = []
        """Called as each run begins. One may raise `BadInput` to refuse it, and use `run.on_finish`."""
        self.provided_inputs: dict[str, str] = {}
        """The name and type name of each `in.*` value that a starter puts in `run.inputs`."""
        self.services: dict[str, Callable[[NodeContext], Any]] = {}
        """What `ctx.service(name)` gives."""
        self.shared: dict[Any, Any] = {}
        """For a plugin to hand things from its extension to its node kinds, or to plugins that depend on it."""
        self.addresses_visits = False
        """Set it if `ctx.address` must tell every visit apart, also when nothing is traced."""
        self.cleanup = ExitStack()
        """Closed with the executor."""
        self.sink_openers: list[Callable[[Run], Sink]] = []
        self.dispatcher = Dispatcher(self.tools, self.layers, self.sink_openers)
        self.pool = Pool()
        self.grace_s = min(number_from_env("GAP_PARALLEL_CANCEL_GRACE_S", 2.0), LONGEST_WAIT_S)
        self.max_node_workers = int(
            checked_number("max_node_workers", self.options["max_node_workers"], minimum=1)
        )
        cap = self.options["node_visit_cap"]
        cap = number_from_env("GAP_ITERATION_CAP", 10_000, minimum=1) if cap is None else cap
        self.step_cap = int(checked_number("node_visit_cap", cap, minimum=1))
        self._flows: dict[Graph, Flow] = {}
        # Some refer back to this, which would leave the whole workflow for the collector to find.
        self.cleanup.callback(self.starters.clear)
        self.cleanup.callback(self.scripts.close)
        self.cleanup.callback(self.pool.close)

    def attach(self) -> None:
        """Take the connector's tools, and let each extension and sink add its part."""
        if self.connector:
            self.tools.add(self.connector.tools(), "the connector", connector=True)
        elif self.entry == "validate" and not self.offline:
            self.tools.add_described_connectors()
        for plugin, extension in self.plugins.extensions:
            with blame(plugin):
                extension.attach(self)
        for plugin, sink in self.plugins.sinks if self.entry != "validate" else ():
            with blame(plugin):
                if opener := sink.prepare(self):
                    self.sink_openers.append(opener)

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """`shared[key]`, made on first use: for what many nodes have in common."""
        if key not in self.shared:
            self.shared[key] = make()
        made: _T = self.shared[key]
        return made

    def wrappers_of(self, node: Node) -> list[NodeWrapper]:
        return [wrapper for wrapper in self.plugins.wrappers.get(node.type, ()) if wrapper.applies(node)]

    def parts_of(self, node: Node) -> list[NodeKind | NodeWrapper]:
        """A node's kind, then the wrappers that apply to it."""
        return [self.plugins.kinds[node.type], *self.wrappers_of(node)]

    def flow(self, graph: Graph) -> Flow:
        if graph not in self._flows:
            self._flows[graph] = Flow(graph, self._handoffs(graph))
        return self._flows[graph]

    def _handoffs(self, graph: Graph) -> dict[str, list[str]]:
        """The nodes that each node may run as copies."""
        kinds, wrappers = self.plugins.kinds, self.plugins.wrappers
        types = {node.type for node in graph.nodes.values()}
        handing = {
            name for name in types if any(part.hands_to for part in (kinds[name], *wrappers.get(name, ())))
        }
        return {
            node.name: [
                to for part in self.parts_of(node) if part.hands_to for to in part.hands_to(node, graph)
            ]
            for node in graph.nodes.values()
            if node.type in handing
        }

    @cached_property
    def literal_secrets(self) -> tuple[str, ...]:
        """The secrets that are written in the workflow itself."""
        secrets = Secrets()
        secrets.learn(self.workflow.meta)
        for graph in self.workflow.graphs:
            for node in graph.nodes.values():
                secrets.learn(
                    [node.inputs, [getattr(call, "inputs", None) for call in node.fields.get("recovery", ())]]
                )
        return secrets.texts


@contextmanager
def blame(plugin: str) -> Iterator[None]:
    """Name the plugin whose code breaks inside the block."""
    try:
        yield
    except PipelineError:
        raise
    except Exception as fault:
        raise BadInput(
            f"The plugin {plugin!r} failed: {describe(fault)}. To run without it, set GAP_DISABLE_PLUGINS={plugin}."
        ) from fault


def _resolve_options(plugins: Plugins, given: Mapping[str, Any], entry: str) -> dict[str, Any]:
    for (what, name), plugin in hints.PLUGIN_FOR.items():
        if what == "variable" and os.environ.get(name, "").strip() and (advice := plugins.why_absent(plugin)):
            raise BadInput(f"{name} is set, but nothing would enforce it. {advice}")
    options = {
        option.name: option.entry_defaults[entry]() if entry in option.entry_defaults else option.default
        for option in plugins.options.records()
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
