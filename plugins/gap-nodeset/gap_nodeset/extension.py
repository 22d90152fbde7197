"""Giving an executor the tools of its nodesets, and starting the servers that its workflow needs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gap_core.cli.output import complain
from gap_core.errors import BadInput
from gap_core.tools import Tool, ToolPack
from gap_nodeset.client.calls import Client
from gap_nodeset.client.output import TraceRelay
from gap_nodeset.sources import files_of, installed_offers, is_path, prefix_of, prefixes_in
from gap_nodeset.spec import Spec, paths_in, read_specs

if TYPE_CHECKING:
    from gap_core.extensions import Setup


def attach(setup: Setup) -> None:
    def show(text: str) -> None:
        if showing:
            complain(text, label="")

    showing, relay = setup.options.get("progress"), TraceRelay()
    specs = read_specs(setup.options["nodesets"])
    clients = {Client(spec, relay, show): _prefixes(spec, setup) for spec in specs}
    # Clean-up runs backwards: all are told to exit, and only then waited for.
    for step in (Client.wait, Client.hang_up):
        for client in clients:
            setup.cleanup.callback(step, client)
    setup.starters.append(relay.join)

    named = set(_named_prefixes(setup))
    needed = [client for client, prefixes in clients.items() if prefixes is None or prefixes & named]
    for client in needed:
        client.start()
    for client in needed:
        client.served()
    for client, prefixes in clients.items():
        for prefix in sorted(prefixes or {prefix_of(tool.name) for tool in client.served()}):
            pack = ToolPack(prefix, partial(_tools_under, prefix, client), client.prepare)
            setup.tools.hide_installed(prefix)  # A server that fails must not be replaced in process.
            setup.tools.add([pack], f"the nodeset {client.spec.name}")


def share_files(setup: Setup) -> None:
    """List the nodesets' source files, for a cassette to compare. In a replay they may be missing."""
    paths = filter(os.path.exists, paths_in(setup.options["nodesets"]))
    setup.tool_files += [file for path in paths for file in files_of(path)]


def _tools_under(prefix: str, client: Client) -> list[Tool]:
    return [tool.proxy(client.call_in_run) for tool in client.served() if prefix_of(tool.name) == prefix]


def _prefixes(spec: Spec, setup: Setup) -> set[str] | None:
    """The prefixes of a nodeset's tools, or None if only its server can tell."""
    if spec.address:
        return None
    if is_path(spec.source):
        return prefixes_in(Path(spec.source))
    if spec.python is None:
        try:
            installed_offers(spec.source, setup.plugins)
        except BadInput as fault:
            raise BadInput(
                f"{fault} If it is in another environment, write {spec.name},python=PATH."
            ) from None
    return {spec.source}


def _named_prefixes(setup: Setup) -> Iterator[str]:
    """Those that the workflow or its scripts spell out. Any other server starts at its first call."""
    yield from (prefix_of(name) for name, _ in setup.workflow.named_tools())
    nodes = ((node, graph) for graph in setup.workflow.graphs for node in graph.nodes.values())
    for file in {
        setup.scripts_of(g).folder / node.fields["script"] for node, g in nodes if "script" in node.fields
    }:
        with suppress(OSError, ValueError):  # Validation says what is wrong with it.
            if file.is_file():
                yield from re.findall(r"""\.tool\(\s*f?["']([\w-]+)\.""", file.read_text("utf-8", "replace"))
