"""Rules that go by the type hints of tools and scripts."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_core.findings import Finding, error, listing, suggest, warning
from gap_core.tools import Signature
from gap_core.validation import Check
from gap_core.values.shapes import Shape

_Path = tuple[str | int, ...]
_FIX = "Write a value of that type."
_LITERALS: dict[Any, Shape] = {
    type(None): Shape("none", "None"),
    bool: Shape("bool", "bool"),
    int: Shape("int", "int"),
    float: Shape("float", "float"),
    str: Shape("str", "str"),
    dict: Shape("record", "an object"),
    **dict.fromkeys((list, tuple), Shape("list", "a list", (Shape(),))),
}


def wrong_types(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for node in graph.nodes.values():
            if node.inputs:
                inputs = _Inputs({id(ref): check.follow(ref, graph) for ref in node.refs})
                yield from inputs.faults(node.inputs, check.signature(node, graph), node.path)
            for index, call in enumerate(node.fields.get("recovery", ())):
                with suppress(BadInput):  # The core reports a name that clashes.
                    if tool := check.setup.tools.find(call.tool):
                        yield from _Inputs({}).faults(
                            call.inputs, tool.signature, (*node.path, "recovery", index)
                        )


@attrs.frozen
class _Inputs:
    read: dict[int, Shape | Finding]
    """What each reference among them reads, by its `id`."""

    def faults(self, inputs: Mapping[str, Any], signature: Signature, path: _Path) -> Iterator[Finding]:
        for key, value in inputs.items():
            parameter = signature.parameters.get(key)
            if parameter and (value is not None or parameter.default != "None"):
                yield from self._misfits(value, parameter.shape, (*path, "inputs", key))

    def _misfits(self, value: Any, wanted: Shape, path: _Path) -> Iterator[Finding]:
        """Each place where a literal, or the typed output that a reference reads, cannot be a `wanted`."""
        if wanted.kind == "any":
            return
        if given := self.read.get(id(value)):
            if isinstance(given, Shape) and not given.fits(wanted):
                message = f"{str(value)!r} is {given.name}, but {wanted.name} is needed here."
                yield error("wrong-type", path, message, "Refer to a value of that type.")
        elif wanted.kind == "union":
            if all(any(self._misfits(value, member, path)) for member in wanted.items):
                yield error("wrong-type", path, f"This does not fit {wanted.name}.", _FIX)
        elif wanted.kind == "record" and isinstance(value, dict):
            if lacking := [key for key in wanted.required if key not in value]:
                message = f"This lacks {listing(lacking)}, which {wanted.name} needs."
                yield error("wrong-type", path, message, "Add that.")
            for key in filter(wanted.fields.__contains__, value):
                yield from self._misfits(value[key], wanted.fields[key], (*path, key))
        elif wanted.kind == "list" and isinstance(value, list | tuple):
            faults = (self._misfits(item, wanted.items[0], (*path, at)) for at, item in enumerate(value))
            yield from islice(chain.from_iterable(faults), 1)
        elif (literal := _LITERALS.get(type(value))) and not literal.fits(wanted):
            yield error(
                "wrong-type", path, f"This is {literal.name}, but {wanted.name} is needed here.", _FIX
            )


def router_fields(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for source, edge in graph.conditional_edges.items():
            node, field = graph.nodes.get(source), edge.router_field
            if not node or not field or field in check.setup.kinds[node.type].route_fields:
                continue
            returns, path = check.signature(node, graph).returns, (*graph.path, "conditional_edges", source)
            if (shape := returns.part(field)) is None:
                message = f"{source!r} returns {returns.name}, which has no field {field!r}."
                yield error("unknown-field", (*path, "router_field"), message, suggest(field, returns.fields))
                continue
            kinds = {each.kind for each in (shape.items if shape.kind == "union" else [shape])}
            values = [True, False, *[None] * ("none" in kinds)] if "bool" in kinds else []
            if lacking := [json.dumps(value) for value in values if edge.target(value) is None]:
                message = (
                    f"{field!r} can be {listing(lacking)}, which this mapping lacks, so the run would fail."
                )
                yield warning("unmapped-value", (*path, "mapping"), message, "Map each value to a node.")
