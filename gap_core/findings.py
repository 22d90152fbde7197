"""What loading or validation has to say about a workflow."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterable
from typing import Literal

import attrs

JsonPath = tuple[str | int, ...]


@attrs.frozen
class Finding:
    """One fault: where it is in the JSON, what is wrong, and how to mend it."""

    code: str
    path: str
    message: str
    fix: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.path}: {self.message} {self.fix} [{self.code}]"


def error(code: str, path: JsonPath, message: str, fix: str) -> Finding:
    return Finding(code, format_path(path), message, fix)


def warning(code: str, path: JsonPath, message: str, fix: str) -> Finding:
    return Finding(code, format_path(path), message, fix, "warning")


def format_path(path: JsonPath) -> str:
    """Write a path as JSONPath does: `$.nodes.grasp.inputs["tcp offset"][0]`."""
    return "$" + "".join(
        f".{part}" if str(part).isidentifier() else f"[{json.dumps(part, ensure_ascii=False)}]"
        for part in path
    )


def nearest(name: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    close = difflib.get_close_matches(str(name)[:200], list(known), n=1, cutoff=cutoff)
    return close[0] if close else None


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A fix for an unknown name: the nearest known one, else `otherwise`, else the choices."""
    known = list(known)
    if close := nearest(name, known):
        return f"Did you mean {close!r}?"
    return otherwise or (f"Use one of {listing(known)}." if known else "There are none to choose from.")


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
