"""Writing tools, and limiting how often they are called."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from gap_core.tools import tool

if TYPE_CHECKING:
    from gap.tools import guards as guards

__all__ = ["tool"]


def __getattr__(name: str) -> ModuleType:
    if name != "guards":
        raise AttributeError(f"module 'gap.tools' has no attribute {name!r}")
    return importlib.import_module("gap.tools.guards")
