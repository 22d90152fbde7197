"""What is kept of a call's arguments, and how two sets of them are compared."""

from __future__ import annotations

import enum
import hashlib
import math
import numbers
import reprlib
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

from gap_core.values.secrets import Secrets
from gap_core.values.walk import Walker

ABSOLUTE_TOLERANCE = 1e-5
RELATIVE_TOLERANCE = 1e-6
MAX_TOLERANCE = 1e-3
"""One part in a million of an epoch time would be half an hour."""
ROUNDING = 1e-12
"""In proportion, what still passes between very large numbers."""
MAX_WHOLE = 1024
"""An array of more elements, or a longer bytes value, is kept as a fingerprint."""

_MISSING: Any = object()
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120


def summarise(value: Any) -> Any:
    """A snapshot in dicts, lists and scalars. A tuple in it is a fingerprint: `(description, digest, sketch)`."""
    return _Summariser().walk(value)


class _Summariser(Walker):
    def key(self, key: Any) -> str | int:
        plain = self.walk(key)
        return plain if type(plain) in (str, int) else repr(plain)

    def leaf(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self.walk(value.value)
        if hasattr(type(value), "__array__"):  # One of numpy's scalars.
            return self.array(value)
        if isinstance(value, bytes | bytearray | memoryview):
            data = bytes(value)
            return (
                data
                if len(data) <= MAX_WHOLE
                else (f"{len(data):,} bytes", hashlib.sha256(data).digest(), b"")
            )
        for plain in (int, float):
            if isinstance(value, plain):
                return plain(value)
        if isinstance(value, type):
            in_object = any(not isinstance(each, dict | list | tuple) for each in self.enclosing.values())
            return value.__name__ if in_object else self.handle(value)
        if isinstance(value, range):
            return list(value)
        return [value.real, value.imag] if isinstance(value, complex) else str(value)

    def array(self, value: Any) -> Any:
        from gap_cassette.matching.fingerprints import as_array, fingerprint

        if hasattr(type(value), "filled"):  # A masked array. What lies under its mask is arbitrary.
            return self.walk({"data": value.filled(0), "mask": as_array(value.mask)})
        array = as_array(value)
        if self.listed_size(array.shape) > MAX_WHOLE and not array.dtype.hasobject:
            if array.dtype.names:  # So that its floats have their tolerance, and its padding does not count.
                return {name: self.walk(array[name]) for name in array.dtype.names}
            return fingerprint(array)
        items = array.tolist()
        if isinstance(items, numbers.Complex) and array.dtype.kind in "fc":  # A long double stays as it is.
            return self.walk(complex(items)) if array.dtype.kind == "c" else float(items.real)
        return self.walk(items)

    def handle(self, value: Any) -> str:
        named = value if callable(value) and hasattr(value, "__name__") else type(value)
        return f"<{named.__name__}>"

    def too_deep(self, value: Any) -> Any:
        raise ValueError("They contain themselves, or nest too deeply")

    def mapping(self, value: Any, items: dict[Any, Any]) -> Any:
        return items

    def sequence(self, value: Any, items: list[Any]) -> Any:
        return sorted(items, key=repr) if isinstance(value, Set) else items


class Difference(NamedTuple):
    path: str
    recorded: str
    given: str


def differences(recorded: Any, given: Any, secrets: Secrets) -> Iterator[Difference]:
    """Where two summaries differ by more than the tolerance. A secret matches anything."""
    for keys, old, new in _differing_parts(recorded, secrets.redact(given), ()):
        steps = (f".{key}" if str(key).isidentifier() else f"[{key!r}]" for key in keys)
        path = "".join(steps).removeprefix(".")
        if type(old) is tuple and type(new) is tuple and old[:2] == new[:2]:
            from gap_cassette.matching.fingerprints import first_change

            if change := first_change(old[2], new[2]):
                yield Difference(path + change.path, change.recorded, change.given)
        else:
            yield Difference(path, _shown(old, secrets), _shown(new, secrets))


def _differing_parts(a: Any, b: Any, at: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    """The keys that lead to each pair of parts that differ, and those parts."""
    if _matches(a, b):
        return
    if type(a) is type(b) and (type(a) is dict or (type(a) is list and len(a) == len(b))):
        ours, theirs = (each if type(each) is dict else dict(enumerate(each)) for each in (a, b))
        for key in ours | theirs:
            yield from _differing_parts(ours.get(key, _MISSING), theirs.get(key, _MISSING), (*at, key))
    else:
        yield at, a, b


def _matches(recorded: Any, given: Any) -> bool:
    if any(type(each) is str and each == Secrets.REDACTED for each in (recorded, given)):
        return type(recorded) is not bool and type(given) is not bool
    if _is_quaternion(recorded) and _is_quaternion(given):
        # Its negative is the same rotation, and rounding decides between them when the hand points down.
        return all(_alike(-recorded[key], given[key]) for key in recorded)
    return bool(recorded == given) if type(recorded) is tuple else _alike(recorded, given)


def _is_quaternion(value: Any) -> bool:
    if not (type(value) is dict and value.keys() == {"w", "x", "y", "z"}):
        return False
    parts = value.values()
    return all(type(each) is float for each in parts) and math.isclose(math.hypot(*parts), 1, abs_tol=1e-3)


def _alike(recorded: Any, given: Any) -> bool:
    """Whether two scalars count as the same."""
    kinds = {type(recorded), type(given)}
    if float in kinds and kinds <= {int, float}:
        allowed = min(max(ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE * abs(recorded)), MAX_TOLERANCE)
        close = math.isclose(recorded, given, rel_tol=ROUNDING, abs_tol=allowed if allowed >= 0 else 0)
        return close or (math.isnan(recorded) and math.isnan(given))
    if kinds == {str}:
        return _fills(recorded.split(Secrets.REDACTED), given)
    if kinds == {bytes}:
        return _fills(recorded.split(Secrets.REDACTED.encode()), given)
    return len(kinds) == 1 and kinds <= Walker.unchanged and recorded == given


def _fills(pieces: list[Any], text: Any) -> bool:
    """Whether `text` is the pieces, with anything between them."""
    if len(pieces) == 1:
        return bool(pieces[0] == text)
    first, *middle, last = pieces
    at = len(first)
    for piece in middle:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return bool(text.startswith(first) and text[at:].endswith(last))


def _shown(value: Any, secrets: Secrets) -> str:
    if value is _MISSING:
        return "absent"
    if type(value) is tuple:
        return f"{value[0]} with the digest {value[1].hex()[:8]}"
    shown = _SHORT.repr(secrets.redact(value))
    return f"{shown} ({len(value):,} items)" if type(value) is list else shown
