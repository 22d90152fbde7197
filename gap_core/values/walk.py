"""What a value consists of. Copying, comparing, redacting and encoding all go by this."""

import copy
import dataclasses
import datetime
import enum
import inspect
import math
import numbers
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Any, Literal

import attrs

__all__ = ["Walker"]

Form = Literal["leaf", "array", "mapping", "record", "sequence", "set", "object", "handle"]

SCALARS = frozenset({type(None), bool, int, float, str})
_TEXTS = (str, bytes, bytearray, memoryview, os.PathLike)
_NUMBERS = (numbers.Number, range, datetime.date, datetime.time, datetime.timedelta)
_LEAVES = (type(None), type, enum.Enum, BaseException, *_TEXTS, *_NUMBERS)


@lru_cache(maxsize=1024)
def form_of(kind: Any) -> Form:
    if issubclass(kind, _LEAVES):
        return "leaf"
    if hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"):
        return "array"
    if issubclass(kind, Mapping):
        return "mapping"
    if issubclass(kind, list | tuple | deque | ValuesView):
        return "sequence"
    if issubclass(kind, Set):
        return "set"
    if any(
        inspect.isroutine(getattr(kind, name, None)) for name in ("close", "__exit__", "__del__", "__next__")
    ):
        return "handle"
    return "record" if attrs.has(kind) or dataclasses.is_dataclass(kind) else "object"


def entries(value: Any, form: Form) -> Iterable[tuple[Any, Any]]:
    """The parts of a container, each with its key, field name or index."""
    if form == "mapping":
        return tuple(value.items())  # All at once, as another thread may be adding to it.
    if form == "record":
        fields = attrs.fields(type(value)) if attrs.has(type(value)) else dataclasses.fields(value)
        return [(field.name, getattr(value, field.name, None)) for field in fields]
    if form == "object":
        return _state(value).items()
    if hasattr(value, "_fields"):
        return zip(value._fields, value, strict=False)
    # In a command line, the flag before an item says what that is.
    return [
        (before if type(before) is str and before.startswith("--") else index, item)
        for index, (before, item) in enumerate(pairwise([None, *value]))
    ]


def _state(value: Any) -> dict[str, Any]:
    # Nothing is pickled: this only asks an object what it consists of. A lock or a function raises.
    _, arguments, *rest = value.__reduce_ex__(4)
    state = rest[0] if rest else None
    if type(state) is tuple and len(state) == 2 and type(state[1]) is dict:  # It has `__slots__`.
        state = {**(state[0] or {}), **state[1]}
    fields = state if type(state) is dict else {"state": state}
    return {**fields, "__class__": [type(value), *(each for each in arguments if each is not type(value))]}


def parts(root: Any) -> Iterator[Any]:
    """`root` and all that lies in it. It raises if any of that is a handle, or if `root` lies in itself."""
    pending, seen = [root], set[int]()
    for value in pending:  # It grows as it is read.
        yield value
        form = form_of(type(value))  # type: ignore[arg-type]
        if form == "handle" or (seen and value is root):
            raise TypeError("This is not plain data.")
        if form not in ("leaf", "array") and id(value) not in seen:
            seen.add(id(value))
            pending += [item for _, item in entries(value, form)]


def _is_data(value: Any) -> bool:
    try:
        return bool(list(parts(value)))
    except Exception:
        return False


class Walker:
    """Makes a new value from an old one, part by part. Subclass it, and make one for each walk.

    An object of any other class is data if it consists of data. One that can be closed, or that holds a lock,
    a socket, a function or itself, is a handle.
    """

    max_depth = 200
    unchanged: frozenset[object] = SCALARS
    """The types that pass as they are, with no call of `leaf`."""

    def __init__(self) -> None:
        self.enclosing: dict[int, Any] = {}
        """The containers that the walk is inside, by `id`, outermost first."""

    def walk(self, value: Any) -> Any:
        kind = type(value)
        if kind in self.unchanged:
            return value
        form = form_of(kind)  # type: ignore[arg-type]
        if form == "leaf":
            return self.leaf(value)
        if form == "array":
            return self.array(value)
        if id(value) in self.enclosing or len(self.enclosing) >= self.max_depth:
            return self.too_deep(value)
        self.enclosing[id(value)] = value
        if form == "handle" or (form == "object" and not _is_data(value)):
            made = self.handle(value)
        elif form == "object":
            made = self.object(value)
        elif form in ("mapping", "record"):
            made = self.mapping(value, self._walk_fields(value, form))
        elif kind in (list, tuple) and self.unchanged.issuperset(map(type, value)):
            made = self.sequence(value, list(value))
        else:
            made = self.sequence(value, [self.entry(key, item) for key, item in entries(value, form)])
        del self.enclosing[id(value)]
        return made

    def _walk_fields(self, value: Any, form: Form) -> dict[Any, Any]:
        return {self.key(key): self.entry(key, item) for key, item in entries(value, form)}

    @staticmethod
    def listed_size(shape: tuple[int, ...]) -> int:
        """How many items `tolist` makes at its deepest level. An empty array can still have very many rows."""
        return math.prod(takewhile(bool, shape))

    def key(self, key: Any) -> Any:
        return key

    def entry(self, key: Any, item: Any) -> Any:
        """What stands for a part of a container, given its key, field name or index."""
        return self.walk(item)

    def leaf(self, value: Any) -> Any:
        """A number, text, bytes, a date, a path, an enum's member, an exception or a class."""
        return value

    def array(self, value: Any) -> Any:
        """An array or scalar of numpy's, a tensor or an image."""
        return value

    def handle(self, value: Any) -> Any:
        return value

    def object(self, value: Any) -> Any:
        """By default, a dict of its state, with its class and constructor's arguments under `__class__`."""
        return self._walk_fields(value, "object")

    def too_deep(self, value: Any) -> Any:
        """A container that lies in itself, or below `max_depth`."""
        return value

    def mapping(self, value: Any, items: dict[Any, Any]) -> Any:
        """A mapping, a dataclass or an attrs instance. By default, one of the same type that holds `items`."""
        if type(value) is dict:
            return items
        if isinstance(value, Mapping) and not isinstance(value, dict):
            return type(value)(items)  # type: ignore[call-arg]
        made = copy.copy(value)
        if isinstance(made, dict):
            made.clear()
        for key, item in items.items():
            # A frozen class refuses `setattr`.
            (type(made).__setitem__ if isinstance(made, dict) else object.__setattr__)(made, key, item)
        return made

    def sequence(self, value: Any, items: list[Any]) -> Any:
        """A sequence or a set. By default, one of the same type that holds `items`."""
        if type(value) is list or not isinstance(value, list | deque | tuple | set | frozenset):
            return items
        if isinstance(value, tuple | set | frozenset):
            return getattr(value, "_make", type(value))(items)
        made = copy.copy(value)
        made.clear()
        made.extend(items)
        return made
