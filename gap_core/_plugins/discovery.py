"""Loading plugins one by one, so that a faulty one spoils no other."""

import importlib.metadata
import os
import sys
import typing
from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any

import attrs
import pluggy

from gap_core._plugins.tables import Plugin, Plugins
from gap_core.errors import BadInput, describe
from gap_core.tools import Tool, ToolPack, check_prefix


def discover(specs: ModuleType, extra: Iterable[object]) -> Plugins:
    """The core's plugin, the installed ones and `extra`, with what they give for the hooks in `specs`."""
    installed = _installed(specs, os.environ.get("GAP_DISABLE_PLUGINS", ""), tuple(sys.path))
    added = [Plugin(getattr(each, "__name__", type(each).__name__), each) for each in extra]
    return (
        Plugins([*installed.loaded, *_with_records(specs, added, installed.loaded)]) if added else installed
    )


@lru_cache(maxsize=8)
def _installed(specs: ModuleType, switched_off: str, _search_path: tuple[str, ...]) -> Plugins:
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
    return Plugins(_with_records(specs, found))


def _short(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("gap-")


def _with_records(
    specs: ModuleType, plugins: Sequence[Plugin], others: Sequence[Plugin] = ()
) -> list[Plugin]:
    """The plugins with what their hooks give, once the hooks that any of them define are known."""
    manager = pluggy.PluginManager("gap")
    manager.add_hookspecs(specs)
    for other in others:
        if other.defines_hooks:
            _learn_hooks(other, manager)
    plugins = [_learn_hooks(plugin, manager) for plugin in plugins]
    return [plugin if plugin.module is None else _call_hooks(plugin, manager, specs) for plugin in plugins]


def _learn_hooks(plugin: Plugin, manager: pluggy.PluginManager) -> Plugin:
    try:
        manager.add_hookspecs(plugin.module)  # type: ignore[arg-type]
    except ValueError:  # It defines no hook.
        return plugin
    return attrs.evolve(plugin, defines_hooks=True)


def _call_hooks(plugin: Plugin, manager: pluggy.PluginManager, specs: ModuleType) -> Plugin:
    """Each plugin is registered alone, so that what a hook returns or raises is known to be its own."""
    try:
        manager.register(plugin.module, plugin.name)
        manager.check_pending()
        callers = manager.get_hookcallers(plugin.module) or ()
        if not callers:
            raise BadInput("It implements no hook. Mark its functions with @gap_core.hookimpl.")
        given = {caller.name: _records(plugin.name, caller, specs) for caller in callers}
        return attrs.evolve(plugin, given=given)
    except pluggy.PluginValidationError as fault:
        hooks = ", ".join(name for name in vars(specs) if name.startswith("gap_"))
        return attrs.evolve(plugin, error=f"{fault}. The core's hooks are {hooks}.")
    except (Exception, SystemExit) as fault:
        return attrs.evolve(plugin, error=str(fault) if isinstance(fault, BadInput) else describe(fault))
    finally:
        if manager.has_plugin(plugin.name):
            manager.unregister(name=plugin.name)


def _records(plugin: str, caller: pluggy.HookCaller, specs: ModuleType) -> list[Any]:
    hook = caller.name
    records = [record for returned in caller() for record in returned]
    if hook == "gap_tools":
        records = [record if isinstance(record, ToolPack) else Tool.of(record) for record in records]
        for record in records:
            check_prefix(record.name, f"The plugin {plugin!r}")
    elif hasattr(specs, hook):
        (wanted,) = typing.get_args(getattr(specs, hook).__annotations__["return"])
        for record in records:
            if not isinstance(record, wanted):
                names = " or ".join(kind.__name__ for kind in typing.get_args(wanted) or [wanted])
                raise BadInput(
                    f"{hook} returned a {type(record).__name__}. It must return a list of {names}."
                )
    return records
