"""Tools: the functions that nodes call, and the packs that they come in."""

from __future__ import annotations

import importlib
import inspect
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

import attrs

from gap_core.errors import BadInput
from gap_core.findings import nearest
from gap_core.values.shapes import ANY, Shape, hints_of, shape_of

__all__ = ["Parameter", "Signature", "Tool", "ToolPack", "marked_in", "tool"]

RESERVED_PREFIXES = ("robot", "sim")
"""Only connectors may give tools under these names."""
GENERATOR_ADVICE = "It is a generator, so its body would never run. Return the result, or use ctx.publish."

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MARK = "__gap_tool__"
_NEAR_MISS = 0.8


@attrs.frozen
class Parameter:
    shape: Shape = ANY
    required: bool = False
    default: str | None = None
    """The default, as text for people."""


@attrs.frozen
class Signature:
    """What a tool or script takes and returns, as plain data. `ctx` is not among the parameters."""

    parameters: dict[str, Parameter] = attrs.field(factory=dict)
    returns: Shape = ANY
    takes_any: bool = False
    """Whether it has `**kwargs`."""
    strict: bool = False
    """Whether an input that it does not take is refused, rather than dropped."""

    @classmethod
    def of(cls, function: Callable[..., Any], *, skip: int = 0) -> Signature:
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
        return cls(parameters, shape_of(hints.get("return", Any)), takes_any)

    @classmethod
    def optional(cls, parameters: Mapping[str, Shape], returns: Shape) -> Signature:
        """That of a scope, whose inputs may each come from elsewhere than its caller."""
        return cls({name: Parameter(shape, default="None") for name, shape in parameters.items()}, returns)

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


@attrs.frozen
class Tool:
    """A function with what gap knows of it. `@tool` is the usual way to make one."""

    REAL: ClassVar[str] = "real"
    """The tag of a tool that acts on the real world, even in a run whose arm is simulated."""
    CONTACT: ClassVar[str] = "contact"
    """The tag of what `Frame.contact` passes through the layers. Its `ctx` may be any `Frame`."""
    OPTIONAL: ClassVar[str] = "optional"
    """The tag of an optional contact."""
    ABSENT: ClassVar[str] = "absent"
    """The tag of what stands in for a tool that nothing provides, so that the layers see its calls fail."""

    name: str
    function: Callable[..., Any]
    signature: Signature = OPEN
    summary: str = ""
    tags: tuple[str, ...] = ()
    streaming: bool = False
    external: bool = False
    """Whether its results come from outside, so that a cassette records them."""
    takes_context: bool = False
    provider: str = ""
    from_connector: bool = False

    @property
    def is_strict(self) -> bool:
        """Whether an argument that it does not know is refused, rather than dropped. It may move an arm."""
        return self.from_connector or "sim_step" in self.tags or self.is_reserved(self.name)

    @staticmethod
    def is_reserved(name: str) -> bool:
        """Whether only a connector may give a tool of this name."""
        return name.partition(".")[0] in RESERVED_PREFIXES

    @classmethod
    def of(cls, function: Callable[..., Any] | Tool) -> Tool:
        """The tool of a function or method marked `@tool`. A `Tool` is returned as it is."""
        if isinstance(function, Tool):
            return function
        if not hasattr(function, _MARK):
            name = getattr(function, "__qualname__", function)
            raise BadInput(f'{name!r} is not a tool. Mark it with @tool(name="pack.verb").')
        takes_context = "ctx" in inspect.signature(function).parameters
        mark = getattr(function, _MARK)
        return cls(function=function, signature=Signature.of(function), takes_context=takes_context, **mark)


def tool(
    name: str,
    *,
    summary: str = "",
    tags: Iterable[str] = (),
    streaming: bool = False,
    external: bool | None = None,
    scope: object = None,
) -> Callable[[_Function], _Function]:
    """Mark a function or method, plain or `async`, as a tool. It can still be called directly.

    A parameter named `ctx` receives the `NodeContext`. `scope` is accepted for GaP's sake and has no effect.
    A tool tagged `sim_step` or `real` is `external` by default, so that no replay or resume repeats its motion.
    """
    if not isinstance(name, str) or not name:
        raise TypeError('@tool needs a name: write @tool(name="pack.verb").')
    tags = (tags,) if isinstance(tags, str) else tuple(tags)

    def mark(function: _Function) -> _Function:
        details = {
            "name": name,
            "summary": summary or (inspect.getdoc(function) or "").partition("\n")[0],
            "tags": tags,
            "streaming": streaming,
            "external": "sim_step" in tags or Tool.REAL in tags if external is None else external,
        }
        setattr(function, _MARK, details)
        return function

    return mark


def check_prefix(name: str, provider: str) -> None:
    if Tool.is_reserved(name):
        raise BadInput(
            f"{provider} gives {name!r}, but only a connector may give robot.* and sim.*. Rename it."
        )


def marked_in(owner: object) -> list[Callable[..., Any]]:
    """The `@tool` functions of a module or class, or the bound `@tool` methods of an object."""
    # Static look-ups, so that no property runs.
    members = ((name, inspect.getattr_static(owner, name, None)) for name in dir(owner))
    found = (getattr(owner, name) for name, member in members if _MARK in getattr(member, "__dict__", ()))
    return list(dict.fromkeys(found))


@attrs.frozen
class ToolPack:
    """Tools that load on first use, so that their libraries cost other runs nothing."""

    name: str
    """The prefix of its tools' names: the pack `geometry` gives `geometry.*`."""
    source: str | Callable[[], Iterable[Callable[..., Any] | Tool]]
    """The module that holds the tools, or a function that returns them."""
    prepare: Callable[[str], object] | None = None
    """Called with a tool's name, and no lock held, before a run's call loads the pack. It may wait.

    What it raises fails that call alone, and the next call tries again.
    """

    def load(self) -> list[Tool]:
        if isinstance(self.source, str):
            return list(_read(tuple(marked_in(importlib.import_module(self.source)))))
        return [Tool.of(function) for function in self.source()]


@lru_cache(maxsize=32)
def _read(functions: tuple[Callable[..., Any], ...]) -> tuple[Tool, ...]:
    """A module's functions live as long as the process, so each executor need not read their hints again."""
    return tuple(map(Tool.of, functions))
