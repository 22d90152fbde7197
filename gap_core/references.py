"""Reading a node's inputs at run time: fresh copies of its literals, and the values that it refers to."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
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
        return container_reader(value)
    if kind is tuple:
        read = container_reader(list(value))
        return lambda frame: tuple(read(frame))
    if kind is set or kind is bytearray or hasattr(kind, "__array_interface__"):
        return lambda frame: copy.copy(value)
    return None


def container_reader(template: Any) -> Reader:
    items = template.items() if type(template) is dict else enumerate(template)
    readers = [
        (key, read) for key, item in items if type(item) not in _IMMUTABLE and (read := reader_of(item))
    ]

    def read_container(frame: Frame) -> Any:
        filled = template.copy()
        for key, read in readers:
            filled[key] = read(frame)
        return filled

    return read_container


def ref_reader(ref: Ref) -> Reader:
    head, parts = ref.head, ref.parts

    def read_ref(frame: Frame) -> Any:
        try:
            value = frame.outputs[head]
        except KeyError:
            raise UnresolvedReference(
                f"The reference {str(ref)!r} has no value, as {head!r} has not run on this route."
            ) from None
        for part in parts:
            value = value[part] if type(value) is dict and part in value else descend(value, part, frame, ref)
        return value.whole(frame) if isinstance(value, Live) else value

    if not any(map(is_secret_key, parts)):
        return read_ref

    def read_secret(frame: Frame) -> Any:
        frame.run.secrets.learn(value := read_ref(frame), secret=True)  # It goes on under another name.
        return value

    return read_secret


def descend(value: Any, part: str, frame: Frame, wanted: Ref | str) -> Any:
    """One step down: an index, else a key, else a public attribute."""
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
