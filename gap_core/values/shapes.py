"""Type hints reduced to plain data, so that they can be compared, stored and sent to another process.

Shapes answer one question: can this value or type never fit there? When in doubt, it fits.
"""

from __future__ import annotations

import collections.abc as abc
import sys
import types
import typing
from functools import lru_cache
from typing import Any, Literal
from weakref import WeakKeyDictionary

import attrs

__all__ = ["Shape"]

Kind = Literal["any", "none", "bool", "int", "float", "str", "list", "array", "record", "union"]


@attrs.frozen
class Shape:
    kind: Kind = "any"
    name: str = "Any"
    items: tuple[Shape, ...] = ()
    """The item of a list, or the members of a union."""
    fields: dict[str, Shape] = attrs.field(factory=dict)
    required: tuple[str, ...] = ()

    @staticmethod
    @lru_cache(maxsize=256)
    def named(name: str) -> Shape | None:
        """The shape of a type name in a subgraph's `inputs`, such as `Se3Pose` or `list[float]`."""
        name = name.strip()
        if name.startswith("list[") and name.endswith("]") and name.count("[") < 8:
            item = Shape.named(name[5:-1])
            return item and Shape("list", name, (item,))
        hints = _BUILTIN_NAMES if name in _BUILTIN_NAMES else _named_types()
        return shape_of(hints[name]) if name in hints else None

    @staticmethod
    def names() -> list[str]:
        """The names that `named` knows, less those of lists."""
        return list(_named_types())

    def fits(self, wanted: Shape) -> bool:
        """Whether some value of this shape is acceptable where `wanted` is asked for."""
        if self is wanted or self.kind == "any" or wanted.kind == "any":
            return True
        if self.kind == "union":
            return any(member.fits(wanted) for member in self.items)
        if wanted.kind == "union":
            return any(map(self.fits, wanted.items))
        if self.kind != wanted.kind:
            return (self.kind, wanted.kind) in (("int", "float"), ("list", "array"), ("array", "list"))
        if self.kind == "list":
            return self.items[0].fits(wanted.items[0])
        return all(key in self.fields for key in wanted.required) and all(
            shape.fits(wanted.fields.get(key, ANY)) for key, shape in self.fields.items()
        )

    def part(self, key: str) -> Shape | None:
        """The shape of one step of a reference into this, or None where there can be no such part."""
        if self.kind == "record":
            return self.fields.get(key)
        return self.items[0] if self.kind == "list" and key.removeprefix("-").isdecimal() else ANY


ANY = Shape()
_SCALARS: dict[Any, Shape] = {
    type(None): Shape("none", "None"),
    bool: Shape("bool", "bool"),
    int: Shape("int", "int"),
    float: Shape("float", "float"),
    str: Shape("str", "str"),
}
_RECORDS: WeakKeyDictionary[type, Shape] = WeakKeyDictionary()
_SEQUENCES = (list, tuple, set, frozenset, abc.Sequence, abc.MutableSequence)
_WRAPPERS = {"Annotated", "Required", "NotRequired", "ReadOnly"}
_BUILTIN_NAMES = {"Any": Any, "None": None} | {
    hint.__name__: hint for hint in (bool, int, float, str, bytes, dict, list, tuple, object)
}


def hints_of(owner: Any) -> dict[str, Any]:
    """The annotations of a function or class, less those that cannot be evaluated."""
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except Exception:
        names = getattr(owner, "__globals__", None)
        names = names or getattr(sys.modules.get(getattr(owner, "__module__", "")), "__dict__", {})
        hints = {}
        for name, hint in getattr(owner, "__annotations__", {}).items():
            try:
                alone = types.SimpleNamespace(__annotations__={name: hint})
                hints.update(typing.get_type_hints(alone, names, include_extras=True))
            except Exception:
                hints[name] = Any
        return hints


def shape_of(hint: Any, enclosing: tuple[Any, ...] = ()) -> Shape:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    name = getattr(origin, "__name__", "Any")
    if hint is None:
        return _SCALARS[type(None)]
    if name in _WRAPPERS and arguments:
        return shape_of(arguments[0], enclosing)
    if origin is Literal:
        return _union([shape_of(kind) for kind in dict.fromkeys(map(type, arguments))])
    if origin is typing.Union or origin is types.UnionType:
        return _union([shape_of(member, enclosing) for member in arguments])
    if name in ("ndarray", "NDArray"):
        return Shape("array", "ndarray")
    if not isinstance(origin, type) or origin in enclosing:
        return ANY
    if origin in _SCALARS:
        return _SCALARS[origin]
    if origin in _SEQUENCES:
        item = shape_of(arguments[0], enclosing) if arguments and origin is not tuple else ANY
        return Shape("list", f"list[{item.name}]", (item,))
    if hasattr(origin, "__required_keys__"):
        if origin not in _RECORDS:
            _RECORDS[origin] = _record(origin, (*enclosing, origin))
        return _RECORDS[origin]
    return Shape("any", name)


def _union(members: list[Shape]) -> Shape:
    if len(members) == 1:
        return members[0]
    return Shape("union", " | ".join(member.name for member in members), tuple(members))


def _record(typed_dict: Any, enclosing: tuple[Any, ...]) -> Shape:
    hints = hints_of(typed_dict)
    # Under `from __future__ import annotations`, __required_keys__ sees neither Required nor NotRequired.
    marks = {key: getattr(typing.get_origin(hint), "__name__", "") for key, hint in hints.items()}
    required = tuple(
        key
        for key, mark in marks.items()
        if mark == "Required" or (key in typed_dict.__required_keys__ and mark != "NotRequired")
    )
    fields = {key: shape_of(hint, enclosing) for key, hint in hints.items()}
    return Shape("record", typed_dict.__name__, (), fields, required)


def _named_types() -> dict[str, Any]:
    import gap_core.types

    own = {
        name: hint
        for name, hint in vars(gap_core.types).items()
        if typing.is_typeddict(hint) and not name.startswith("_")
    }
    arrays = dict.fromkeys(("Mask", "ndarray"), gap_core.types.Mask)
    return {**_BUILTIN_NAMES, **own, **arrays, "ObservationStream": Any}
