"""The interfaces of external tools: noting them, standing in for them, and seeing what has changed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import attrs

from gap_cassette.records import Manifest
from gap_core.errors import ToolError
from gap_core.findings import JsonPath
from gap_core.model import Workflow
from gap_core.secrets import REDACTED, Secrets, is_secret_key
from gap_core.signature import Parameter, Signature
from gap_core.tools import Tool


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


def manifest_of(tool: Tool, secrets: Secrets) -> Manifest:
    parameters = {
        name: attrs.evolve(each, default=each.default and _kept_default(name, each.default, secrets))
        for name, each in tool.signature.parameters.items()
    }
    signature = attrs.evolve(tool.signature, parameters=parameters)
    return Manifest(signature, secrets.scrub(tool.summary), list(tool.tags), tool.streaming)


def _kept_default(name: str, default: str, secrets: Secrets) -> str:
    # A default is text that may be cut short, so a secret inside a dict cannot be picked out of it.
    hidden = is_secret_key(name) or any(map(is_secret_key, default.split("'")))
    return REDACTED if hidden else secrets.scrub(default)


def stand_in(name: str, manifest: Manifest) -> Tool:
    def replayed(**arguments: Any) -> NoReturn:
        """It is answered from a cassette."""
        raise ToolError(name, "It is answered from a cassette, so call it through ctx.tool.")

    return Tool(
        name, replayed, manifest.signature, manifest.summary, tuple(manifest.tags), manifest.streaming
    )


def changes(recorded: Signature, now: Signature, *, typed: bool = True) -> Iterator[str]:
    """How an interface differs from the recorded one; with `typed` off, in its parameters' names only."""
    for name in recorded.parameters | now.parameters:
        old, new = recorded.parameters.get(name), now.parameters.get(name)
        if old is None or new is None:
            yield f"the parameter {name!r} is {'new' if new else 'gone'}"
        elif typed and not _same(old, new):
            yield f"the parameter {name!r} was {_spelled(old)}, and is {_spelled(new)}"
    if typed and recorded.takes_any != now.takes_any:
        yield f"**kwargs is {'new' if now.takes_any else 'gone'}"
    if typed and recorded.returns != now.returns:
        old_name, new_name = recorded.returns.name, now.returns.name
        yield f"it returned {old_name}, and returns {'another ' * (old_name == new_name)}{new_name}"


def _same(old: Parameter, new: Parameter) -> bool:
    # A default in angle brackets is a secret, or an object whose text holds its address.
    unknown = "<" in (old.default or "") and new.default is not None
    return old == (attrs.evolve(new, default=old.default) if unknown else new)


def _spelled(parameter: Parameter) -> str:
    return parameter.shape.name + ("" if parameter.required else f" = {parameter.default}")
