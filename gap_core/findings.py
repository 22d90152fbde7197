"""What loading or validation has to say about a workflow."""

import difflib
import json
import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import Literal

import attrs

__all__ = ["Finding", "NodeFault", "error", "listing", "nearest", "suggest", "warning"]

JsonPath = tuple[str | int, ...]

_LONGEST_QUOTE = 400
_MOST_COMPARED = 10_000


class InFile(str):
    """As the first part of a path: the file of a used workflow, in which the rest lies."""


@attrs.frozen
class Finding:
    """One fault: where it is in the JSON, what is wrong, and how to fix it."""

    code: str
    path: str
    message: str
    fix: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.path}:", self.message, self.fix, f"[{self.code}]")))


class NodeFault(Exception):
    """Raised by `NodeKind.signature` when what a node names cannot be found or loaded."""

    def __init__(self, code: str, field: str, message: str, fix: str) -> None:
        super().__init__(f"{message} {fix}")
        self.code, self.field, self.message, self.fix = code, field, message, fix


def error(code: str, path: JsonPath, message: str, fix: str) -> Finding:
    return Finding(code, format_path(path), message, fix)


def warning(code: str, path: JsonPath, message: str, fix: str) -> Finding:
    return Finding(code, format_path(path), message, fix, "warning")


def format_path(path: JsonPath) -> str:
    """Write a path as JSONPath does: `$.nodes.grasp.inputs["tcp offset"][0]`."""
    if path and isinstance(path[0], InFile):
        return f"{path[0]} {format_path(path[1:])}"
    return "$" + "".join(
        f".{part}" if str(part).isidentifier() else f"[{json.dumps(part, ensure_ascii=False, default=str)}]"
        for part in map(_shortened, path)
    )


def nearest(name: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    folded = {str(each).casefold(): each for each in islice(known, _MOST_COMPARED)}
    close = difflib.get_close_matches(str(name)[:_LONGEST_QUOTE].casefold(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A fix for an unknown name: the nearest known one, else `otherwise`, else the choices."""
    known = list(known)
    close = nearest(name, known)
    if close is None:
        return otherwise or (f"Use one of {listing(known)}." if known else "There are none to choose from.")
    if close != name and unicodedata.normalize("NFC", close) == unicodedata.normalize("NFC", str(name)):
        return f"There is {close!a}, which looks the same but encodes its accents another way. Retype one."
    return f"Did you mean {close!r}?"


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(_shortened(name)) for name in names[:most]) + rest


def _shortened(name: object) -> object:
    """One huge name may be quoted by very many findings."""
    return f"{name[:_LONGEST_QUOTE]}..." if isinstance(name, str) and len(name) > _LONGEST_QUOTE else name
