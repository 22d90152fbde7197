"""What `gap nodeset serve` puts between its clients and the pack.

The pack runs in a child, as it does for an executor. Its output can then be read whatever it does, even
when it crashes or holds the GIL, and a crash costs only the calls in progress.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import wraps
from typing import Any

import attrs
import click

from gap_core.tools import Tool
from gap_nodeset.client import Client
from gap_nodeset.output import Output, Relay
from gap_nodeset.server import ServerContext
from gap_nodeset.spec import Spec


class Front(Relay):
    """It shows what the pack prints, and sends it to each client that has a call in progress."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._client = Client(spec, self, show=lambda text: self.deliver(spec.name, text + "\n"))
        self._calls: list[ServerContext] = []
        self._calls_lock = threading.Lock()

    def tools(self) -> list[Tool]:
        return [self._relayed(tool) for tool in self._client.tools()]

    def close(self) -> None:
        self._client.hang_up()
        self._client.wait()
        self.drain()

    def _relayed(self, tool: Tool) -> Tool:
        @wraps(tool.function)
        def call(*, ctx: ServerContext, **arguments: Any) -> Any:
            with self._calls_lock:
                self._calls.append(ctx)
            try:
                self.secrets.learn(result := tool.function(ctx=ctx, **arguments))
                return result
            finally:
                self.drain()
                with self._calls_lock:
                    self._calls.remove(ctx)

        return attrs.evolve(tool, function=call)

    def deliver(self, nodeset: str, text: str) -> None:
        text = self.secrets.scrub(text)
        with suppress(OSError):
            click.echo(text, nl=False, err=True)
        with self._calls_lock:
            for ctx in {ctx.caller: ctx for ctx in self._calls}.values():
                ctx.send_output(text)

    def last_words(self, output: Output) -> str:
        words = super().last_words(output)
        return words if self._calls else ""  # With no client to tell, they are already on the terminal.
