"""What the loaded plugins give, by type and by name."""

import importlib.metadata
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import attrs

import gap_core
from gap_core._plugins import hints
from gap_core.connector import Connector, ConnectorFactory
from gap_core.errors import BadInput, PipelineError, describe
from gap_core.findings import suggest
from gap_core.model import Field
from gap_core.options import Option
from gap_core.replay import ReplayTransport
from gap_core.tools import Tool, ToolPack

_T = TypeVar("_T")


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


class Table(dict[str, _T]):
    """Records by name. A name that two plugins give raises when it is looked up, not before or in `values`."""

    def __init__(self, what: str, offers: Iterable[tuple[str, Any]]) -> None:
        self.clashes: dict[str, str] = {}
        providers: dict[str, str] = {}
        for provider, record in offers:
            if record.name in self:
                self.clashes[record.name] = (
                    f"The plugins {providers[record.name]!r} and {provider!r} both give the {what} {record.name!r}. "
                    "Uninstall one, or name it in GAP_DISABLE_PLUGINS."
                )
            else:
                self[record.name], providers[record.name] = record, provider

    def __getitem__(self, name: str) -> _T:
        if name in self.clashes:
            raise BadInput(self.clashes[name])
        return super().__getitem__(name)


class Plugins:
    """What the loaded plugins give. It never changes, so executors and threads may share one."""

    def __init__(self, loaded: Iterable[Plugin]) -> None:
        self.loaded = tuple(loaded)
        self._tables: dict[type, Table[Any]] = {}
        self.tools: list[tuple[str, Tool | ToolPack]] = self.given("gap_tools")
        self.connectors = self.table(ConnectorFactory)
        self.transports = self.table(ReplayTransport)
        with_options = [*self.given("gap_trace_sinks"), *self.given("gap_extensions")]
        self.options = Table[Option]("option", ((p, o) for p, record in with_options for o in record.options))

    def given(self, hook: str) -> list[tuple[str, Any]]:
        """What a hook returned, each record with its plugin's name. It serves the hooks that plugins define."""
        return [(plugin.name, record) for plugin in self.loaded for record in plugin.given.get(hook, ())]

    def records(self, kind: type[_T]) -> list[tuple[str, _T]]:
        """The records of one type, each with its plugin's name."""
        every = ((plugin.name, r) for plugin in self.loaded for given in plugin.given.values() for r in given)
        return [(plugin, record) for plugin, record in every if isinstance(record, kind)]

    def table(self, kind: type[_T]) -> Table[_T]:
        """The records of one type, by name."""
        if kind not in self._tables:
            words = " ".join(re.findall("[A-Z][a-z]*", kind.__name__)).lower()
            self._tables[kind] = Table(words, self.records(kind))
        return self._tables[kind]

    def node_types(self) -> dict[str, dict[str, Field]]:
        """The keys that a node of each type may have, beside `type` and `inputs`."""
        records = [record for _, record in self.given("gap_node_executors")]
        types = {kind.name: dict(kind.fields) for kind in records if not hasattr(kind, "kinds")}
        for wrapper in records:
            for name in types.keys() & getattr(wrapper, "kinds", ()):
                types[name] |= wrapper.fields
        return types

    def absent(self, what: str, name: str) -> str | None:
        """If one of gap's own plugins would give this name but is not working, how to fix that."""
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

    def connector_for(self, kind: str, name: str) -> ConnectorFactory:
        """The one that has this name, or that opens files or names like it."""
        offered = [factory for factory in self.connectors.values() if factory.kind == kind]
        matching = [
            factory for factory in offered if name == factory.name or name.lower().endswith(factory.suffixes)
        ] or [factory for factory in offered if name.startswith(factory.prefixes)]
        if not matching:
            known = [factory.name for factory in offered]
            advice = self.absent("connector", name if known else "tabletop") or suggest(name, known)
            raise BadInput(f"There is no {kind} connector for {name!r}. {advice}{self.failures_note()}")
        return self.connectors[matching[0].name]

    def open_connector(self, kind: str, target: str | os.PathLike[str], **options: Any) -> Connector:
        factory = self.connector_for(kind, name := os.fspath(target))
        known = [option.name for option in factory.options]
        for option in options:
            if option not in known:
                raise BadInput(
                    f"The connector {factory.name!r} has no option {option!r}. {suggest(option, known)}"
                )
        connector = factory.open(name, **options)
        lasting = options.keys() & {option.name for option in factory.options if option.carries_over}
        vars(connector)["opened_as"] = kind, name, {each: options[each] for each in sorted(lasting)}
        return connector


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
