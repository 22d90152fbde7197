"""Which of a run's calls a replay needs, and in what order. A cassette and a trace both record by this."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from contextvars import ContextVar
from typing import Any

import attrs

from gap_cassette.matching.order import Mark, Order
from gap_cassette.recording.cancellations import CancellationLog
from gap_cassette.records import Ending
from gap_codec import Raised
from gap_core.context import Call, Frame, NodeContext, Run
from gap_core.errors import PipelineError, TaskCancelled
from gap_core.tools import Tool
from gap_core.values.secrets import Secrets

_inside: ContextVar[tuple[Capture, ...]] = ContextVar("gap_inside_external_tool", default=())
"""Those that are recording the external call that this code is a part of. Its own calls do not happen on replay."""


class Capture(ABC):
    """One run's external calls."""

    def __init__(self, run: Run) -> None:
        self.run, self.cancellations, self.lock = run, CancellationLog(), threading.RLock()
        self._order, self._count = Order(), 0

    @abstractmethod
    def before(self, ctx: Frame, tool: Tool, arguments: dict[str, Any]) -> Any:
        """The arguments as they are now, before the tool can change them."""

    @abstractmethod
    def after(self, ctx: Frame, tool: Tool, call: dict[str, Any]) -> None:
        """Store a call. It has `tool`, `at`, `arguments`, and one of `result`, `error` and `cancelled`.

        Hold `lock` from asking for its `place` until it is written.
        """

    def call(self, tool: Tool, call: Call, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        optional, outside = Tool.OPTIONAL in tool.tags, _inside.get()
        if self in outside or (not optional and (ctx.detached or ctx.cancel_token.is_set())):
            return call(ctx, arguments)
        record = {"tool": tool.name, "at": ctx.address, "arguments": self.before(ctx, tool, arguments)}
        outer = _inside.set((*outside, self))
        try:
            result = call(ctx, arguments)
        except (Exception, SystemExit, TaskCancelled) as error:
            cancelled = ctx.cancel_token.is_set() and not optional
            self._add(ctx, tool, record | ({"cancelled": True} if cancelled else {"error": error}))
            raise
        finally:
            _inside.reset(outer)
        self._add(ctx, tool, record | {"result": result})
        return result

    def _add(self, ctx: Frame, tool: Tool, call: dict[str, Any]) -> None:
        # A stuck call that returns at last must not be taken for one of a later attempt.
        if not any(getattr(frame, "left_behind", False) for frame in ctx.lineage()):
            self.after(ctx, tool, call)
            if Tool.OPTIONAL not in tool.tags:
                self.count(ctx)

    def count(self, ctx: Frame) -> None:
        self.cancellations.count_call(ctx)

    def place(self, ctx: Frame, tool: Tool) -> dict[str, int]:
        """Number the next call, and give its `after` if it has one."""
        self._count += 1
        if Tool.OPTIONAL in tool.tags:
            return {}
        return {"after": self._order.add(ctx, Mark(self._count - 1)).number}

    def ending(self, error: BaseException | None) -> Ending:
        ending = Ending(cuts=self.cancellations.cuts(), workers=self.run.setup.max_node_workers)
        if error is None:
            return ending
        failure = Raised(**error_data(error, self.run.secrets))
        return attrs.evolve(ending, failure=failure, interrupted=not isinstance(error, PipelineError))


def error_data(error: BaseException, secrets: Secrets) -> dict[str, Any]:
    return scrubbed(Raised.of(error).to_data(), secrets)


def scrubbed(record: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """A call or an error with no secret in its values, and its own keys and names as they are."""
    clean = dict(record)
    for key in record.keys() - {"tool", "at", "after", "classes"}:
        if key == "error":
            clean[key] = scrubbed(record[key], secrets)
        else:
            clean[key] = secrets.redact(record[key], message="classes" in record)
    return clean
