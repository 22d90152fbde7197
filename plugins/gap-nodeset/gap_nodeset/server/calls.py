"""Answering calls. A connection carries one at a time, with one thread to listen and one to run tools."""

from __future__ import annotations

import inspect
import queue
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from gap_codec import CodecError
from gap_core.context import CancelToken
from gap_core.errors import PipelineError, TaskCancelled, ToolError
from gap_core.tools import Tool
from gap_nodeset.protocol import messages
from gap_nodeset.protocol.wire import Channel, Packet, ProtocolError, packet

SERIAL = "serial"
"""The tag of tools that run one at a time, on the server's main thread."""
_HUNG_UP = "The caller has stopped waiting."
_GENERATOR = (
    "It gave a generator, whose body would never run. Return a result, or stream values with ctx.publish."
)

_Jobs = queue.SimpleQueue[Callable[[], None] | None]
"""None ends the thread that runs them."""


def _run_jobs(jobs: _Jobs) -> None:
    while job := jobs.get():
        job()


class Server:
    def __init__(self, tools: Iterable[Tool], instance: bytes | None) -> None:
        """With no `instance`, its tools pass each call on to a server that has one."""
        self.instance = instance
        self.tools = {tool.name: tool for tool in tools}
        self.hello = messages.hello(self.tools.values())
        self.serial_jobs: _Jobs = queue.SimpleQueue()

    def run(self, openers: Iterable[Callable[[], Channel]]) -> None:
        """Serve until `openers` ends. Each is called on its connection's thread, so that it may be slow."""

        def accept() -> None:
            try:
                for opener in openers:
                    threading.Thread(target=self._serve, args=(opener,), daemon=True).start()
            finally:
                self.serial_jobs.put(None)

        threading.Thread(target=accept, daemon=True).start()
        _run_jobs(self.serial_jobs)

    def _serve(self, opener: Callable[[], Channel]) -> None:
        with suppress(OSError), closing(opener()) as channel:
            _Connection(self, channel).serve()


class _Connection:
    def __init__(self, server: Server, channel: Channel) -> None:
        self._server = server
        self._channel = channel
        self._io_lock = threading.Lock()
        """TLS cannot read on one thread while it writes on another."""
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._asking = False
        self._jobs: _Jobs = queue.SimpleQueue()
        self._tool_running = threading.Lock()
        self.hung_up = CancelToken()

    def serve(self) -> None:
        # Tools run on another thread, so that this one notices when the caller hangs up.
        threading.Thread(target=_run_jobs, args=(self._jobs,), daemon=True).start()
        try:
            self.send(self._server.hello)
            while not self.hung_up.is_set() and self._channel.readable(wait=True):
                self._take_message()
        finally:
            self._cancel()
            self._jobs.put(None)

    def _cancel(self) -> None:
        self.hung_up.cancel(_HUNG_UP)
        self._answers.put(TaskCancelled(_HUNG_UP))

    def send(self, parts: Packet) -> None:
        """If the caller has gone, that cancels the call."""
        with self._io_lock:
            try:
                self._channel.send(parts)
            except OSError:
                self.hung_up.cancel(_HUNG_UP)
                self._channel.abort()

    def ask(self, question: Packet) -> Any:
        self._asking = True
        self.send(question)
        answer = self._answers.get()
        if isinstance(answer, BaseException):  # A result is never an exception, as the codec sends none.
            raise answer
        return answer

    def _take_message(self) -> None:
        try:
            with self._io_lock:
                message = self._channel.receive()
        except CodecError as fault:
            error = PipelineError(f"In the server, {sys.executable}: {fault}")
            if self._asking:
                self._hand_over(error)
            else:
                self.send(messages.error(error, ""))
            return
        match message:
            case [
                "call",
                str(name),
                dict(arguments),
                str(node_id),
                bytes(caller),
                bytes() | None as instance,
            ]:
                self._begin(name, arguments, ServerContext(self, node_id, caller, instance))
            case ["result", value] if self._asking:
                self._hand_over(value)
            case ["error", fault] if self._asking:
                self._hand_over(messages.read_error(fault))
            case ["cancel"]:
                self._cancel()
                with self._tool_running:
                    self.send(packet("cancelled"))
            case _:
                raise ProtocolError

    def _hand_over(self, answer: Any) -> None:
        self._asking = False
        self._answers.put(answer)

    def _begin(self, name: str, arguments: dict[str, Any], ctx: ServerContext) -> None:
        server = self._server
        if (tool := server.tools.get(name)) is None:
            self.send(messages.error(ToolError(name, "The server no longer has this tool."), name))
        elif server.instance and ctx.instance is None:
            self.send(messages.result(server.instance, name))
        elif server.instance and ctx.instance != server.instance:
            restarted = ToolError(name, f"Its server has restarted. {messages.STATE_LOST}")
            self.send(messages.error(restarted, name))
        else:
            if tool.takes_context:
                arguments["ctx"] = ctx
            jobs = server.serial_jobs if SERIAL in tool.tags else self._jobs
            jobs.put(partial(self._answer, tool, arguments))

    def _answer(self, tool: Tool, arguments: dict[str, Any]) -> None:
        try:
            with self._tool_running:
                self.hung_up.raise_if_set()
                answer = messages.result(self._invoke(tool, arguments), tool.name)
        except BaseException as fault:
            if isinstance(fault, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise
            answer = messages.error(fault, tool.name)
        self.send(answer)

    def _invoke(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        try:
            value = tool.function(**arguments)
            # The result is checked, not the function, as a decorator may hide what kind of function it is.
            if inspect.isawaitable(value):
                value = _await(value, self.hung_up)
            if inspect.isgenerator(value) or inspect.isasyncgen(value):
                raise ToolError(tool.name, _GENERATOR)
            return value
        finally:
            if tool.takes_context:
                arguments["ctx"].expire()


def _await(awaitable: Any, token: CancelToken) -> Any:
    import asyncio

    async def main() -> Any:
        loop, task, value = asyncio.get_running_loop(), asyncio.current_task(), awaitable
        assert task is not None
        with token.on_cancel(partial(loop.call_soon_threadsafe, task.cancel)):
            while inspect.isawaitable(value):
                value = await value
        return value

    return asyncio.run(main())


class ServerContext:
    """What a served tool gets as `ctx`. It works until the tool returns."""

    def __init__(self, connection: _Connection, node_id: str, caller: bytes, instance: bytes | None) -> None:
        self.node_id = node_id
        self.caller = caller
        self.instance = instance
        self.cancel_token = connection.hung_up
        self._connection: _Connection | None = connection
        self._lock = threading.Lock()

    def publish(self, value: Any) -> None:
        self._through(_Connection.send, packet("publish", value))
        self.cancel_token.raise_if_set()

    def tool(self, name: str, /, **kwargs: Any) -> Any:
        """Call a tool of the caller's run, through its trace and guards."""
        return self._through(_Connection.ask, packet("tool", name, kwargs))

    def sleep(self, seconds: float) -> None:
        self.cancel_token.wait(seconds)
        self.cancel_token.raise_if_set()

    def send_output(self, text: str) -> None:
        # Without the lock, which a `tool` call holds for as long as the caller takes.
        if connection := self._connection:
            connection.send(packet("output", text))

    def expire(self) -> None:
        """Keep a thread that outlives the tool off the connection, which will carry other calls."""
        with self._lock:
            self._connection = None

    def _through(self, method: Callable[[_Connection, Packet], Any], parts: Packet) -> Any:
        with self._lock:
            self.cancel_token.raise_if_set()
            if self._connection is None:
                raise TaskCancelled("The call has ended.")
            return method(self._connection, parts)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"In a nodeset server ctx has tool, publish, sleep, cancel_token and node_id, not {name}."
        )
