"""Rules on the data that nodes are given: references, parameters and types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from gap_core.builtin.nodes import find_tool
from gap_core.findings import Finding, JsonPath, error, listing, suggest, warning
from gap_core.kinds import NodeFault
from gap_core.model import INPUTS, Graph, Node, Ref, Subgraph
from gap_core.shapes import ANY, Shape, fits, part_of, shape_of_value
from gap_core.signature import Signature
from gap_core.validation import Check, Rule


def input_faults(check: Check, graph: Graph, ref: Ref, code: str) -> Iterator[Finding]:
    """That a reference to `in.<name>` reads something that its scope will have."""
    if not ref.parts:
        return
    name, plugins = ref.parts[0], check.setup.plugins
    if not isinstance(graph, Subgraph) or plugins.absent("input", name):
        check.need_input(name, code, ref.path, f"This reads the input {name!r}, which the run was not given.")
    elif name not in graph.inputs and name not in check.setup.provided_inputs:
        fix = check.suggest(name, graph.inputs, 'Declare it in the subgraph\'s "inputs".')
        yield error(code, ref.path, f"The subgraph has no input {name!r}.", fix)


def _references(check: Check) -> Iterator[Finding]:
    setup = check.setup
    for graph in check.workflow.graphs:
        flow, nodes = setup.flow(graph), graph.nodes
        for name, node in nodes.items():
            for ref in node.refs:
                head = ref.head
                if head == INPUTS:
                    yield from input_faults(check, graph, ref, "S5")
                elif head not in nodes:
                    message = f"{str(ref)!r} starts at {head!r}, which is not a node of this scope."
                    fix = check.suggest(head, chain(nodes, [INPUTS]))
                    if ref.parts and (dotted := f"{head}.{ref.parts[0]}") in nodes:
                        fix = f"Rename {dotted!r}: a reference cannot start at a name with a dot in it."
                    yield error("S5", ref.path, message, fix)
                elif head not in flow.predecessors[name] or flow.back_edges:
                    detached = not all(part.needs_way_out for part in setup.parts_of(nodes[head]))
                    if not flow.can_run_before(head, name, or_with=detached):
                        message = f"{name!r} reads {head!r}, which cannot have run yet."
                        fix = f"Add an edge from {head!r} to {name!r}, or read a node that runs earlier."
                        yield error("too-early", ref.path, message, fix)


def _arguments(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        copied = check.setup.flow(graph).handed_to
        for name, node in graph.nodes.items():
            signature = check.signature(node, graph)
            if node.inputs.keys() != signature.parameters.keys():
                yield from _keyword_faults(_callee(node), signature, node.inputs, node.path, name in copied)
            for key, value in node.inputs.items():
                parameter = signature.parameters.get(key)
                if (
                    parameter
                    and parameter.shape is not ANY
                    and (value is not None or parameter.default != "None")
                ):
                    yield from misfits(check, graph, value, parameter.shape, (*node.path, "inputs", key))
            for ref in node.refs:
                if isinstance(fault := check.follow(ref, graph), Finding):
                    yield fault


def _callee(node: Node) -> str:
    names = (value for key, value in node.fields.items() if isinstance(value, str) and key != "status")
    return next(names, node.name)


def _keyword_faults(
    callee: str, signature: Signature, inputs: Mapping[str, Any], path: JsonPath, more_to_come: bool = False
) -> Iterator[Finding]:
    extra = signature.extra(inputs.keys())
    for name, meant in extra.items():
        where = (*path, "inputs", name)
        if meant:
            yield error(
                "misspelt-parameter",
                where,
                f"{callee} has no parameter {name!r}.",
                f"Did you mean {meant!r}?",
            )
        else:
            takes = listing(signature.parameters) or "none"
            message = f"{callee} does not take {name!r}, so it is dropped."
            yield warning("unused-input", where, message, f"Remove it. The parameters are: {takes}.")
    missing = [name for name in signature.missing(inputs) if name not in extra.values()]
    if missing and not more_to_come:
        yield error("missing-parameter", path, f"{callee} needs {listing(missing)}.", 'Add that to "inputs".')


def misfits(check: Check, graph: Graph, value: Any, wanted: Shape, path: JsonPath) -> Iterator[Finding]:
    """Each place where a literal, or the typed output that a reference reads, cannot be a `wanted`."""
    if wanted.kind == "any":
        return
    if isinstance(value, Ref):
        given = check.follow(value, graph)
        if isinstance(given, Shape) and not fits(given, wanted):
            message = f"{str(value)!r} is {given.name}, but {wanted.name} is needed here."
            yield error("wrong-type", path, message, "Refer to a value of that type.")
    elif wanted.kind == "union":
        if all(any(misfits(check, graph, value, member, path)) for member in wanted.items):
            yield error(
                "wrong-type", path, f"This does not fit {wanted.name}.", "Write a value of that type."
            )
    elif wanted.kind == "record" and isinstance(value, dict):
        if lacking := [key for key in wanted.required if key not in value]:
            yield error(
                "wrong-type", path, f"This lacks {listing(lacking)}, which {wanted.name} needs.", "Add that."
            )
        for key, item in value.items():
            yield from misfits(check, graph, item, wanted.fields.get(key, ANY), (*path, key))
    elif wanted.kind == "list" and isinstance(value, list | tuple):
        faults = (
            f
            for i, item in enumerate(value)
            for f in misfits(check, graph, item, wanted.items[0], (*path, i))
        )
        if first := next(faults, None):
            yield first
    elif not fits(given := shape_of_value(value), wanted):
        message = f"This is {given.name}, but {wanted.name} is needed here."
        yield error("wrong-type", path, message, "Write a value of that type.")


def _router_fields(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for source, branch in graph.conditional_edges.items():
            node, field = graph.nodes.get(source), branch.router_field
            if node and field and field not in check.setup.plugins.kinds[node.type].route_fields:
                returns = check.signature(node, graph).returns
                if part_of(returns, field) is None:
                    path = (*graph.path, "conditional_edges", source, "router_field")
                    message = f"{source!r} returns {returns.name}, which has no field {field!r}."
                    yield error("unknown-field", path, message, suggest(field, returns.fields))


def _other_calls(check: Check) -> Iterator[Finding]:
    """The tools that are named outside tool nodes: in `requires`, and in recovery."""
    workflow = check.workflow
    named: list[tuple[str, dict[str, Any] | None, JsonPath]] = [
        (name, None, ("requires", "tools", index)) for index, name in enumerate(workflow.required_tools)
    ]
    for node in workflow.nodes.values():
        if node.type == "end":
            calls = enumerate(node.fields.get("recovery", ()))
            named += [(call.tool, call.inputs, (*node.path, "recovery", index)) for index, call in calls]
    for name, inputs, path in named:
        try:
            signature = find_tool(name, check.setup).signature
        except NodeFault as fault:
            yield error(fault.code, path, fault.message, fault.fix)
            continue
        if inputs is not None:
            yield from _keyword_faults(name, signature, inputs, path)
            for key in inputs.keys() & signature.parameters.keys():
                yield from misfits(
                    check, workflow, inputs[key], signature.parameters[key].shape, (*path, "inputs", key)
                )


RULES = [
    Rule("S5", _references),
    Rule("arguments", _arguments, needs_code=True),
    Rule("router-fields", _router_fields, needs_code=True),
    Rule("requires and recovery", _other_calls, needs_code=True),
]
