"""How the kernels are compiled, and cached between processes."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_HERE = Path(__file__).parent
_SOURCES = zlib.crc32(
    b"".join(path.read_bytes() for path in (*sorted(_HERE.glob("*.py")), _HERE.parent / "layout.py"))
)

# Kernels allocate nothing, so they go without numba's reference counts, which cost time to compile and to run.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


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
