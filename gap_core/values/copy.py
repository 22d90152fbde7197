"""Copies that share nothing that a node could change."""

import copy
from contextlib import suppress
from typing import Any

from gap_core.values.walk import Walker, parts

__all__ = ["copy_value"]


def copy_value(value: Any) -> Any:
    """A deep copy of data. Handles and callables, such as a driver, a lock or a model, are shared."""
    return _Copier().walk(value)


class _Copier(Walker):
    def leaf(self, value: Any) -> Any:
        return value.copy() if isinstance(value, bytearray) else value

    def array(self, value: Any) -> Any:
        with suppress(TypeError):  # It stands for data elsewhere, as an HDF5 dataset does.
            return value.clone() if hasattr(value, "clone") else copy.deepcopy(value)
        return value

    def object(self, value: Any) -> Any:
        inside = (each for each in parts(value) if not isinstance(each, type))
        is_marker = type(value) is object  # It is told from others by `is` alone.
        return value if is_marker or any(map(callable, inside)) else copy.deepcopy(value)

    def mapping(self, value: Any, items: dict[Any, Any]) -> Any:
        try:
            return value if callable(value) else super().mapping(value, items)
        except TypeError:  # Its type cannot be filled, as with `os.environ`.
            return value

    def sequence(self, value: Any, items: list[Any]) -> Any:
        try:
            return super().sequence(value, items)
        except TypeError:
            return value
