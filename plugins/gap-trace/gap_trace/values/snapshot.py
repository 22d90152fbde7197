"""A value as strict JSON, with the arrays and bytes that belong in files beside it.

Whatever cannot be recorded is marked as such, so that no comparison takes two of them for equal.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets
from gap_trace.layout import CLASS_KEY, NOT_RECORDED
from gap_trace.values.content import Arrays, Copies, Snapshot

_HOLDS_SECRETS = re.compile(r"(?i)secret|credential|password|token$")
"""The names of classes such as pydantic's `SecretStr`, whose own fields do not say that they are secret."""


class Snapshotter(PlainWalker):
    """It goes through no value or array twice, so use it again only if no user's code has run in between."""

    def __init__(self, secrets: Secrets) -> None:
        super().__init__(secrets)
        self._arrays: Arrays = {}
        self._copies: Copies = {}
        self._last_value = self._last_plain = None

    def take(self, value: Any) -> Snapshot:
        plain = self.convert(value)
        self._last_value, self._last_plain = value, plain
        if not self._arrays:
            return plain, ()
        from gap_trace.values.arrays import copy_assets

        return plain, copy_assets(plain, self._arrays, self._copies)

    def walk(self, value: Any) -> Any:
        return self._last_plain if value is self._last_value else super().walk(value)

    def _keep(self, plain: Any, value: Any) -> Any:
        self._arrays[id(plain)] = plain, value
        return plain

    def binary(self, value: bytes) -> Any:
        return self._keep(super().binary(value), value)

    def array(self, value: Any) -> Any:
        from gap_trace.values.arrays import as_array, holds_only_numbers

        if _is_transform(value):
            return self.object(value)
        array = as_array(value)
        if array is None:
            return self.handle(value)
        if array.size and not holds_only_numbers(array.dtype):
            # Text goes in the JSON, where a secret can be taken out of it, and objects would need pickle.
            return self.walk(_decoded(array) if array.dtype.kind == "S" else array.tolist())
        plain = super().array(array)
        if isinstance(plain, str) and hasattr(array, "mask"):
            plain = f"{plain[:-1]} masked>"
        return self._keep(plain, array) if array.shape else plain

    def mapping(self, value: Any, items: dict[Any, Any]) -> Any:
        if type(value) is dict or isinstance(value, Mapping):
            if len(items) < len(value):
                items[f"{NOT_RECORDED}keys>"] = f"{NOT_RECORDED}entries whose keys are spelled alike>"
            return items
        return {**items, CLASS_KEY: type(value).__name__}

    def object(self, value: Any) -> Any:
        name = type(value).__name__
        if _is_transform(value):
            # A quaternion would flip its sign at half a turn, where grippers tend to be.
            return {"matrix": self.walk(value.as_matrix()), CLASS_KEY: name}
        if type(value).__module__ == "uuid":
            return super().object(value)
        if callable(value) or _HOLDS_SECRETS.search(name):  # A model's weights are no part of a run.
            return self.handle(value)
        fields = super(PlainWalker, self).object(value)
        _, *arguments = fields.pop(CLASS_KEY)
        return {**fields, **({"__args__": arguments} if arguments else {}), CLASS_KEY: name}

    def handle(self, value: Any) -> Any:
        return self.object(value) if _is_transform(value) else f"{NOT_RECORDED}{type(value).__name__}>"


def _is_transform(value: Any) -> bool:
    """Whether it is a `Rotation` or a `RigidTransform` of scipy's."""
    return type(value).__module__.startswith("scipy.spatial.transform") and hasattr(value, "as_matrix")


def _decoded(array: Any) -> Any:
    import numpy as np

    return np.char.decode(array, "latin-1").tolist()
