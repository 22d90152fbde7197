"""Rules on the data that nodes are given: references and parameters."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from gap_core._calls.arguments import accepted, parameter_advice, unknown_pose_keys
from gap_core.builtin.nodes import find_tool
from gap_core.findings import Finding, JsonPath, NodeFault, error, listing, warning
from gap_core.model import INPUTS, Node
from gap_core.tools import Signature
from gap_core.validation import Check, Rule


def _references(check: Check) -> Iterator[Finding]:
    setup = check.setup
    for graph in check.workflow.graphs:
        flow, nodes = setup.flow(graph), graph.nodes
        for name, node in nodes.items():
            for ref in node.refs:
                head = ref.head
                if head == INPUTS:
                    yield from check.input_faults(graph, ref, "S5")
                elif head not in nodes:
                    message = f"{str(ref)!r} starts at {head!r}, which is not a node of this scope."
                    fix = check.suggest(head, chain(nodes, [INPUTS]))
                    if ref.parts and (dotted := f"{head}.{ref.parts[0]}") in nodes:
                        fix = f"Rename {dotted!r}: a reference cannot start at a name with a dot in it."
                    yield error("S5", ref.path, message, fix)
                elif head in flow.runners and head not in flow.reachable:
                    message = (
                        f"{head!r} runs as a part of {flow.runners[head]!r}, and holds no output of its own."
                    )
                    yield error("S5", ref.path, message, f"Read {flow.runners[head]!r}.")
                elif head not in flow.predecessors[name] or flow.back_edges:
                    detached = not all(part.needs_way_out for part in setup.parts_of(nodes[head]))
                    if not flow.can_run_before(head, flow.place_of(name), or_with=detached):
                        message = f"{name!r} reads {head!r}, which cannot have run yet."
                        fix = f"Add an edge from {head!r} to {name!r}, or read a node that runs earlier."
                        yield error("too-early", ref.path, message, fix)


def _declared_inputs(check: Check) -> Iterator[Finding]:
    for workflow in check.workflow.family:
        for name in workflow.inputs:
            path = (*workflow.path, "inputs", name)
            check.need_input(name, "S5", path, f"The run was not given the input {name!r}.", workflow)
        for name in workflow.defaults.keys() - workflow.inputs.keys():
            fix = check.suggest(name, workflow.inputs, 'Declare it in "inputs".')
            yield error("S5", (*workflow.path, "defaults", name), f"The workflow has no input {name!r}.", fix)


def _arguments(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        copied = check.setup.flow(graph).handed_to
        for name, node in graph.nodes.items():
            signature, is_strict = check.signature(node, graph), check.is_strict(node, graph)
            yield from _call_faults(
                _callee(node), signature, is_strict, node.inputs, node.path, name in copied
            )
            for ref in node.refs:
                if isinstance(fault := check.follow(ref, graph), Finding):
                    yield fault


def _callee(node: Node) -> str:
    names = (value for key, value in node.fields.items() if isinstance(value, str) and key != "status")
    return next(names, node.name)


def _call_faults(
    callee: str,
    signature: Signature,
    is_strict: bool,
    inputs: Mapping[str, Any],
    path: JsonPath,
    is_copied: bool,
) -> Iterator[Finding]:
    extra = signature.extra(inputs.keys())
    for name, meant in extra.items():
        where, fix = (*path, "inputs", name), parameter_advice(signature, meant)
        if meant or is_strict:
            code = "misspelt-parameter" if meant else "unknown-parameter"
            yield error(code, where, f"{callee} has no parameter {name!r}.", fix)
        else:
            yield warning("unused-input", where, f"{callee} does not take {name!r}, so it is dropped.", fix)
    missing = [name for name in signature.missing(inputs) if name not in extra.values()]
    if missing and not is_copied:
        yield error("missing-parameter", path, f"{callee} needs {listing(missing)}.", 'Add that to "inputs".')
    for where, message, fix in unknown_pose_keys(signature, inputs) if is_strict else ():
        yield error("unknown-parameter", (*path, "inputs", *where), message, fix)


def _other_calls(check: Check) -> Iterator[Finding]:
    """The tools that are named outside tool nodes: in `requires`, and in recovery."""
    named: list[tuple[str, dict[str, Any] | None, JsonPath]] = []
    for workflow in check.workflow.family:
        required = enumerate(workflow.required_tools)
        named += [(name, None, (*workflow.path, "requires", "tools", index)) for index, name in required]
        for node in workflow.nodes.values():
            if node.type == "end":
                calls = enumerate(node.fields.get("recovery", ()))
                named += [(call.tool, call.inputs, (*node.path, "recovery", index)) for index, call in calls]
    for name, inputs, path in named:
        try:
            tool = find_tool(name, check.setup)
        except NodeFault as fault:
            yield error(fault.code, path, fault.message, fault.fix)
            continue
        if inputs is not None:
            yield from _call_faults(name, accepted(tool), tool.is_strict, inputs, path, is_copied=False)


RULES = [
    Rule("S5", _references),
    Rule("inputs", _declared_inputs),
    Rule("arguments", _arguments, needs_code=True),
    Rule("requires and recovery", _other_calls, needs_code=True),
]
