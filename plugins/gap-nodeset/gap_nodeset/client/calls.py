"""Calling one nodeset's tools. A call is sent once, on a connection of its own, and never again."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from gap_codec import CodecError
from gap_core.context import CancelToken, current_run
from gap_core.errors import BadInput, TaskCancelled, ToolError
from gap_nodeset.client.local import LocalServer
from gap_nodeset.client.output import Relay
from gap_nodeset.protocol import messages
from gap_nodeset.protocol.messages import Served
from gap_nodeset.protocol.wire import Channel, Packet, ProtocolError, packet
from gap_nodeset.spec import Spec

if TYPE_CHECKING:
    from gap_core.context import NodeContext, Run
    from gap_nodeset.server.calls import ServerContext

    _Context = NodeContext | ServerContext

logger = logging.getLogger("gap")

_MAY_BE_MOVING = "The run was stopped, as the robot may still be moving."

_Outcome = tuple[Any, BaseException | None]
"""A result or an error. A tool's `OSError` is returned, so that it is not taken for the connection's."""


class Peer(Protocol):
    """A server. Each text that it returns completes a sentence that begins "The nodeset X"."""

    @property
    def alive(self) -> bool: ...

    def connecting(self) -> AbstractContextManager[Channel]:
        """A new connection, whose greeting is to be read inside the block."""

    def give_up(self, reason: str) -> str:
        """It hangs or breaks the protocol: stop it, if it is ours to stop."""

    def explain(self, fault: OSError) -> str:
        """Why a connection broke, or the server is not alive."""

    def hang_up(self) -> None: ...

    def wait(self) -> None: ...


class _Unavailable(Exception):
    """A server failed. Before a run that is bad input, and in one it is the tool's error."""


@contextmanager
def _failing_as(error: Callable[[str], Exception]) -> Iterator[None]:
    try:
        yield
    except _Unavailable as fault:
        raise error(str(fault)) from None


class Client:
    def __init__(self, spec: Spec, relay: Relay, show: Callable[[str], None]) -> None:
        self.spec = spec
        self._relay = relay
        self._id = os.urandom(8)
        self._show = show
        self._lock = threading.Lock()
        self._peer: Peer | None = None
        self._starting_since: float | None = None
        self._idle: list[tuple[Peer, Channel]] = []
        self._served: list[Served] | None = None
        self._latest_instance: bytes | None = None
        self._closed = False

    def start(self) -> None:
        """Start the server, and do not wait for it."""
        with _failing_as(BadInput):
            self._running()

    def served(self) -> list[Served]:
        """The server's tools. The first call waits for it to start."""
        with _failing_as(BadInput):
            self._await_manifest()
        return self._served or []

    def prepare(self, tool: str) -> None:
        """Wait for a server that is first needed in the middle of a run."""
        with _failing_as(partial(ToolError, tool)):
            self._await_manifest()

    def call_in_run(self, tool: Served, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        """A run and its child runs call one process, as a call may rely on state that an earlier one set."""
        *_, outermost_run = ctx.lineage()
        state, key = outermost_run.state, (Client, self.spec.address or self._id)
        if key not in state:
            state.setdefault(key, self._ask_instance(tool, ctx))
        return self.call(tool, ctx, arguments, state[key])

    def call(self, tool: Served, ctx: _Context, arguments: dict[str, Any], instance: bytes | None) -> Any:
        """`instance` is as `messages` describes. A dead server is started again only if it is None."""
        if instance and (peer := self._peer) and not peer.alive and not self._closed:
            ending = peer.explain(ConnectionError())
            raise ToolError(tool.name, f"The nodeset {self.spec.name} {ending}\n{messages.STATE_LOST}")
        # The server may print the arguments, now or for another caller.
        self._relay.secrets.learn(arguments, given=True)
        request = messages.call(tool.name, arguments, ctx.node_id, self._id, instance)
        timeout_s = None if instance and tool.manifest.streaming else self.spec.timeout_s
        motion = tool.name if instance and "sim_step" in tool.manifest.tags else None
        try:
            value, error = self._send(request, ctx, timeout_s, motion)
        except (_Unavailable, CodecError) as fault:
            raise ToolError(tool.name, str(fault)) from None
        if error is not None:
            raise error
        return value

    def hang_up(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop()[1].close()
            if self._peer:
                self._peer.hang_up()

    def wait(self) -> None:
        if self._peer:
            self._peer.wait()

    def _await_manifest(self) -> None:
        if self._served is None:
            run = current_run()
            self._idle.append(self._connect(run.cancel_token if run else CancelToken()))

    def _ask_instance(self, tool: Served, ctx: NodeContext) -> bytes:
        instance: bytes = self.call(tool, ctx, {}, instance=None)
        with self._lock:
            earlier, self._latest_instance = self._latest_instance, instance
        if earlier not in (None, instance):
            logger.warning("The nodeset %s has started again, without its earlier state.", self.spec.name)
        return instance

    def _send(self, request: Packet, ctx: _Context, timeout_s: float | None, motion: str | None) -> _Outcome:
        """`motion` is the tool's name, if it moves something."""
        token = ctx.cancel_token
        peer, channel = self._take_idle() or self._connect(token)
        reusable = False
        try:
            exchange = partial(self._exchange, request, ctx, channel, timeout_s)
            if motion:
                outcome = self._supervise_motion(motion, exchange, ctx, peer, channel)
            else:
                with token.on_cancel(channel.abort):
                    outcome = exchange()
            reusable = not token.is_set() and not self._closed
        except OSError as fault:
            token.raise_if_set()
            raise self._failure(peer, fault, "timeout_s") from None
        finally:
            if reusable:
                self._idle.append((peer, channel))
            else:
                channel.close()
        return outcome

    def _supervise_motion(
        self, tool: str, exchange: Callable[..., _Outcome], ctx: _Context, peer: Peer, channel: Channel
    ) -> _Outcome:
        """However the call ends, either its tool is no longer running or the run has been stopped."""
        ctx.cancel_token.raise_if_set()
        # `gap nodeset serve` has no run. It waits for as long as the tool takes, and its client keeps the time.
        run: Run | None = getattr(ctx, "run", None)
        halting = CancelToken(ctx.cancel_token)
        grace = threading.Timer(run.setup.grace_s if run else threading.TIMEOUT_MAX, channel.abort)
        grace.daemon = True
        try:
            with halting.on_cancel(grace.start):
                try:
                    return exchange(check=halting.raise_if_set)
                except BaseException as fault:
                    if not isinstance(fault, OSError):
                        halting.cancel()
                        self._cancel_and_wait(channel)
                    raise
        except OSError as fault:
            if halting.is_set():
                what = peer.give_up("did not end a cancelled motion within the grace time")
                failure = _Unavailable(f"The nodeset {self.spec.name} {what}")
            else:
                failure = self._failure(peer, fault, "timeout_s")
            if run and (halting.is_set() or peer.alive):
                *_, outermost = run.lineage()
                outermost.run.stop(run.failure(ctx.node_id, ToolError(tool, f"{failure}\n{_MAY_BE_MOVING}")))
            ctx.cancel_token.raise_if_set()
            raise failure from None
        finally:
            grace.cancel()

    def _cancel_and_wait(self, channel: Channel) -> None:
        channel.set_timeout(None)
        channel.send(packet("cancel"))
        while True:
            with suppress(CodecError):
                match channel.receive():
                    case ["cancelled"]:
                        return
                    case ["output", str(text)]:
                        self._relay.deliver(self.spec.name, text)

    def _exchange(
        self,
        request: Packet,
        ctx: _Context,
        channel: Channel,
        timeout_s: float | None,
        check: Callable[[], object] | None = None,
    ) -> _Outcome:
        """`check` is called between messages, and may raise."""
        channel.set_timeout(timeout_s)
        channel.send(request)
        while True:
            if check:
                channel.await_message(check)
            match channel.receive():
                case ["result", value]:
                    return value, None
                case ["error", fault]:
                    return None, messages.read_error(fault)
                case ["output", str(text)]:
                    # Output does not restart the timeout, as a hung tool may go on printing.
                    self._relay.deliver(self.spec.name, text)
                case ["publish", value]:
                    ctx.publish(value)
                    channel.set_timeout(timeout_s)
                case ["tool", str(name), dict(arguments)]:
                    try:
                        self._relay.secrets.learn(value := ctx.tool(name, **arguments))
                        answer = messages.result(value, name)
                    except Exception as fault:
                        answer = messages.error(fault, name)
                    channel.set_timeout(timeout_s)
                    channel.send(answer)
                case _:
                    raise ProtocolError("a message that is not an answer")

    def _take_idle(self) -> tuple[Peer, Channel] | None:
        while True:
            try:
                peer, channel = self._idle.pop()
            except IndexError:
                return None
            if not channel.readable():
                return peer, channel
            channel.close()  # Its server has gone since the last call.

    def _running(self) -> Peer:
        with self._lock:
            if self._closed:
                raise TaskCancelled("The executor is closed.")
            if self._peer is None or not self._peer.alive:
                try:
                    self._peer = self._open()
                except OSError as fault:
                    raise _Unavailable(f"The nodeset {self.spec.name} cannot start: {fault}.") from None
                self._starting_since = time.perf_counter()
                self._show(f"{'Reaching' if self.spec.address else 'Starting'} the nodeset {self.spec.name}")
            return self._peer

    def _open(self) -> Peer:
        if self.spec.address is None:
            return LocalServer(self.spec, self._relay)
        from gap_nodeset.client.remote import RemoteServer

        return RemoteServer(self.spec)

    def _connect(self, token: CancelToken) -> tuple[Peer, Channel]:
        peer = self._running()
        try:
            with peer.connecting() as channel, token.on_cancel(channel.abort):
                try:
                    self._greet(channel)
                except BaseException:
                    channel.close()
                    raise
        except OSError as fault:
            token.raise_if_set()
            raise self._failure(peer, fault, "start_timeout_s") from None
        with self._lock:
            began_at, self._starting_since = self._starting_since, None
        if began_at is not None:
            self._show(f"The nodeset {self.spec.name} is ready after {time.perf_counter() - began_at:.1f} s")
        return peer, channel

    def _greet(self, channel: Channel) -> None:
        channel.set_timeout(self.spec.start_timeout_s)
        with suppress(CodecError):
            match channel.receive():
                case ["hello", tools]:
                    if self._served is None:
                        self._served = messages.read_hello(tools)
                    return
        raise ProtocolError("a message that is not a greeting")

    def _failure(self, peer: Peer, fault: OSError, limit: str) -> _Unavailable:
        if isinstance(fault, ProtocolError):
            what = peer.give_up(f"sent {fault}")
        elif isinstance(fault, TimeoutError) and fault.errno is None:  # With an errno it is TCP's, not ours.
            what = peer.give_up(f"gave no answer within {limit}={getattr(self.spec, limit):g}")
        else:
            what = peer.explain(fault)
        return _Unavailable(f"The nodeset {self.spec.name} {what}")
