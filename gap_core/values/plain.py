"""Any value as strict JSON for people to read: large arrays are summarised, and secrets left out."""

import enum
import math
from collections.abc import Set
from typing import Any

from gap_core.errors import NodeExecutionError, describe
from gap_core.values.secrets import Secrets
from gap_core.values.walk import Walker

__all__ = ["PlainWalker"]

SMALL_ARRAY = 100
"""An array with fewer elements is written out as a list."""

_LONGEST_INT_BITS = 14_000  # Python neither writes nor reads a number of more than 4,300 digits.
_FLOAT = frozenset({float})


class PlainWalker(Walker):
    max_depth = 101
    unchanged = frozenset({type(None), bool})

    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def convert(self, value: Any) -> Any:
        """A copy that shares nothing mutable with `value`."""
        known = self._secrets.count
        plain = self.walk(value)
        # A secret that was learnt on the way may also stand in a part that came before it.
        return plain if self._secrets.count == known else self.walk(value)

    def key(self, key: Any) -> str:
        return self._secrets.scrub(str(key))

    def entry(self, key: Any, item: Any) -> Any:
        if self._secrets.hides(key, item):
            return Secrets.REDACTED
        if type(item) is list and _FLOAT.issuperset(map(type, item)) and math.isfinite(sum(item)):
            return item.copy()  # Such as joint positions, of which a robot's results are mostly made.
        return self.leaf(item) if type(item) in (str, int, float) else self.walk(item)

    def leaf(self, value: Any) -> Any:
        if type(value) is float:
            return value if math.isfinite(value) else str(value)
        if type(value) is int:
            return value if value.bit_length() < _LONGEST_INT_BITS else f"<int bits={value.bit_length()}>"
        if type(value) is str:
            return self._secrets.scrub(value)
        if _is_array(value):
            return self.array(value)
        if isinstance(value, enum.Enum):
            return self.walk(value.value)
        if isinstance(value, int | float):
            return self.leaf(int(value) if isinstance(value, int) else float(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return self.binary(bytes(value))
        if isinstance(value, BaseException):
            message = self._secrets.scrub(str(value) or describe(value), message=True)
            record = {"type": type(value).__name__, "message": message}
            if isinstance(value, NodeExecutionError):
                record |= {"node": value.node_id, "cause": type(value.cause).__name__}
            return record
        return self.leaf("".join(str(value)))  # `str` may hand back a subclass.

    def binary(self, value: bytes) -> Any:
        return f"<bytes len={len(value)}>"

    def array(self, value: Any) -> Any:
        if not _is_array(value):
            return self.handle(value)
        kind = getattr(value.dtype, "kind", "")
        if not value.shape and kind in ("f", "c") and value.itemsize > 8:
            return str(value)  # Python has no type for a long double.
        # Text is always written out, since it could not be redacted in a file of its own.
        if self.listed_size(value.shape) < SMALL_ARRAY or (kind in ("S", "U") and value.nbytes):
            return self.walk(value.tolist())
        return f"<ndarray shape={tuple(value.shape)} dtype={value.dtype}>"

    def handle(self, value: Any) -> Any:
        return f"<{type(value).__name__}>"

    def object(self, value: Any) -> Any:
        return str(value) if type(value).__module__ == "uuid" else self.handle(value)

    def too_deep(self, value: Any) -> str:
        return "<nested too deep>"

    def mapping(self, value: Any, items: dict[Any, Any]) -> dict[Any, Any]:
        return items

    def sequence(self, value: Any, items: list[Any]) -> list[Any]:
        if any(type(item) is str and Secrets.is_key(item) for item in items):
            self._secrets.learn(value)  # It may be a header's name and value.
        # The order of a set differs from one process to the next.
        return sorted(items, key=repr) if isinstance(value, Set) else items


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "tolist") and hasattr(value, "dtype")
