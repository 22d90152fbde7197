"""Tools: the functions that nodes call, and the packs that they come in."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

import attrs

from gap_core.errors import BadInput
from gap_core.signature import Signature, signature_of

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MARK = "__gap_tool__"


@attrs.frozen
class Tool:
    """A function with what gap knows of it. `@tool` is the usual way to make one."""

    name: str
    function: Callable[..., Any]
    signature: Signature
    summary: str = ""
    tags: tuple[str, ...] = ()
    streaming: bool = False
    external: bool = False
    """Whether its results come from outside, so that a cassette records them."""
    takes_context: bool = False
    provider: str = ""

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
        return cls(function=function, signature=signature_of(function), takes_context=takes_context, **mark)


def tool(
    name: str,
    *,
    summary: str = "",
    tags: Iterable[str] = (),
    streaming: bool = False,
    external: bool = False,
    scope: object = None,
) -> Callable[[_Function], _Function]:
    """Mark a function or method, plain or `async`, as a tool. It can still be called directly.

    A parameter named `ctx` receives the `NodeContext`. `scope` is accepted for GaP's sake and has no effect.
    """
    if not isinstance(name, str) or not name:
        raise TypeError('@tool needs a name: write @tool(name="pack.verb").')

    def mark(function: _Function) -> _Function:
        details = {
            "name": name,
            "summary": summary or (inspect.getdoc(function) or "").partition("\n")[0],
            "tags": (tags,) if isinstance(tags, str) else tuple(tags),
            "streaming": streaming,
            "external": external,
        }
        setattr(function, _MARK, details)
        return function

    return mark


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
