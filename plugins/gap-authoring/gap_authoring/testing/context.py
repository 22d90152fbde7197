"""A stand-in for `NodeContext`, to test a script or a tool with no workflow around it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from gap_core.context import CancelToken
from gap_core.errors import ToolError
from gap_core.findings import suggest


@attrs.frozen
class ToolCall:
    tool: str
    kwargs: dict[str, Any]


class FakeContext:
    """Each tool has a response, a function of the call's keywords, or an exception to raise.

    A list of these gives one item for each call.
    """

    def __init__(
        self,
        tool_responses: Mapping[str, Any] | None = None,
        *,
        node_id: str = "test",
        policy_executor: Any = None,
    ) -> None:
        self._responses = dict(tool_responses or {})
        self.node_id = node_id
        self.policy_executor = policy_executor
        self.cancel_token = CancelToken()
        self.calls: list[ToolCall] = []
        self.published: list[Any] = []

    def tool(self, name: str, /, **kwargs: Any) -> Any:
        self.cancel_token.raise_if_set()
        self.calls.append(ToolCall(name, kwargs))
        if name not in self._responses:
            fix = suggest(name, self._responses, "Add one.")
            raise ToolError(name, f"This FakeContext has no response for it. {fix}")
        response = self._responses[name]
        if isinstance(response, list):
            if (count := self.call_count(name)) > len(response):
                raise ToolError(
                    name, f"This is call {count}, and its list has {len(response)} responses. Add one."
                )
            response = response[count - 1]
        if callable(response):
            response = response(**kwargs)
        if isinstance(response, BaseException):
            raise response
        return response

    def sleep(self, seconds: float) -> None:
        self.cancel_token.raise_if_set()

    def publish(self, value: Any) -> None:
        self.cancel_token.raise_if_set()
        self.published.append(value)

    def calls_to(self, name: str) -> list[ToolCall]:
        return [call for call in self.calls if call.tool == name]

    def call_count(self, name: str) -> int:
        return len(self.calls_to(name))
