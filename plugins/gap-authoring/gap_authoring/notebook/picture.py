"""A workflow's JSON as SVG. It draws an unfinished one too."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from gap_authoring.notebook.layout import BOX_HEIGHT, Arrow, Point, lay_out
from gap_core.cli.output import printable
from gap_core.model import END, START

MAX_NODES = 150
"""In one scope. More could not be read in a notebook's cell."""
MAX_SCOPES = 30
GREEN, RED, GREY = "#1a9850", "#d73027", "#8a8f98"

_LONGEST = 28
_NAME_PX, _DETAIL_PX = 7.3, 6.1
"""The width of a character in the two sizes of the monospaced font."""


@attrs.define
class Visits:
    """What a run did, by the nodes' ids."""

    counts: Counter[str] = attrs.field(factory=Counter)
    failed: set[str] = attrs.field(factory=set)
    """Those whose latest visit raised."""
    cancelled: set[str] = attrs.field(factory=set)
    routes: set[tuple[str, str]] = attrs.field(factory=set)
    """The conditional edges that it took: the source's id, and the target's name."""


def text(value: object, longest: int = 2000) -> str:
    """Whatever a user wrote, as the text of an element."""
    shown = printable(value)
    shown = shown if len(shown) <= longest else shown[: longest - 1] + "…"
    return html.escape(shown)


def pictures(document: Mapping[str, Any], visits: Visits | None = None) -> str:
    """The top level, and beside it each subgraph."""
    scopes = [("", document), *document.get("subgraphs", {}).items()]
    figures = [
        f'<div><div style="text-align:center;font-weight:600">{text(name, 60) or "&#160;"}</div>'
        f"{_picture(scope, f'{name}.' if name else '', visits)}</div>"
        for name, scope in scopes[:MAX_SCOPES]
    ]
    if len(scopes) > MAX_SCOPES:
        figures.append(f"<div>And {len(scopes) - MAX_SCOPES} more subgraphs: see them in gap viz.</div>")
    style = "display:flex;flex-wrap:wrap;gap:8px 24px;align-items:flex-start;overflow-x:auto"
    return f'<div style="{style}">{"".join(figures)}</div>'


def _edges(scope: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each source and target, with the values that lead there."""
    yield from ((str(source), str(target), "") for source, target in scope.get("edges", ()))
    for source, edge in scope.get("conditional_edges", {}).items():
        mapping = edge["mapping"]
        for target in dict.fromkeys(mapping.values()):
            yield source, str(target), ", ".join(value for value in mapping if mapping[value] == target)
    for source, node in scope["nodes"].items():
        for key, label in (("sends", "send"), ("branches", "race")):
            yield from ((source, str(target), label) for target in node.get(key, ()))


def _picture(scope: Mapping[str, Any], prefix: str, visits: Visits | None) -> str:
    nodes, edges = scope["nodes"], list(dict.fromkeys(_edges(scope)))
    names = list(dict.fromkeys([START, *nodes, *(name for edge in edges for name in edge[:2])]))
    if len(names) > MAX_NODES or len(edges) > 3 * MAX_NODES:
        return f"<div>{len(nodes):,} nodes and {len(edges):,} edges are too many to draw here. Use gap viz.</div>"
    counts = visits.counts if visits else Counter()
    lines = {name: _lines(name, nodes.get(name), counts[prefix + name]) for name in names}
    widths = {
        name: max(len(title) * _NAME_PX, len(detail) * _DETAIL_PX) + 20
        for name, (title, detail) in lines.items()
    }
    arrows = [Arrow(source, target, len(label[:_LONGEST]) * _DETAIL_PX) for source, target, label in edges]
    layout = lay_out(widths, arrows)

    def reached(name: str) -> bool:
        return visits is None or name in (START, END) or prefix + name in counts

    parts = []
    for (source, target, label), path, at in zip(edges, layout.paths, layout.labels, strict=True):
        taken = reached(source) and reached(target)
        if visits and label and source in scope.get("conditional_edges", ()):
            taken = (prefix + source, target) in visits.routes
        parts.append(
            _group(_arrow(path, widths[source], widths[target], bool(label)) + _label(label, at), taken)
        )
    for name in names:
        colour = _colour(name, nodes.get(name), prefix, visits)
        parts.append(
            _group(_box(name, lines[name], layout.centres[name], widths[name], colour), reached(name))
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{layout.width:.0f}" height="{layout.height:.0f}" '
        f'font-family="monospace" text-anchor="middle" fill="currentColor">{"".join(parts)}</svg>'
    )


def _lines(name: str, node: Mapping[str, Any] | None, visits: int) -> tuple[str, str]:
    """A node's name, and what it runs."""
    if node is None:
        detail = "" if name in (START, END) else "not defined"
    else:
        what = (node[key] for key in ("tool", "script", "ref", "use", "status", "type") if key in node)
        detail = str(next(what, "")).removeprefix("scripts/")
    return _short(name) + f" \N{MULTIPLICATION SIGN}{visits}" * (visits > 1), _short(detail)


def _short(line: str) -> str:
    line = printable(line)
    return line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…"


def _colour(name: str, node: Mapping[str, Any] | None, prefix: str, visits: Visits | None) -> str | None:
    if name in (START, END):
        return None
    if node is None or node.get("status") == "failure" or (visits and prefix + name in visits.failed):
        return RED
    ran = visits and prefix + name in visits.counts and prefix + name not in visits.cancelled
    return GREEN if ran or node.get("status") == "success" else GREY


def _group(content: str, is_strong: bool) -> str:
    return f'<g opacity="{1 if is_strong else 0.35}">{content}</g>'


def _box(name: str, lines: tuple[str, str], centre: Point, width: float, colour: str | None) -> str:
    (x, y), (title, detail) = centre, lines
    outline = (
        f'stroke="{colour}" fill="{colour}" fill-opacity="0.13"' if colour else f'stroke="{GREY}" fill="none"'
    )
    return (
        f'<title>{text(name)}</title><rect x="{x - width / 2:.0f}" y="{y - BOX_HEIGHT / 2:.0f}" width="{width:.0f}" '
        f'height="{BOX_HEIGHT}" rx="{6 if colour else BOX_HEIGHT // 2}" {outline}/>'
        f'<text x="{x:.0f}" y="{y - 2 if detail else y + 4:.0f}" font-size="12" font-weight="600">{text(title)}</text>'
        f'<text x="{x:.0f}" y="{y + 12:.0f}" font-size="10">{text(detail)}</text>'
    )


def _label(label: str, at: Point) -> str:
    return label and f'<text x="{at[0]:.0f}" y="{at[1] + 3:.0f}" font-size="10">{text(_short(label))}</text>'


def _arrow(path: list[Point], source_width: float, target_width: float, has_label: bool) -> str:
    """Its head is a path, as the id of a marker would be shared with the notebook's other cells."""
    is_loop = path[0] == path[-1]
    x, y = _on_edge(path[0], source_width, path[1], -12 * is_loop)
    steps = [f"M{x:.0f} {y:.0f}"]

    def curve_to(point: Point) -> Point:
        middle = (y + point[1]) / 2
        steps.append(f"C{x:.0f} {middle:.0f} {point[0]:.0f} {middle:.0f} {point[0]:.0f} {point[1]:.0f}")
        return point

    # It runs straight past each row of boxes, and breaks off at its label.
    for index, (across, along) in enumerate(path[1:-1]):
        is_label = has_label and index == 0
        reach = (6 if is_label else BOX_HEIGHT / 2 * (index % 2)) * (1 if along > y else -1)
        x, y = curve_to((across, along - reach))
        y += 0 if is_loop else 2 * reach
        steps.append(f"{'M' if is_label else 'L'}{x:.0f} {y:.0f}")
    end = curve_to(_on_edge(path[-1], target_width, path[-2], 12 * is_loop))
    head = f"M{end[0]:.0f} {end[1]:.0f}l-4 {-6 if end[1] > y else 6}h8z"
    return f'<path d="{"".join(steps)}" fill="none" stroke="{GREY}"/><path d="{head}" fill="{GREY}"/>'


def _on_edge(centre: Point, width: float, towards: Point, shift: float) -> Point:
    """Where an arrow meets a box: on its top or bottom, and to the side that it comes from."""
    room = width / 2 - 14
    offset = max(-room, min(room, shift or (towards[0] - centre[0]) / 2))
    return centre[0] + offset, centre[1] + BOX_HEIGHT / 2 * (1 if towards[1] > centre[1] else -1)
