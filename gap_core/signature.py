"""What a tool or script takes and returns, and how a call's keywords are matched to that."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Collection
from typing import Any

import attrs

from gap_core.findings import nearest
from gap_core.shapes import ANY, Shape, hints_of, shape_of

_NEAR_MISS = 0.8


@attrs.frozen
class Parameter:
    shape: Shape = ANY
    required: bool = False
    default: str | None = None
    """The default, as text for people."""


@attrs.frozen
class Signature:
    """Plain data, so that cattrs can put it in a manifest. `ctx` is not among the parameters."""

    parameters: dict[str, Parameter] = attrs.field(factory=dict)
    returns: Shape = ANY
    takes_any: bool = False
    """Whether it has `**kwargs`."""

    def missing(self, given: Collection[str]) -> list[str]:
        return [name for name, each in self.parameters.items() if each.required and name not in given]

    def extra(self, given: Collection[str]) -> dict[str, str | None]:
        """Each given name that it does not take, with the unsupplied parameter that it nearly spells."""
        if self.takes_any:
            return {}
        return {
            name: nearest(name, self.parameters.keys() - given, cutoff=_NEAR_MISS)
            for name in given
            if name not in self.parameters
        }


OPEN = Signature(takes_any=True)
"""Takes anything and may return anything."""


def signature_of(function: Callable[..., Any], *, skip: int = 0) -> Signature:
    """Read a function's signature, less `self`, `ctx` and its first `skip` parameters."""
    hints = hints_of(inspect.unwrap(function))
    declared = list(inspect.signature(function).parameters.values())[skip:]
    parameters = {
        each.name: Parameter(
            shape_of(hints.get(each.name, Any)),
            required=each.default is each.empty,
            default=None if each.default is each.empty else reprlib.repr(each.default),
        )
        for each in declared
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and each.name not in ("self", "ctx")
    }
    takes_any = any(each.kind is each.VAR_KEYWORD for each in declared)
    return Signature(parameters, shape_of(hints.get("return", Any)), takes_any)
