"""Reading a node's inputs at run time: its literals, and the values that it refers to."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from gap_core.context import Frame, Live
from gap_core.errors import PipelineError
from gap_core.findings import suggest
from gap_core.model import INPUTS, Ref
from gap_core.values.secrets import is_secret_key

_ABSENT = object()


class UnresolvedReference(PipelineError):
    """A `$ref` or a `router_field` leads to nothing."""


class Template:
    """A dict or list with references in it, at any depth."""

    __slots__ = ("_value", "readers")

    def __init__(self, value: Any, has_refs: bool = True) -> None:
        items = value.items() if type(value) is dict else enumerate(value)
        self._value = value
        self.readers = tuple([(key, read) for key, item in items if has_refs and (read := _reader_of(item))])

    def fill(self, frame: Frame) -> Any:
        filled = self._value.copy()
        for key, read in self.readers:
            filled[key] = read(frame)
        return filled

    def fill_around(self, frame: Frame, given: Mapping[str, Any]) -> dict[str, Any]:
        """A dict with the `given` entries in place of its own. Those are not read, since they may not resolve."""
        filled = {**self._value, **given}
        for key, read in self.readers:
            if key not in given:
                filled[key] = read(frame)
        return filled


def _reader_of(value: Any) -> Callable[[Frame], Any] | None:
    """A function that resolves the references in `value`, if it has any."""
    if type(value) is Ref:
        return Reference(value).read
    if type(value) is tuple and (items := Template(list(value))).readers:
        return lambda frame: tuple(items.fill(frame))
    return template.fill if type(value) in (dict, list) and (template := Template(value)).readers else None


class Reference:
    __slots__ = ("_head", "_is_secret", "_parts", "_ref")

    def __init__(self, ref: Ref) -> None:
        self._ref, self._head, self._parts = ref, ref.head, tuple(map(sys.intern, ref.parts))
        self._is_secret = any(map(is_secret_key, ref.parts))

    def read(self, frame: Frame) -> Any:
        try:
            value = frame.outputs[self._head]
        except KeyError:
            raise UnresolvedReference(
                f"The reference {str(self._ref)!r} has no value, as {self._head!r} has not run on this route."
            ) from None
        for part in self._parts:
            value = descend(value, part, frame, self._ref)
        if self._is_secret:
            frame.run.secrets.learn(value, secret=True)  # It goes on under another name.
        return value.whole(frame) if isinstance(value, Live) else value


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
