"""A tool's interface as data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from gap_core.tools import Signature, Tool


@attrs.frozen
class Manifest:
    """For where a tool's function is not: in a cassette, or across a nodeset's wire."""

    signature: Signature
    summary: str = ""
    tags: list[str] = attrs.field(factory=list)
    streaming: bool = False

    def __attrs_post_init__(self) -> None:
        shapes = [self.signature.returns, *(each.shape for each in self.signature.parameters.values())]
        for shape in shapes:
            if shape.kind == "list" and not shape.items:
                raise ValueError("A list has no type of item")
            shapes += (*shape.items, *shape.fields.values())

    @classmethod
    def of(cls, tool: Tool) -> Manifest:
        return cls(tool.signature, tool.summary, list(tool.tags), tool.streaming)

    def stand_in(self, name: str, function: Callable[..., Any]) -> Tool:
        """An external tool with this interface, which calls `function(ctx=ctx, **arguments)`."""
        return Tool(
            name,
            function,
            self.signature,
            self.summary,
            tuple(self.tags),
            self.streaming,
            external=True,
            takes_context=True,
        )
