"""From a node's output to the conditional edge that it takes."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from gap_core.context import Frame, visit_address
from gap_core.errors import PipelineError
from gap_core.events import RouteTaken
from gap_core.findings import listing
from gap_core.model import Node
from gap_core.references import UnresolvedReference, descend
from gap_core.scheduler import Arrival, StoodIn

Chooser = Callable[[Frame, Any], Hashable]


def chooser(node: Node, field: str, mapping: Mapping[str, str], *, traced: bool) -> Chooser:
    """A function that looks up one field of the node's output in `mapping`."""

    def choose(frame: Frame, output: Any) -> str:
        try:
            value = descend(output, field, frame, field)
        except UnresolvedReference as fault:
            raise PipelineError(
                f"The conditional edge of {node.id!r} has nothing to go by. {fault}"
            ) from None
        target = look_up(mapping, value)
        if traced:
            address = visit_address(frame, node.name, frame.visits.get(node.name, 0))
            frame.run.emit(RouteTaken(node, address, value, list(mapping), target))
        if target is None:
            raise PipelineError(
                frame.run.secrets.scrub(f"{node.id!r} gave {field} = {value!r}")[:300]
                + f", but its conditional edge maps only {listing(mapping)}. Add that value to the mapping."
            )
        return target

    return choose


def look_up(mapping: Mapping[str, str], value: Any) -> str | None:
    """The entry that a value matches: a boolean as `true` or `True`, a number by its digits."""
    if type(value) is str:
        return mapping.get(value)
    if isinstance(value, enum.Enum):
        value = value.value
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, str):
        spellings = [str(value)]
    elif isinstance(value, bool) or value is None:
        spellings = [str(value), "null" if value is None else str(value).lower()]
    elif isinstance(value, int | float):
        spellings = [str(value), str(value).removesuffix(".0")]
    else:
        return None
    return next((mapping[spelling] for spelling in spellings if spelling in mapping), None)


def allowing_stand_ins(node: Node, otherwise: Chooser | None) -> Chooser:
    def choose(frame: Frame, output: Any) -> Hashable:
        scope = frame.scope
        copies: dict[str, list[Any]] | None = scope.state.pop(("stood in", node.name), None)
        if copies is None:
            return otherwise and otherwise(frame, output)
        taken: dict[Arrival, None] = {}
        for name, outputs in copies.items():
            # Another node may have run copies of it too. If so, its output is still the list that we made.
            gathered: list[Any] = scope.state.get(("copies of", name), [])
            earlier = gathered if scope.outputs.get(name) is gathered else []
            scope.outputs[name] = scope.state["copies of", name] = [*earlier, *outputs]
            copied = scope.plan.nodes[name]
            if copied.choose:
                # A copy that stood in for others holds their outputs, and takes no conditional edge.
                routed = (
                    each for each in outputs if not (copied.action.stands_in and isinstance(each, list))
                )
                targets = (copied.choose(frame, each) for each in routed)
                taken.update((Arrival(name, to, True), None) for to in targets if isinstance(to, str))
        return StoodIn(tuple(copies), tuple(taken))

    return choose
