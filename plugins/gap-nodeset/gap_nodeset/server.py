"""Answering calls. Each connection has a thread, and carries one call at a time."""

from __future__ import annotations

import inspect
import queue
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from gap_core.cancel import CancelToken
from gap_core.codec import CodecError
from gap_core.errors import PipelineError, TaskCancelled, ToolError
from gap_core.tools import Tool
from gap_core.workers import Pool
from gap_nodeset.faults import from_record, to_record
from gap_nodeset.manifest import write_manifest
from gap_nodeset.wire import Channel, Packet, Rubbish, in_words, packet

SERIAL = "serial"
"""The tag of tools that run one at a time, on the server's main thread."""


class Server:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.awaited = {
            name
            for name, tool in self.tools.items()
            if any(map(inspect.iscoroutinefunction, (tool.function, inspect.unwrap(tool.function))))
        }
        self.hello = packet("hello", write_manifest(self.tools.values()))
        self.pool = Pool()
        self.serial_jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def run(self, openers: Iterable[Callable[[], Channel]]) -> None:
        """Serve until `openers` ends. Each is called on its connection's thread, so that it may be slow."""

        def accept() -> None:
            try:
                for opener in openers:
                    threading.Thread(target=self._serve, args=(opener,), daemon=True).start()
            finally:
                self.serial_jobs.put(None)

        threading.Thread(target=accept, daemon=True).start()
        while job := self.serial_jobs.get():
            job()

    def _serve(self, opener: Callable[[], Channel]) -> None:
        with suppress(OSError), closing(opener()) as channel:
            _Connection(self, channel).serve()


class _Connection:
    def __init__(self, server: Server, channel: Channel) -> None:
        self._server = server
        self._channel = channel
        self._turn = threading.Lock()
        """TLS cannot read on one thread while it writes on another."""
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._asking = False
        self.hung_up = CancelToken()

    def serve(self) -> None:
        try:
            self.send(self._server.hello)
            while self._channel.readable(wait=True):
                self._take_message()
        finally:
            self.hung_up.cancel("The caller has stopped waiting.")
            self._answers.put(None)

    def send(self, parts: Packet) -> None:
        with self._turn:
            self._channel.send(parts)

    def ask(self, question: Packet) -> Any:
        self._asking = True
        self.send(question)
        return self._answers.get()

    def _take_message(self) -> None:
        try:
            with self._turn:
                message = self._channel.receive()
        except CodecError as fault:
            message = ["error", to_record(PipelineError(f"In the server, {sys.executable}: {fault}"), "")]
            if not self._asking:
                self.send(packet(*message))
                return
        match message:
            case ["call", str(name), dict(arguments), str(node_id)]:
                self._begin(name, arguments, node_id)
            case ["result" | "error", _] if self._asking:
                self._asking = False
                self._answers.put(message)
            case _:
                raise Rubbish

    def _begin(self, name: str, arguments: dict[str, Any], node_id: str) -> None:
        server = self._server
        if (tool := server.tools.get(name)) is None:
            self.send(
                packet("error", to_record(ToolError(name, "The server no longer has this tool."), name))
            )
            return
        job = partial(self._answer, tool, arguments, node_id)
        if SERIAL in tool.tags:
            server.serial_jobs.put(job)
        elif tool.takes_context or name in server.awaited:
            # This thread goes back to listening, so that it can cancel the call.
            server.pool.start(job, lambda: None)
        else:
            job()

    def _answer(self, tool: Tool, arguments: dict[str, Any], node_id: str) -> None:
        try:
            self.hung_up.raise_if_set()
            value = self._invoke(tool, arguments, node_id)
            try:
                answer = packet("result", value)
            except CodecError as fault:
                raise ToolError(
                    tool.name, f"Its result cannot be sent. {in_words(fault, 1, 'result')}"
                ) from None
        except BaseException as fault:
            if isinstance(fault, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise
            answer = packet("error", to_record(fault, tool.name))
        with suppress(OSError):
            self.send(answer)

    def _invoke(self, tool: Tool, arguments: dict[str, Any], node_id: str) -> Any:
        if tool.takes_context:
            arguments["ctx"] = ctx = ServerContext(self, node_id)
        try:
            value = tool.function(**arguments)
            return _await(value, self.hung_up) if tool.name in self._server.awaited else value
        finally:
            if tool.takes_context:
                ctx.expire()


def _await(awaitable: Any, token: CancelToken) -> Any:
    import asyncio

    async def main() -> Any:
        task = asyncio.ensure_future(awaitable)
        with token.on_cancel(partial(asyncio.get_running_loop().call_soon_threadsafe, task.cancel)):
            return await task

    return asyncio.run(main())


class ServerContext:
    """What a served tool gets as `ctx`. It works until the tool returns."""

    def __init__(self, connection: _Connection, node_id: str) -> None:
        self.node_id = node_id
        self.cancel_token = connection.hung_up
        self._connection: _Connection | None = connection
        self._lock = threading.Lock()

    def publish(self, value: Any) -> None:
        self._through(_Connection.send, packet("publish", value))

    def tool(self, name: str, /, **kwargs: Any) -> Any:
        """Call a tool of the caller's run, through its trace and guards."""
        match self._through(_Connection.ask, packet("tool", name, kwargs)):
            case ["result", value]:
                return value
            case ["error", record]:
                raise from_record(record, name)
        raise TaskCancelled(self.cancel_token.reason)

    def sleep(self, seconds: float) -> None:
        self.cancel_token.wait(seconds)
        self.cancel_token.raise_if_set()

    def expire(self) -> None:
        """The connection is about to carry another node's call, which a straggling thread must not join."""
        with self._lock:
            self._connection = None

    def _through(self, move: Callable[[_Connection, Packet], Any], parts: Packet) -> Any:
        with self._lock:
            self.cancel_token.raise_if_set()
            if self._connection is None:
                raise TaskCancelled("The call has ended.")
            try:
                return move(self._connection, parts)
            except OSError:
                raise TaskCancelled("The caller has stopped waiting.") from None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"In a nodeset server ctx has tool, publish, sleep, cancel_token and node_id, not {name}."
        )
