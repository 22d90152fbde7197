"""Checking the names of error classes that a workflow holds."""

import builtins
from collections.abc import Iterator

import gap_core.errors
from gap_core.findings import Finding, error, nearest


def error_name_faults(name: str, path: tuple[str | int, ...]) -> Iterator[Finding]:
    """An unknown name passes unless it nearly spells one of gap's, as a script may define the class."""
    found = getattr(gap_core.errors, name, None) or getattr(builtins, name, None)
    if isinstance(found, type) and issubclass(found, gap_core.errors.RunHalted | KeyboardInterrupt):
        yield error("bad-value", path, f"{name} stops the run, and is never caught.", "Remove it.")
    elif not name.isidentifier():
        yield error("bad-value", path, f"{name!r} is not a class's name.", "Write it with no module.")
    elif found is None and (meant := nearest(name, gap_core.errors.__all__, cutoff=0.85)):
        yield error("bad-value", path, f"There is no error {name!r}.", f"Did you mean {meant!r}?")
