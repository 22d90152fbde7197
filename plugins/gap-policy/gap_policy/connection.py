"""The websocket to one policy server. A replay never imports this."""

from __future__ import annotations

import socket
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from gap_core.context import Frame
from gap_core.errors import ToolError, describe
from gap_policy import wire
from gap_policy.client import Server, is_local_host

MAX_MESSAGE_BYTES = 256 << 20
_OPEN_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 0.2
_ERROR_CHARACTERS = 2000


class _ServerFailed(Exception):
    """The server sent text, which is how it reports an error."""


class Connection:
    """Takes one request at a time, as an answer does not say which request it is for."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._session: _Session | None = None
        self._request_lock = threading.Lock()

    def ask(self, ctx: Frame, observation: dict[str, Any] | None) -> Any:
        """The answer to an observation; with none, the server's metadata."""
        try:
            request = None if observation is None else wire.pack(observation)
        except (TypeError, ValueError, OverflowError) as fault:
            raise ToolError("policy", f"The observation cannot be encoded: {fault}.") from fault
        while not self._request_lock.acquire(timeout=0.05):
            ctx.cancel_token.raise_if_set()
        try:
            if self._session:
                with suppress(ConnectionClosed):  # It was lost since the last call, so connect once more.
                    return self._exchange(ctx, request)
            return self._exchange(ctx, request)
        except _ServerFailed as fault:
            raise self._failure(ctx, f"failed:\n{str(fault)[-_ERROR_CHARACTERS:]}") from None
        except TimeoutError:
            raise self._failure(ctx, "did not answer in time. If it is only slow, raise timeout_s.") from None
        except ConnectionClosed as fault:
            raise self._failure(ctx, f"closed the connection ({fault}).") from None
        except (OSError, WebSocketException, ImportError) as fault:
            raise self._failure(ctx, f"cannot be reached ({describe(fault)}). Is it running?") from None
        except Exception as fault:
            raise self._failure(ctx, f"does not speak openpi's protocol ({describe(fault)[:200]}).") from None
        finally:
            self._request_lock.release()

    def close(self) -> None:
        if session := self._session:
            session.close()

    def _exchange(self, ctx: Frame, request: bytes | None) -> Any:
        """Done on another thread, so that no look-up, send or receive can outlast a stop or the timeout."""
        session = self._session = self._session or _Session(self._server)
        answer, woken = Future[Any](), threading.Event()

        def work() -> None:
            try:
                answer.set_result(session.exchange(request))
            except Exception as fault:
                answer.set_exception(fault)

        try:
            ctx.cancel_token.raise_if_set()
            ctx.run.start_thread(work, woken.set)
            with ctx.cancel_token.on_cancel(woken.set):
                answered = woken.wait(self._server.timeout_s)
            ctx.cancel_token.raise_if_set()
            if not answered:
                raise TimeoutError
            return answer.result()
        except BaseException:
            # A late answer must never be taken for that of the next request.
            self._session = None
            session.abort()
            raise

    def _failure(self, ctx: Frame, what: str) -> ToolError:
        return ToolError(
            "policy", ctx.run.secrets.scrub(f"The server at {self._server.url} {what}", message=True)
        )


class _Session:
    """One websocket, opened by its first exchange."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._websocket: ClientConnection | None = None
        self._metadata: Any = None
        self._opened = ExitStack()
        self._aborted = False

    def exchange(self, request: bytes | None) -> Any:
        if self._websocket is None:
            self._websocket = self._opened.enter_context(self._connect())
            if self._aborted:
                self.abort()
            self._metadata = _receive(self._websocket)
        if request is None:
            return self._metadata
        self._websocket.send(request)
        return _receive(self._websocket)

    def close(self) -> None:
        self._opened.close()

    def abort(self) -> None:
        """Close with no handshake, waking the thread that waits on it."""
        self._aborted = True
        if self._websocket:
            with suppress(OSError):
                self._websocket.socket.shutdown(socket.SHUT_RDWR)
            self.close()

    def _connect(self) -> ClientConnection:
        url, api_key = self._server.url, self._server.api_key
        return connect(
            url,
            additional_headers={"Authorization": f"Api-Key {api_key}"} if api_key else None,
            proxy=None if is_local_host(urlsplit(url).hostname or "") else True,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            open_timeout=_OPEN_TIMEOUT_S,
            close_timeout=_CLOSE_TIMEOUT_S,
            # A server that is busy with its model answers no ping.
            ping_interval=None,
        )


def _receive(websocket: ClientConnection) -> Any:
    message = websocket.recv()
    if isinstance(message, str):
        raise _ServerFailed(message)
    return wire.unpack(message)
