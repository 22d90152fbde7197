"""Any value as strict JSON for people to read: large arrays are summarised, and secrets left out."""

from __future__ import annotations

import enum
import math
import os
from collections.abc import Mapping
from typing import Any

import attrs

from gap_core.errors import NodeExecutionError, describe
from gap_core.parsing import MAX_NESTING
from gap_core.secrets import REDACTED, Secrets, hides

SMALL_ARRAY = 100
"""An array with fewer elements is written out as a list."""


def to_plain(value: Any, secrets: Secrets) -> Any:
    secrets.learn(value)
    return _plain(value, secrets, ())


def _plain(value: Any, secrets: Secrets, enclosing: tuple[int, ...]) -> Any:
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, str | os.PathLike):
        return secrets.scrub(str(value))
    if isinstance(value, bytes | bytearray):
        return f"<bytes len={len(value)}>"
    if id(value) in enclosing or len(enclosing) > MAX_NESTING:
        return "<nested too deep>"
    enclosing = (*enclosing, id(value))
    if hasattr(value, "tolist") and hasattr(value, "dtype"):
        if math.prod(value.shape) >= SMALL_ARRAY:
            return f"<ndarray shape={tuple(value.shape)} dtype={value.dtype}>"
        return _plain(value.tolist(), secrets, enclosing)
    if isinstance(value, BaseException):
        return error_record(value, secrets)
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {
            secrets.scrub(str(key)): REDACTED if hides(key, item) else _plain(item, secrets, enclosing)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, secrets, enclosing) for item in value]
    return f"<{type(value).__name__}>"


def error_record(error: BaseException, secrets: Secrets) -> dict[str, Any]:
    record = {"type": type(error).__name__, "message": secrets.scrub(str(error) or describe(error))}
    if isinstance(error, NodeExecutionError):
        record |= {"node": error.node_id, "cause": type(error.cause).__name__}
    return record
