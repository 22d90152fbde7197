"""What a client and a server say. A connection carries one call at a time, and closing it cancels that call.

server  ["hello", tools]                        once, as the connection opens
client  ["call", tool, arguments, node_id, caller, instance]
server  ["publish", value] or ["output", text]  any number of times
server  ["tool", tool, arguments]               any number of times; the client answers each
either  ["result", value] or ["error", fault]
client  ["cancel"]                              in place of closing, to learn when the tool has returned
server  ["cancelled"]                           once it has, or can no longer begin; the connection then closes

Each process that loads a pack has a random id, its instance, and refuses a call that names another. A call
that names none runs no tool: its result is the instance. A run asks so once, and names that in all its calls.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import attrs

from gap_codec import CodecError, Manifest, Raised
from gap_core.api import parse
from gap_core.errors import RunHalted, ToolError, describe
from gap_core.findings import Finding
from gap_core.tools import Tool
from gap_nodeset.protocol.wire import Packet, ProtocolError, packet

_T = TypeVar("_T")

STATE_LOST = "What this run's earlier calls set up there is lost, so it can make no more. Start a new run."


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that was raised in another process. Its text is the traceback there."""


@attrs.frozen
class Served:
    name: str
    manifest: Manifest
    doc: str

    def proxy(self, call: Callable[[Served, Any, dict[str, Any]], Any]) -> Tool:
        """A tool with the same interface, which returns `call(self, ctx, arguments)`."""

        def function(*, ctx: Any, **arguments: Any) -> Any:
            return call(self, ctx, arguments)

        function.__doc__ = self.doc
        return self.manifest.stand_in(self.name, function)


@attrs.frozen
class _Fault:
    raised: Raised
    traceback: str


def hello(tools: Iterable[Tool]) -> Packet:
    served = (Served(tool.name, Manifest.of(tool), inspect.getdoc(tool.function) or "") for tool in tools)
    return packet("hello", [attrs.asdict(each) for each in served])


def read_hello(tools: Any) -> list[Served]:
    return _read(tools, list[Served], "a list of tools")


def call(tool: str, arguments: dict[str, Any], node_id: str, caller: bytes, instance: bytes | None) -> Packet:
    """`caller` is the same on all the connections of one client."""
    try:
        return packet("call", tool, arguments, node_id, caller, instance)
    except CodecError as fault:
        detail = str(fault).replace("value[2]", "arguments", 1)
        raise ToolError(tool, f"Its arguments cannot be sent. {detail}") from None


def result(value: Any, tool: str) -> Packet:
    try:
        return packet("result", value)
    except CodecError as fault:
        detail = str(fault).replace("value[1]", "result", 1)
        raise ToolError(tool, f"Its result cannot be sent. {detail}") from None


def error(fault: BaseException, tool: str) -> Packet:
    try:
        raised = Raised.of(fault if _is_ordinary(fault) else ToolError(tool, describe(fault)))
    except Exception:  # Its `__str__` is broken, and the caller still needs an answer.
        raised = Raised.of(ToolError(tool, type(fault).__name__))
    trace = "".join(traceback.format_exception(fault))
    return packet("error", {"raised": raised.to_data(), "traceback": trace})


def read_error(data: Any) -> BaseException:
    sent = _read(data, _Fault, "an error")
    fault = sent.raised.rebuild()
    if not _is_ordinary(fault):
        raise ProtocolError(f"{sent.raised.name!r:.100} as an error")
    fault.__cause__ = RemoteTraceback("\n" + sent.traceback.rstrip())
    return fault


def _is_ordinary(fault: BaseException) -> bool:
    """Any other, such as `SystemExit`, is about the process that raised it."""
    return isinstance(fault, Exception | RunHalted)


def _read(data: Any, record: type[_T], what: str) -> _T:
    faults: list[Finding] = []
    read = parse(data, record, (), faults)
    if read is None:
        raise ProtocolError(f"{what} that cannot be read ({faults[0].path:.100}: {faults[0].message:.200})")
    return read
