"""JSON laid out as a person would write a workflow: what fits on a line stays on one."""

import json
from typing import Any

_WIDTH = 110
_ONE_TO_A_LINE = ("nodes", "edges", "conditional_edges", "subgraphs")


def workflow_text(document: dict[str, Any]) -> str:
    return _spread(document, "", is_graph=True) + "\n"


def _text(value: Any, indent: str, room: int) -> str:
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= room or not isinstance(value, dict | list) or not value:
        return line
    # An edge or a row of numbers reads best whole, however long.
    is_flat = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
    return line if is_flat else _spread(value, indent)


def _spread(value: Any, indent: str, *, is_graph: bool = False, holds_graphs: bool = False) -> str:
    """One entry to a line."""
    inner, lines = indent + "  ", []
    for key, item in value.items() if isinstance(value, dict) else ((None, each) for each in value):
        head = inner if key is None else f"{inner}{json.dumps(key, ensure_ascii=False)}: "
        if item and isinstance(item, dict | list) and (holds_graphs or (is_graph and key in _ONE_TO_A_LINE)):
            text = _spread(item, inner, is_graph=holds_graphs, holds_graphs=is_graph and key == "subgraphs")
        else:
            text = _text(item, inner, _WIDTH - len(head) - 1)
        lines.append(head + text)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return opening + "\n" + ",\n".join(lines) + "\n" + indent + closing
