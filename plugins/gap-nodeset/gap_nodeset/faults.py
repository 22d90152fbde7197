"""Exceptions as plain data, so that the other process can raise them."""

from __future__ import annotations

import builtins
import traceback
from contextlib import suppress
from typing import Any

from gap_core import errors
from gap_core.codec import CodecError, pack
from gap_core.errors import RunHalted, ToolError, describe

_CLASSES: dict[str, type[BaseException]] = {
    name: kind
    for name, kind in (vars(builtins) | vars(errors)).items()
    if isinstance(kind, type) and issubclass(kind, Exception | RunHalted) and kind is not Exception
}
"""The only classes that a peer can have built here."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that was raised in another process. Its text is the traceback there."""


def to_record(fault: BaseException, tool: str) -> dict[str, Any]:
    """Any other class than gap's and Python's own becomes its nearest base among those, or a `ToolError`."""
    kind, arguments = _nearest(fault) or (ToolError, [tool, describe(fault)])
    trace = "".join(traceback.format_exception(fault))
    return {"class": kind.__name__, "arguments": arguments, "traceback": trace}


def _nearest(fault: BaseException) -> tuple[type[BaseException], list[Any]] | None:
    for kind in type(fault).__mro__:
        if _CLASSES.get(kind.__name__) is not kind:
            continue
        message = str(fault)
        ways = [fault.args, [message]]
        if isinstance(fault, OSError):
            ways.insert(1, [*fault.args, fault.filename])
        if kind is not type(fault) and not isinstance(fault, errors.PipelineError):
            message = describe(fault)
            ways = [[message]]
        for arguments in ways:
            with suppress(CodecError, TypeError, ValueError):
                pack(arguments)
                if str(kind(*arguments)) == message:
                    return kind, list(arguments)
    return None


def from_record(record: Any, tool: str) -> BaseException:
    try:
        fault = _CLASSES[record["class"]](*record["arguments"])
        fault.__cause__ = RemoteTraceback("\n" + record["traceback"].rstrip())
    except (LookupError, TypeError, ValueError, AttributeError):
        return ToolError(tool, f"It failed with an error that cannot be raised here: {record!r:.500}")
    return fault
