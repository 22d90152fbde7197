"""`gap plugins`."""

from typing import Any

import click

from gap_core._calls.registry import Registry
from gap_core._plugins.tables import Plugin
from gap_core.api import Plugins
from gap_core.cli.output import complain, json_option, print_json, print_table
from gap_core.commands import Command
from gap_core.connector import ConnectorFactory
from gap_core.kinds import NodeKind
from gap_core.replay import ReplayTransport
from gap_core.tools import ToolPack


def plugins_command(plugins: Plugins) -> click.Command:
    @click.group("plugins")
    def group() -> None:
        """See which plugins are installed."""

    @group.command("list")
    @json_option
    def list_plugins(as_json: bool) -> None:
        """List each plugin, its hooks, what they give, and why it did not load if it did not."""
        registry = Registry(plugins)
        registry.all()
        records = [_record(plugin, registry) for plugin in plugins.loaded]
        if as_json:
            print_json(records)
        else:
            print_table(
                ["Plugin", "Version", "Hook", "Provides"], [row for each in records for row in _rows(each)]
            )
        kinds: list[type] = [NodeKind, ConnectorFactory, ReplayTransport, Command]
        for clashes in (
            *(plugins.table(each).clashes for each in kinds),
            plugins.options.clashes,
            registry.clashes,
        ):
            for clash in clashes.values():
                complain(clash, label="warning")

    return group


def _record(plugin: Plugin, registry: Registry) -> dict[str, Any]:
    packs = [each.name for each in plugin.given.get("gap_tools", ()) if isinstance(each, ToolPack)]
    failures = [registry.failures[pack] for pack in packs if pack in registry.failures]
    return {
        "name": plugin.name,
        "version": plugin.version,
        "distribution": plugin.distribution.name if plugin.distribution else "gap-core",
        "hooks": list(plugin.given),
        "provides": {hook: [_name(each) for each in given] for hook, given in plugin.given.items()},
        "disabled": plugin.disabled,
        "error": plugin.error or " ".join(failures) or None,
    }


def _name(record: object) -> str:
    return (
        f"{record.name}.*"
        if isinstance(record, ToolPack)
        else str(getattr(record, "name", type(record).__name__))
    )


def _rows(record: dict[str, Any]) -> list[tuple[str, ...]]:
    cells = [(hook, ", ".join(names)) for hook, names in record["provides"].items()]
    if record["disabled"]:
        cells.append(("(off)", "GAP_DISABLE_PLUGINS switches it off."))
    if record["error"]:
        cells.append(("(error)", record["error"]))
    return [(record["name"], record["version"], *cells[0]), *(("", "", *rest) for rest in cells[1:])]
