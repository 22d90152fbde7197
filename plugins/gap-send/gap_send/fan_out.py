"""Running the copies that a router's list asks for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any

import attrs

from gap_core.compiler import Compiler
from gap_core.context import Frame, NodeContext
from gap_core.errors import PipelineError
from gap_core.findings import listing, suggest
from gap_core.kinds import Action
from gap_core.model import Graph, Node
from gap_send.targets import is_mapped, target_fault

MAX_COPIES = 100_000
"""In one list."""

_KEYS = frozenset({"to", "inputs"})
_FORM = 'Write each entry as {"to": "node", "inputs": {...}}.'

_Outputs = dict[str, list[Any]]
"""The nodes that count as completed, each with the outputs of its copies."""


@attrs.define(eq=False, weakref_slot=False)
class _Copy:
    """An entry of the list, as a task."""

    target: str
    inputs: Mapping[str, Any]
    index: int

    def __call__(self, frame: Frame) -> Any:
        return frame.run_copy(self.target, self.inputs, self.index)


def wrap(action: Action, node: Node, graph: Graph, compiler: Compiler) -> Action:
    run_router, mapped = action.run, is_mapped(node, graph)
    declared = tuple(node.fields.get("sends", ()))

    def route_or_send(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        try:
            output = run_router(ctx, arguments)
            route = output["route"]
            if not isinstance(route, list | tuple):
                if mapped:
                    return output
                raise PipelineError(
                    f"Its route is {route!r:.60}, but it has no mapping. "
                    "Return a list to Send, or give it a conditional edge."
                )
            senders = _senders(ctx)
            entries = _entries(route, node, graph, {sender.node.name for sender in senders})
        except PipelineError as fault:
            # Only the copies' failures come already worded; this one is the router's own.
            raise ctx.run.failure(ctx.node_id, fault) from fault
        return _send(ctx, entries, declared, senders[0] if senders else None)

    return attrs.evolve(action, run=route_or_send, contains_nodes=True)


def _senders(ctx: NodeContext) -> list[NodeContext]:
    """The visits of this scope that this one is a copy inside of, the nearest first."""
    scope = ctx.scope
    inside = takewhile(lambda frame: frame is not scope, ctx.lineage())
    return [frame for frame in inside if isinstance(frame, NodeContext) and frame.state is not ctx.state]


def _entries(route: Sequence[Any], router: Node, graph: Graph, above: Collection[str]) -> list[_Copy]:
    """The whole list is checked first, so that a bad entry leaves no work half done."""
    if len(route) > MAX_COPIES:
        raise PipelineError(f"Its route has {len(route):,} entries. Send at most {MAX_COPIES:,} at a time.")
    entries: list[_Copy] = []
    allowed: set[str] = set()
    for index, entry in enumerate(route):
        if not (isinstance(entry, dict) and entry.keys() <= _KEYS and isinstance(entry.get("to"), str)):
            raise PipelineError(f"Entry {index} of its route {_shape_fault(entry)}. {_FORM}")
        target, inputs = entry["to"], entry.get("inputs")
        if inputs is not None and not isinstance(inputs, dict | Mapping):
            raise PipelineError(
                f"Entry {index} of its route has a {type(inputs).__name__} as inputs. {_FORM}"
            )
        if target not in allowed:
            if refusal := _refusal(router, target, graph, above):
                raise PipelineError(f"Entry {index} of its route cannot be sent. {refusal}")
            allowed.add(target)
        entries.append(_Copy(target, inputs or {}, index))
    return entries


def _shape_fault(entry: Any) -> str:
    if not isinstance(entry, dict):
        return f"is a {type(entry).__name__}"
    if unknown := [key for key in entry if key not in _KEYS]:
        return f"has the unknown key {listing(unknown)}"
    return "names no node under 'to'"


def _refusal(router: Node, target: str, graph: Graph, above: Collection[str]) -> str | None:
    sends = router.fields.get("sends")
    if sends is not None and target not in sends:
        return f'{target!r} is not among its "sends". {suggest(target, sends, "Add it there.")}'
    if target in above:
        return f"It is itself a copy that {target!r} sent. Loop with a conditional edge instead."
    reason = target_fault(router, target, graph)
    return " ".join(reason) if reason else None


def _send(
    ctx: NodeContext, entries: list[_Copy], declared: tuple[str, ...], sender: NodeContext | None
) -> list[Any]:
    # A copy that sends in its turn reports here, under its index, so that the order is the lists' own.
    nested: dict[int, _Outputs] = {}
    ctx.state[_send] = nested
    results = ctx.until_failure(entries)

    completed: _Outputs = {name: [] for name in declared}
    for index, result in results.items():
        completed.setdefault(entries[index].target, []).append(result)
    for index in sorted(nested.keys() & results.keys()):
        for name, outputs in nested[index].items():
            completed.setdefault(name, []).extend(outputs)
    if ctx.copy is not None and sender and _send in sender.state:
        sender.state[_send][ctx.copy] = completed
    else:
        ctx.stand_in(completed)
    return list(results.values())
