"""`ctx.policy_executor`, and the clients that it gives."""

from __future__ import annotations

import ipaddress
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import attrs

from gap_core.context import Frame
from gap_core.errors import ToolError
from gap_core.options import checked_number
from gap_core.values.secrets import Secrets


@attrs.define(eq=False)
class Server:
    """How one run reaches a server. It stays out of cassettes, so that a replay needs no key."""

    url: str
    api_key: str | None = attrs.field(default=None, repr=False)
    timeout_s: float = 60.0


@attrs.frozen
class PolicyExecutor:
    _ctx: Frame

    def client_for(
        self, url: str, *, api_key: str | None = None, timeout_s: float | None = None
    ) -> PolicyClient:
        """The client of a server, such as `ws://localhost:8000`.

        All the nodes of a run share one connection to it, and the last `api_key` and `timeout_s` given.
        """
        run = self._ctx.run
        run.secrets.learn({"api_key": api_key}, given=True)
        url = _checked_url(url, self._ctx)
        _check_privacy(url, api_key)
        server = run.shared((Server, url), lambda: Server(url))
        server.api_key = api_key or server.api_key
        if timeout_s is not None:
            server.timeout_s = min(checked_number("timeout_s", timeout_s), threading.TIMEOUT_MAX)
        clients = run.shared(PolicyClient, WeakValueDictionary[tuple[Frame, str], PolicyClient])
        return clients.setdefault((self._ctx, url), PolicyClient(url, self._ctx))


@attrs.frozen
class PolicyClient:
    """Belongs to the visit that asked for it: its calls are cancelled, recorded and replayed as that visit's."""

    url: str
    _ctx: Frame = attrs.field(eq=False, repr=False)

    def infer(self, observation: Mapping[str, Any]) -> Any:
        """Send an observation, and return the answer: `{"actions": array, ...}`."""
        return self._contact("policy:infer", observation=dict(observation))

    def get_server_metadata(self) -> Any:
        return self._contact("policy:metadata")

    def reset(self) -> None:
        """Does nothing, like that of openpi's client: the protocol has no such message."""

    def _contact(self, name: str, **arguments: Any) -> Any:
        return self._ctx.contact(name, _ask, url=self.url, **arguments)


def _ask(ctx: Frame, url: str, observation: dict[str, Any] | None = None) -> Any:
    from gap_policy.connection import Connection

    run = ctx.run
    fresh = Connection(run.state[Server, url])
    connection: Connection = run.state.setdefault((Connection, url), fresh)
    if connection is fresh:
        run.on_finish(connection.close)
    return connection.ask(ctx, observation)


def _checked_url(url: str, ctx: Frame) -> str:
    full = str(url) if "://" in str(url) else f"ws://{url}"
    ctx.run.secrets.learn(full, given=True)
    try:
        parts = urlsplit(full)
        usable = isinstance(url, str) and parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        detail = f"{url!r} is not the address of a policy server. Write ws://HOST:PORT or wss://HOST:PORT."
        raise ToolError("policy", ctx.run.secrets.scrub(detail, message=True))
    return full


def _check_privacy(url: str, api_key: str | None) -> None:
    parts = urlsplit(url)
    if (
        (api_key or Secrets().scrub(url) != url)
        and parts.scheme == "ws"
        and not is_local_host(parts.hostname or "")
    ):
        secret = "the api_key" if api_key else "the secret in the URL"
        raise ToolError("policy", f"ws:// would send {secret} unencrypted. Use wss://, or an SSH tunnel.")


def is_local_host(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
