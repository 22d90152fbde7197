"""Reading a node's inputs at run time: fresh copies of its literals, and the values that it refers to."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from gap_core.errors import PipelineError
from gap_core.findings import suggest
from gap_core.model import INPUTS, Ref
from gap_core.secrets import is_secret_key

if TYPE_CHECKING:
    from gap_core.context import Frame

Reader = Callable[["Frame"], Any]

_ABSENT = object()
_IMMUTABLE = frozenset({float, int, str, bool, type(None)})


class UnresolvedReference(PipelineError):
    """A `$ref` or a `router_field` leads to nothing."""


class Live:
    """An output or input that keeps changing. References read through it."""

    def newest(self, frame: Frame) -> Any:
        """The value that a reference goes on into. It may block, but must honour `frame.cancel_token`."""
        raise NotImplementedError

    def whole(self, frame: Frame) -> Any:
        """What a reference that ends here gives."""
        return self.newest(frame)


def reader_of(value: Any) -> Reader | None:
    """A function that makes `value` afresh for a visit, or None where it can be used as it is."""
    kind = type(value)
    if kind is Ref:
        return ref_reader(value)
    if kind is dict or kind is list:
        return Template(value).fill
    if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        items, make = Template(list(value)), getattr(kind, "_make", tuple)
        return lambda frame: make(items.fill(frame))
    if issubclass(kind, dict):
        return partial(_copy_of_subclass, value, Template(dict(value)))
    if kind is set or kind is bytearray or hasattr(kind, "__array_interface__"):
        return lambda frame: copy.copy(value)
    return None


def _copy_of_subclass(value: dict[Any, Any], entries: Template, frame: Frame) -> Any:
    fresh = copy.copy(value)
    for key, item in entries.fill(frame).items():
        fresh[key] = item
    return fresh


def ref_reader(ref: Ref) -> Reader:
    reference = _Reference(ref)
    return reference.read_secret if any(map(is_secret_key, ref.parts)) else reference.read


# These two are slotted classes, as closures would take so much memory that a long chain ran at half the speed.


class Template:
    """A dict or list with references in it, at any depth."""

    __slots__ = ("_readers", "_value")

    def __init__(self, value: Any) -> None:
        items = value.items() if type(value) is dict else enumerate(value)
        self._value = value
        self._readers = tuple(
            [(key, read) for key, item in items if type(item) not in _IMMUTABLE and (read := reader_of(item))]
        )

    def fill(self, frame: Frame) -> Any:
        filled = self._value.copy()
        for key, read in self._readers:
            filled[key] = read(frame)
        return filled

    def fill_around(self, frame: Frame, given: Mapping[str, Any]) -> dict[str, Any]:
        """A dict with the `given` entries in place of its own. Those are not read, since they may not resolve."""
        filled = {**self._value, **given}
        for key, read in self._readers:
            if key not in given:
                filled[key] = read(frame)
        return filled


class _Reference:
    __slots__ = ("_head", "_parts", "_ref")

    def __init__(self, ref: Ref) -> None:
        self._ref, self._head, self._parts = ref, ref.head, tuple(map(sys.intern, ref.parts))

    def read(self, frame: Frame) -> Any:
        try:
            value = frame.outputs[self._head]
        except KeyError:
            raise UnresolvedReference(
                f"The reference {str(self._ref)!r} has no value, as {self._head!r} has not run on this route."
            ) from None
        for part in self._parts:
            value = descend(value, part, frame, self._ref)
        return value.whole(frame) if isinstance(value, Live) else value

    def read_secret(self, frame: Frame) -> Any:
        frame.run.secrets.learn(value := self.read(frame), secret=True)  # It goes on under another name.
        return value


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
