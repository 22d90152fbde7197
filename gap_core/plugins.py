"""Loading plugins one by one, and the tables of what they give."""

from __future__ import annotations

import importlib.metadata
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import attrs
import pluggy

import gap_core
from gap_core import hints, hookspecs
from gap_core.commands import Command, Example
from gap_core.connector import ConnectorFactory
from gap_core.errors import BadInput, describe
from gap_core.events import TraceSink
from gap_core.extensions import Extension
from gap_core.kinds import Field, NodeKind, NodeWrapper
from gap_core.options import Option
from gap_core.registry import check_prefix
from gap_core.replay import ReplayTransport
from gap_core.tools import Tool, ToolPack
from gap_core.validation import Rule

_T = TypeVar("_T")
_RETURNS: dict[str, tuple[type, ...]] = {
    "gap_tools": (Tool, ToolPack),
    "gap_node_executors": (NodeKind, NodeWrapper),
    "gap_validators": (Rule,),
    "gap_connectors": (ConnectorFactory,),
    "gap_trace_sinks": (TraceSink,),
    "gap_replay_transports": (ReplayTransport,),
    "gap_extensions": (Extension,),
    "gap_commands": (Command,),
    "gap_examples": (Example,),
}


@attrs.frozen
class Plugin:
    name: str
    module: object = None
    given: dict[str, list[Any]] = attrs.field(factory=dict)
    """What each of its hooks returned."""
    error: str | None = None
    disabled: bool = False
    distribution: importlib.metadata.Distribution | None = None
    defines_hooks: bool = False

    @property
    def version(self) -> str:
        if self.distribution:
            return self.distribution.version
        return gap_core.__version__ if self.name == "core" else ""


class Table(Mapping[str, _T]):
    """Records by name. A name that two plugins give raises when it is looked up, not before."""

    def __init__(self, what: str, offers: Iterable[tuple[str, Any]]) -> None:
        self._what = what
        self._offers: dict[str, list[tuple[str, _T]]] = {}
        for provider, record in offers:
            self._offers.setdefault(record.name, []).append((provider, record))

    def __getitem__(self, name: str) -> _T:
        offers = self._offers[name]
        if len(offers) > 1:
            raise BadInput(self._clash(name))
        return offers[0][1]

    def __contains__(self, name: object) -> bool:
        return name in self._offers

    def __iter__(self) -> Iterator[str]:
        return iter(self._offers)

    def __len__(self) -> int:
        return len(self._offers)

    def records(self) -> list[_T]:
        """One record for each name, for listings. It never raises."""
        return [offers[0][1] for offers in self._offers.values()]

    def clashes(self) -> list[str]:
        return [self._clash(name) for name, offers in self._offers.items() if len(offers) > 1]

    def _clash(self, name: str) -> str:
        (first, _), (second, _), *_ = self._offers[name]
        return (
            f"The plugins {first!r} and {second!r} both give the {self._what} {name!r}. "
            "Uninstall one, or name it in GAP_DISABLE_PLUGINS."
        )


class Plugins:
    """What the loaded plugins give. It never changes, so executors and threads may share one."""

    def __init__(self, loaded: Iterable[Plugin]) -> None:
        self.loaded = tuple(loaded)
        self.tools: list[tuple[str, Tool | ToolPack]] = self._given(Tool, ToolPack)
        self.rules: list[tuple[str, Rule]] = self._given(Rule)
        self.sinks: list[tuple[str, TraceSink]] = self._given(TraceSink)
        self.extensions: list[tuple[str, Extension]] = sorted(
            self._given(Extension), key=lambda e: e[1].order
        )
        self.kinds = Table[NodeKind]("node type", self._given(NodeKind))
        self.connectors = Table[ConnectorFactory]("connector", self._given(ConnectorFactory))
        self.transports = Table[ReplayTransport]("cassette suffix", self._given(ReplayTransport))
        self.commands = Table[Command]("command", self._given(Command))
        self.examples = Table[Example]("example", self._given(Example))
        with_options: list[tuple[str, TraceSink | Extension]] = [*self.sinks, *self.extensions]
        self.options = Table[Option]("option", ((p, o) for p, record in with_options for o in record.options))
        self.wrappers: dict[str, list[NodeWrapper]] = {}
        for _, wrapper in self._given(NodeWrapper):
            for kind in wrapper.kinds:
                self.wrappers.setdefault(kind, []).append(wrapper)

    def given(self, hook: str) -> list[tuple[str, Any]]:
        """What a hook returned, each record with its plugin's name. It serves the hooks that plugins define."""
        return [(plugin.name, record) for plugin in self.loaded for record in plugin.given.get(hook, ())]

    def _given(self, *types: type) -> list[tuple[str, Any]]:
        return [
            (plugin.name, record)
            for plugin in self.loaded
            for records in plugin.given.values()
            for record in records
            if isinstance(record, types)
        ]

    def fields_of(self, kind: str) -> dict[str, Field]:
        """The keys that a node of this type may have, beside `type` and `inputs`."""
        added = {
            key: field for wrapper in self.wrappers.get(kind, ()) for key, field in wrapper.fields.items()
        }
        return {**self.kinds[kind].fields, **added}

    def absent(self, what: str, name: str) -> str | None:
        """If one of gap's own plugins would give this name but is not working, how to mend that."""
        wanted = hints.PLUGIN_FOR.get((what, name))
        return self.why_absent(wanted) if wanted else None

    def why_absent(self, name: str) -> str | None:
        plugin = next((plugin for plugin in self.loaded if plugin.name == name), None)
        if plugin is None:
            return hints.how_to_install(name)
        if plugin.disabled:
            return f"It comes with gap-{name}, which GAP_DISABLE_PLUGINS switches off."
        return plugin.error and f"It comes with gap-{name}, which did not load: {plugin.error}"

    def failures_note(self) -> str:
        """A sentence on each plugin that did not load, any of which may hold a name that is missing."""
        return "".join(f" The plugin {p.name!r} did not load: {p.error}" for p in self.loaded if p.error)


def load_plugins(extra: Iterable[object] = ()) -> Plugins:
    """The core's plugin, the installed ones, and `extra`: modules or objects with `@hookimpl` functions."""
    installed = _installed(os.environ.get("GAP_DISABLE_PLUGINS", ""), tuple(sys.path))
    added = [Plugin(getattr(each, "__name__", type(each).__name__), each) for each in extra]
    return Plugins([*installed.loaded, *_asked(added, installed.loaded)]) if added else installed


@lru_cache(maxsize=8)
def _installed(switched_off: str, _search_path: tuple[str, ...]) -> Plugins:
    disabled = {_short(name) for name in switched_off.replace(",", " ").split()}
    found = [Plugin("core", importlib.import_module("gap_core.builtin.plugin"))]
    for entry in sorted(importlib.metadata.entry_points(group="gap"), key=lambda entry: entry.name):
        plugin = Plugin(entry.name, distribution=entry.dist)
        if disabled and {_short(entry.name), _short(entry.dist.name if entry.dist else "")} & disabled:
            found.append(attrs.evolve(plugin, disabled=True))
            continue
        try:
            found.append(attrs.evolve(plugin, module=entry.load()))
        except (Exception, SystemExit) as fault:
            found.append(attrs.evolve(plugin, error=describe(fault)))
    return Plugins(_asked(found))


def _short(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("gap-")


def _asked(plugins: Sequence[Plugin], others: Sequence[Plugin] = ()) -> list[Plugin]:
    """The plugins with what their hooks give, once the hooks that any of them define are known."""
    manager = pluggy.PluginManager("gap")
    manager.add_hookspecs(hookspecs)
    for other in others:
        if other.defines_hooks:
            _learn_hooks(other, manager)
    plugins = [_learn_hooks(plugin, manager) for plugin in plugins]
    return [plugin if plugin.module is None else _ask(plugin, manager) for plugin in plugins]


def _learn_hooks(plugin: Plugin, manager: pluggy.PluginManager) -> Plugin:
    try:
        manager.add_hookspecs(plugin.module)  # type: ignore[arg-type]
    except ValueError:  # It defines no hook.
        return plugin
    return attrs.evolve(plugin, defines_hooks=True)


def _ask(plugin: Plugin, manager: pluggy.PluginManager) -> Plugin:
    """Each plugin is registered alone, so that what a hook returns or raises is known to be its own."""
    try:
        manager.register(plugin.module, plugin.name)
        manager.check_pending()
        callers = manager.get_hookcallers(plugin.module) or ()
        if not callers:
            raise BadInput("It implements no hook. Mark its functions with @gap_core.hookimpl.")
        return attrs.evolve(plugin, given={caller.name: _records(plugin.name, caller) for caller in callers})
    except pluggy.PluginValidationError as fault:
        return attrs.evolve(plugin, error=f"{fault}. The core's hooks are {', '.join(_RETURNS)}.")
    except (Exception, SystemExit) as fault:
        return attrs.evolve(plugin, error=str(fault) if isinstance(fault, BadInput) else describe(fault))
    finally:
        if manager.has_plugin(plugin.name):
            manager.unregister(name=plugin.name)


def _records(plugin: str, caller: pluggy.HookCaller) -> list[Any]:
    hook = caller.name
    records = [record for returned in caller() for record in returned]
    if hook == "gap_tools":
        records = [record if isinstance(record, ToolPack) else Tool.of(record) for record in records]
        for record in records:
            check_prefix(record.name, f"The plugin {plugin!r}")
    for record in records:
        if not isinstance(record, _RETURNS.get(hook, object)):
            wanted = " or ".join(kind.__name__ for kind in _RETURNS[hook])
            raise BadInput(f"{hook} returned a {type(record).__name__}. It must return a list of {wanted}.")
    return records
