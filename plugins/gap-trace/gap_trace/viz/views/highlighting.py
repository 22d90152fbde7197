"""A script as lines of coloured pieces."""

from __future__ import annotations

from pygments.lexers.python import PythonLexer  # type: ignore[import-untyped]
from pygments.token import Comment, Keyword, Number, String  # type: ignore[import-untyped]

_STYLES = (
    (String.Doc, "comment"),
    (Comment, "comment"),
    (Keyword, "keyword"),
    (String, "string"),
    (Number, "number"),
)
_LONGEST_COLOURED = 100_000


def listing_of(source: str) -> list[list[tuple[str, str]]]:
    """Each line is a list of (style, text)."""
    if len(source) > _LONGEST_COLOURED:
        return [[("", line)] for line in source.split("\n")]
    lines: list[list[tuple[str, str]]] = [[]]
    for token, text in PythonLexer(stripnl=False).get_tokens(source):
        style = next((style for kind, style in _STYLES if token in kind), "")
        for index, piece in enumerate(text.split("\n")):
            if index:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == style:
                piece = lines[-1].pop()[1] + piece
            lines[-1].append((style, piece))
    return lines[:-1]
