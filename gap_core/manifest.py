"""A tool's interface as data, for where its function is not: in a cassette, or across a nodeset's wire."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from gap_core.findings import JsonPath
from gap_core.model import Workflow
from gap_core.signature import Signature
from gap_core.tools import Tool

NODESET_FILES = "files of nodesets"
"""The key in `Setup.shared` of the Python files whose tools a server gives, or would if the run were not offline."""


@attrs.frozen
class Manifest:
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


def named_tools(workflow: Workflow) -> Iterator[tuple[str, JsonPath]]:
    """Each tool that the workflow names, and where."""
    for index, name in enumerate(workflow.required_tools):
        yield name, ("requires", "tools", index)
    for graph in workflow.graphs:
        for node in graph.nodes.values():
            if node.type == "tool":
                yield node.fields["tool"], (*node.path, "tool")
            for index, call in enumerate(node.fields.get("recovery", ())):
                yield call.tool, (*node.path, "recovery", index)
