"""Matching a call's keywords to what a tool or script takes."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from gap_core.errors import ToolError
from gap_core.findings import JsonPath, format_path, listing, suggest
from gap_core.tools import Parameter, Signature, Tool
from gap_core.values.shapes import Shape

logger = logging.getLogger("gap")

ARM_ID = "arm_id"


def accepted(tool: Tool) -> Signature:
    """What a call may give. Every `robot.*` and `sim.*` tool takes `arm_id=0`, whether it says so or not."""
    signature = tool.signature
    if signature.takes_any or ARM_ID in signature.parameters or not Tool.is_reserved(tool.name):
        return signature
    return attrs.evolve(signature, parameters={**signature.parameters, ARM_ID: Parameter(default="0")})


class Matcher:
    """It warns once for each keyword that it drops."""

    def __init__(self) -> None:
        self._warned: set[tuple[str, str]] = set()

    def match(self, callee: str, signature: Signature, strict: bool, given: dict[str, Any]) -> dict[str, Any]:
        """Drop the keywords that `callee` does not take. Refuse a typo, a missing one, and if `strict` any extra."""
        if given.keys() == signature.parameters.keys():
            return given
        extra = signature.extra(given.keys())
        for name, meant in extra.items():
            if meant or strict:
                raise ToolError(callee, f"It has no parameter {name!r}. {parameter_advice(signature, meant)}")
        if missing := signature.missing(given):
            raise ToolError(callee, f"It needs {listing(missing)}.")
        for name in extra:
            if (callee, name) not in self._warned:
                self._warned.add((callee, name))
                logger.warning("%s does not take %r, so that argument is dropped.", callee, name)
        return {name: value for name, value in given.items() if name not in extra} if extra else given


def parameter_advice(signature: Signature, meant: str | None) -> str:
    takes = listing(signature.parameters) or "none"
    return f"Did you mean {meant!r}?" if meant else f"Remove it. The parameters are: {takes}."


def check_strictly(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments for a tool that may move an arm, once nothing in them would be ignored."""
    for path, message, fix in unknown_pose_keys(tool.signature, arguments):
        raise ToolError(tool.name, f"{format_path(path[:-1]).removeprefix('$.')}: {message} {fix}")
    if ARM_ID not in arguments or accepted(tool) is tool.signature:
        return arguments
    if arguments[ARM_ID] != 0:
        raise ToolError(
            tool.name, f"arm_id is {arguments[ARM_ID]!r}, but it has only the arm 0. Leave it out."
        )
    return {name: value for name, value in arguments.items() if name != ARM_ID}


def unknown_pose_keys(signature: Signature, given: Mapping[str, Any]) -> Iterator[tuple[JsonPath, str, str]]:
    """Each key of a pose, a position or a rotation that its type lacks, with what is wrong and how to fix it."""
    for name in filter(signature.parameters.__contains__, given):
        yield from _unknown_keys(given[name], signature.parameters[name].shape, (name,))


def _unknown_keys(value: Any, shape: Shape, path: JsonPath) -> Iterator[tuple[JsonPath, str, str]]:
    if shape.kind == "union":
        kind = "record" if isinstance(value, Mapping) else "list"
        found = ([*_unknown_keys(value, each, path)] for each in shape.items if each.kind in (kind, "any"))
        yield from min(found, key=len, default=())
    elif shape.kind == "list" and isinstance(value, list | tuple) and shape.items[0].kind != "float":
        for index, item in enumerate(value):
            yield from _unknown_keys(item, shape.items[0], (*path, index))
    elif shape.kind == "record" and isinstance(value, Mapping):
        is_pose = "position" in shape.fields or shape.fields.keys() >= set("xyz")
        for key, item in value.items():
            if key in shape.fields:
                yield from _unknown_keys(item, shape.fields[key], (*path, key))
            elif is_pose:
                fix = suggest(key, shape.fields.keys() - value.keys(), "Remove it, as it would be ignored.")
                yield (*path, key), f"{shape.name} has no key {key!r}.", fix
