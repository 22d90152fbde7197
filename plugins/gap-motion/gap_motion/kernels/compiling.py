"""How the kernels are compiled, and cached between processes."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_HERE = Path(__file__).parent
_SOURCES = zlib.crc32(
    b"".join(path.read_bytes() for path in (*sorted(_HERE.glob("*.py")), _HERE.parent / "layout.py"))
)

# Kernels allocate nothing, so they go without numba's reference counts, which cost time to compile and to run.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Notice(event.Listener):  # type: ignore[misc]
    """Tells someone at a terminal, once, why nothing happens. Loading from the cache is not such an event."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith(__package__):
            self.given = True
            if os.isatty(2):
                print("Compiling gap-motion for this computer. It takes some seconds, once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def kernel(function: Function) -> Function:
    """A function for Python to call. It releases the GIL."""
    # numba names a cache file after its function, and would not notice a change to another file that it uses.
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        compiled: Function = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder can be written to.
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    return compiled


def helper(function: Function) -> Function:
    """A function for kernels to call."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    return compiled


def inlined(function: Function) -> Function:
    """A helper that is too small to be worth a call."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    return compiled
