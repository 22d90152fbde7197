"""A graph as Mermaid, or as plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gap_core.cli.output import printable
from gap_trace.viz.views.outline import TOP, Arrow, Outline, Scope

_SHAPES = {
    "router": "{{%s}}",
    "subgraph": "[[%s]]",
    "workflow": "[[%s]]",
    "end": "([%s])",
    "terminal": "([%s])",
    "noop": "(%s)",
}
_LINES = {"static": "-->", "conditional": "-.->", "send": "==>", "race": "==>", "monitor": "-.-o"}
_MERMAID_SYNTAX = re.compile(r"[^\w .,/-]")


def as_mermaid(outline: Outline) -> str:
    """Names stand only in quoted labels, with all that Mermaid would obey written as entities."""
    places = [(scope.name, name) for scope in outline.scopes.values() for name in scope.boxes]
    ids = {place: f"n{index}" for index, place in enumerate(places)}
    frames = {name: f"s{index}" for index, name in enumerate(outline.scopes)}
    lines = ["flowchart TD"]
    for scope in outline.scopes.values():
        body = [
            ids[scope.name, name] + _SHAPES.get(box.type, "[%s]") % _quoted(name)
            for name, box in scope.boxes.items()
        ]
        for arrow in scope.arrows.values():
            line = _LINES[arrow.kind] + (f"|{_quoted(_label(arrow))}|" if _label(arrow) else "")
            body.append(f"{ids[scope.name, arrow.source]} {line} {ids[scope.name, arrow.target]}")
        if scope.name != TOP:
            body = [f"subgraph {frames[scope.name]}[{_quoted(scope.name)}]", *(f"  {x}" for x in body), "end"]
        lines += [f"  {line}" for line in body]
    for place in places:
        if inner := outline.opens(outline.scopes[place[0]].boxes[place[1]]):
            lines.append(f"  {ids[place]} -.- {frames[inner.name]}")
    return "\n".join(lines)


def as_text(outline: Outline) -> str:
    workflows = {box.inner for box in outline.boxes() if box.type == "workflow"}
    lines = (line for name, scope in outline.scopes.items() for line in _text_of(scope, name in workflows))
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def _text_of(scope: Scope, is_workflow: bool) -> Iterator[str]:
    indent = "  " if scope.name else ""
    if scope.name:
        yield ""
        title = f"{'workflow' if is_workflow else 'subgraph'} {scope.name}"
        yield title + (f" (on error: {scope.on_error})" if scope.on_error else "")
    leaving: dict[str, list[Arrow]] = {}
    for arrow in scope.arrows.values():
        leaving.setdefault(arrow.source, []).append(arrow)
    for box in sorted(scope.boxes.values(), key=lambda box: box.type != "terminal"):
        if box.type != "terminal":
            kind = " ".join(filter(None, ("streaming" * box.streaming, box.type, box.detail)))
            yield f"{indent}{box.name} ({', '.join([kind, *box.limits])})"
        elif box.name in leaving:
            yield indent + box.name
        for arrow in leaving.get(box.name, ()):
            yield f"{indent}  {_label(arrow)}{' ' if _label(arrow) else ''}-> {arrow.target}"


def _label(arrow: Arrow) -> str:
    return ", ".join(map(str, arrow.labels)) if arrow.kind in ("static", "conditional") else arrow.kind


def _quoted(text: str) -> str:
    return '"' + (_MERMAID_SYNTAX.sub(lambda match: f"#{ord(match[0])};", printable(text)) or " ") + '"'
