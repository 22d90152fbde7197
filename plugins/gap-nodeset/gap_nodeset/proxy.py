"""What `gap nodeset serve` puts between its clients and the pack.

The pack runs in a child, as it does for an executor. Its output can then be read whatever it does, even
when it crashes or holds the GIL, and it is started again after a crash.
"""

from __future__ import annotations

import io
import threading
from contextlib import suppress
from typing import Any

import click

from gap_core.tools import Tool
from gap_nodeset.client.calls import Client
from gap_nodeset.client.output import Output, Relay
from gap_nodeset.protocol.messages import Served
from gap_nodeset.server.calls import ServerContext
from gap_nodeset.spec import Spec

_HELD_CHARACTERS = 6 << 20
_LEFT_OUT = "[Some output is left out here, as this client fell behind.]\n"


class _OutputSender:
    """Sends output to one call's client from another thread, so that a slow client stalls nobody."""

    def __init__(self, ctx: ServerContext) -> None:
        self.ctx = ctx
        self._lock = threading.Lock()
        self._unsent = io.StringIO()
        self._thread: threading.Thread | None = None

    def add(self, text: str) -> None:
        with self._lock:
            if (room := _HELD_CHARACTERS - self._unsent.tell()) > 0:
                self._unsent.write(text if len(text) < room else text + _LEFT_OUT)
            if self._thread is None:
                self._thread = threading.Thread(target=self._send, daemon=True)
                self._thread.start()

    def wait(self) -> None:
        if thread := self._thread:
            thread.join()

    def _send(self) -> None:
        while True:
            with self._lock:
                text, self._unsent = self._unsent.getvalue(), io.StringIO()
                if not text:
                    self._thread = None
                    return
            self.ctx.send_output(text)


class Proxy(Relay):
    """It shows what the pack prints, and sends it to each client that has a call in progress."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._client = Client(spec, self, show=lambda text: self.deliver(spec.name, text + "\n"))
        self._calls: list[_OutputSender] = []
        self._calls_lock = threading.Lock()

    def tools(self) -> list[Tool]:
        return [tool.proxy(self._call) for tool in self._client.served()]

    def close(self) -> None:
        self._client.hang_up()
        self._client.wait()
        self.drain()

    def _call(self, tool: Served, ctx: ServerContext, arguments: dict[str, Any]) -> Any:
        with self._calls_lock:
            self._calls.append(sender := _OutputSender(ctx))
        try:
            self.secrets.learn(result := self._client.call(tool, ctx, arguments, ctx.instance))
            return result
        finally:
            self.drain()
            with self._calls_lock:
                self._calls.remove(sender)
            sender.wait()

    def deliver(self, nodeset: str, text: str) -> None:
        text = self.secrets.scrub(text, message=True)
        with suppress(OSError):
            click.echo(text, nl=False, err=True)
        with self._calls_lock:
            for sender in {each.ctx.caller: each for each in self._calls}.values():
                sender.add(text)

    def last_lines(self, output: Output) -> str:
        lines = super().last_lines(output)
        return lines if self._calls else ""  # With no client to tell, they are already on the terminal.
