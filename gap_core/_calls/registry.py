"""Which function a tool's name means, for one executor."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import attrs

from gap_core._plugins.tables import Plugins
from gap_core.errors import BadInput, describe
from gap_core.findings import suggest
from gap_core.tools import RESERVED_PREFIXES, Tool, ToolPack, check_prefix

logger = logging.getLogger("gap")

NEEDS_CONNECTOR = (
    "It needs a connector to a simulator or a robot: give --sim SCENE (such as --sim tabletop) or --real ROBOT, "
    "or in Python one from gap.connector."
)
Offer = Callable[..., Any] | Tool | ToolPack


def prefix_of(name: str) -> str:
    return name.partition(".")[0]


class Registry:
    """Tools that were given for this run come before installed ones. Two in one tier are an error."""

    def __init__(self, plugins: Plugins, fallback: Registry | None = None) -> None:
        self.fallback = fallback
        """The tools of the replay that this executor is made in, some of which only its cassette knows."""
        self.has_connector = False
        """Whether an open one has given its tools."""
        self._plugins = plugins
        self._given = _Tier()
        self._installed = _Tier()
        self._found: dict[str, Tool] = {}
        self._connectors: set[str] = set()
        self._lock = threading.RLock()
        for provider, offer in plugins.tools:
            self._installed.add(offer, f"plugin {provider!r}", external=False)

    def add(self, offers: Iterable[Offer], provider: str, *, connector: bool = False) -> None:
        """Give tools for this executor. A connector's are `external`, and may be `robot.*` or `sim.*`."""
        if connector:
            self._connectors.add(provider)
        for offer in offers:
            offer = offer if isinstance(offer, ToolPack) else Tool.of(offer)
            if not connector:
                check_prefix(offer.name, provider)
            self._given.add(offer, provider, external=connector)

    def hide_installed(self, prefix: str) -> None:
        """Leave out the installed tools under a prefix, so that nothing falls back on them or imports them."""
        installed = self._installed
        installed.packs.pop(prefix, None)
        installed.tools = {name: tool for name, tool in installed.tools.items() if prefix_of(name) != prefix}

    def add_described_connectors(self) -> None:
        """Give what the installed connectors say that they would, to list or check with none of them open."""

        @cache
        def described() -> dict[str, Tool]:
            tools = [
                Tool.of(each) for factory in self._plugins.connectors.values() for each in factory.tools()
            ]
            # Which connector will run is not known, so of two tools with one name the more lenient counts.
            return {
                tool.name: tool for tool in sorted(tools, key=lambda tool: len(tool.signature.parameters))
            }

        def under(prefix: str) -> list[Tool]:
            return [tool for name, tool in described().items() if prefix_of(name) == prefix]

        packs = [ToolPack(prefix, partial(under, prefix)) for prefix in self._connector_prefixes()]
        self.add(packs, "a connector", connector=True)

    def _connector_prefixes(self) -> list[str]:
        own = {prefix for factory in self._plugins.connectors.values() for prefix in factory.tool_prefixes}
        return [*RESERVED_PREFIXES, *sorted(own)]

    def prepare(self, name: str) -> None:
        """Wait for the given packs that may hold a tool, and have not been loaded."""
        for pack, _, _ in tuple(self._given.packs.get(prefix_of(name), ())):
            if pack.prepare:
                pack.prepare(name)

    def find(self, name: str) -> Tool | None:
        """The tool of that name, loading the packs that may hold it."""
        if name in self._found:
            return self._found[name]
        with self._lock:
            if name not in self._found:
                tool = self._given.find(name)
                if tool is None:
                    tool = self._installed.find(name)
                elif tool.provider not in self._connectors and (other := self._installed.find(name, True)):
                    logger.warning(
                        "%s comes from %s in this run, not from %s.", name, tool.provider, other.provider
                    )
                if tool is None:
                    return self.fallback.find(name) if self.fallback else None
                self._found[name] = tool
        return self._found[name]

    def loaded(self, name: str) -> Tool | None:
        """The tool of that name, if it is known without loading a pack."""
        return self._given.tools.get(name) or self._installed.tools.get(name)

    def all(self) -> list[Tool]:
        """Every tool, by name, with every pack loaded."""
        with self._lock:
            tools = [tool for tier in (self._installed, self._given) for tool in tier.all()]
        return sorted(tools, key=lambda tool: tool.name)

    @property
    def clashes(self) -> dict[str, str]:
        """A message for each loaded name that two providers give."""
        return self._installed.clashes | self._given.clashes

    @property
    def failures(self) -> dict[str, str]:
        """Why each pack that was tried and did not load failed, by its name."""
        return self._installed.failures | self._given.failures

    def advice(self, name: str) -> str:
        """What to do about a name that `find` does not know."""
        prefix = prefix_of(name)
        if failure := self.failures.get(prefix):
            return failure
        known = [*self._given.tools, *self._installed.tools]
        if not any(prefix_of(other) == prefix for other in known):
            if advice := self._plugins.absent("tool", prefix):
                return advice
            if prefix in self._connector_prefixes() and not self.has_connector:
                return NEEDS_CONNECTOR
            known += [f"{pack}.{name.partition('.')[2]}" for pack in self._installed.packs]
        otherwise = "Run `gap tools list` to see what is installed."
        if self.has_connector and prefix in self._connector_prefixes():
            lack = "The connector that was given has no such tool."
            return f"{lack} {suggest(name, known, 'Use another, or take this call out of the workflow.')}"
        return suggest(name, known, otherwise) + self._plugins.failures_note()


class _Tier:
    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.packs: dict[str, list[tuple[ToolPack, str, bool]]] = {}
        self.failures: dict[str, str] = {}
        self.clashes: dict[str, str] = {}
        self._clashing: list[Tool] = []

    def add(self, offer: Tool | ToolPack, provider: str, *, external: bool) -> None:
        if isinstance(offer, ToolPack):
            self.packs.setdefault(offer.name, []).append((offer, provider, external))
            return
        tool = attrs.evolve(offer, provider=provider, external=external or offer.external)
        if (first := self.tools.setdefault(tool.name, tool)).function != tool.function:
            self._clashing.append(tool)
            self.clashes[tool.name] = (
                f"Both {first.provider} and {provider} give the tool {tool.name!r}. Rename one, or leave it out "
                "(GAP_DISABLE_PLUGINS switches a plugin off)."
            )

    def _load(self, prefix: str) -> None:
        for pack, provider, external in self.packs.pop(prefix, ()):
            try:
                tools = pack.load()
                if strays := [tool.name for tool in tools if prefix_of(tool.name) != pack.name]:
                    raise BadInput(f"The name {strays[0]!r} does not begin with the pack's, {pack.name!r}.")
            except (Exception, SystemExit) as fault:
                self.failures[prefix] = f"The pack {prefix!r} of {provider} did not load: {describe(fault)}"
                continue
            for tool in tools:
                self.add(tool, provider, external=external)

    def find(self, name: str, even_if_ambiguous: bool = False) -> Tool | None:
        self._load(prefix_of(name))
        if name in self.clashes and name in self.tools and not even_if_ambiguous:
            raise BadInput(self.clashes[name])
        return self.tools.get(name)

    def all(self) -> list[Tool]:
        for prefix in list(self.packs):
            self._load(prefix)
        return [*self.tools.values(), *self._clashing]
