"""Reading a node's inputs at run time: its literals, and the values that it refers to."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gap_core.context import Frame, Live
from gap_core.errors import PipelineError
from gap_core.findings import suggest
from gap_core.model import INPUTS, Ref
from gap_core.values.secrets import Secrets
from gap_core.values.walk import SCALARS

_ABSENT = object()


class UnresolvedReference(PipelineError):
    """A `$ref` or a `router_field` leads to nothing."""


class Reference:
    """Reads a `$ref`, for the place `key` in the dict or list that holds it."""

    __slots__ = ("_head", "_parts", "_ref", "_secret_key", "key")

    def __init__(self, ref: Ref, key: Any = None) -> None:
        self._ref, self._head, self._parts, self.key = ref, sys.intern(ref.head), ref.parts, key
        self._secret_key = next(filter(Secrets.is_key, (key, *ref.parts)), None)

    def read(self, frame: Frame) -> Any:
        try:
            value = frame.outputs[self._head]
        except KeyError:
            raise UnresolvedReference(
                f"The reference {str(self._ref)!r} has no value, as {self._head!r} has not run on this route."
            ) from None
        for part in self._parts:
            value = (
                value[part]
                if type(value) is dict and part in value
                else descend(value, part, frame, self._ref)
            )
        if self._secret_key:  # It goes on under another name.
            frame.run.secrets.learn({self._secret_key: value}, given=self._secret_key == self.key)
        return value if type(value) in SCALARS or not isinstance(value, Live) else value.whole(frame)


class Template(NamedTuple):
    """Reads a dict, list or tuple that has references in it."""

    value: Any
    key: Any
    readers: Readers

    def read(self, frame: Frame) -> Any:
        filled = dict(self.value) if type(self.value) is dict else list(self.value)
        for reader in self.readers:
            filled[reader.key] = reader.read(frame)
        return tuple(filled) if type(self.value) is tuple else filled


Readers = tuple[Reference | Template, ...]


def readers_of(value: Any) -> Readers:
    """One for each part of a dict, list or tuple that has a reference in it."""
    readers: list[Reference | Template] = []
    for key, item in value.items() if type(value) is dict else enumerate(value):
        if type(item) is Ref:
            readers.append(Reference(item, key))
        elif type(item) in (dict, list, tuple) and (inner := readers_of(item)):
            readers.append(Template(item, key, inner))
    return tuple(readers)


def descend(value: Any, part: str, frame: Frame, wanted: Ref | str) -> Any:
    """One step down: an index, else a key, else a public attribute."""
    if type(value) is dict and part in value:
        return value[part]
    if isinstance(value, Live):
        value = value.newest(frame)
    index = _index_in(part)
    if index is not None and _is_indexable(value):
        if -len(value) <= index < len(value):
            return value[index]
        problem = f"there is no item {index} among {len(value)}."
    elif isinstance(value, Mapping):
        for key in (part,) if index is None else (part, index):
            if key in value:
                return value[key]
        is_input = value is frame.outputs.get(INPUTS)
        problem = f"there is no {'input' if is_input else 'key'} {part!r}. {suggest(part, map(str, value))}"
    elif part.startswith("_") or (field := getattr(value, part, _ABSENT)) is _ABSENT:
        problem = f"{'None' if value is None else 'a ' + type(value).__name__} has no public field {part!r}."
    elif inspect.isroutine(field):
        # Passed on, `detections.count` would be a method, which is always true.
        problem = f"{part!r} is a method of the {type(value).__name__}, not a field. Call it in a script."
    else:
        return field
    raise UnresolvedReference(f"Cannot read {str(wanted)!r}: {problem}")


@lru_cache(maxsize=4096)
def _index_in(part: str) -> int | None:
    return int(part) if part.removeprefix("-").isdecimal() and len(part) < 19 else None


def _is_indexable(value: Any) -> bool:
    return (
        type(value) is list
        or (isinstance(value, Sequence) and not isinstance(value, str))
        or getattr(value, "ndim", 0) > 0
    )
