"""Writing a builder's checkpoints as the Python file that a workflow's folder holds."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gap_core.errors import BadInput, PipelineError
from gap_core.findings import listing

_MARK = "# Written by gap.builder, which replaces this file unless this line is gone. It holds: "
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'


def file_text(
    declared: Sequence[Mapping[str, Any]],
    existing: Sequence[Path],
    as_source: Callable[[str, Any], tuple[list[str], str]],
) -> str:
    """The file for one subgraph. It refuses if writing it would lose what one of `existing` holds.

    `as_source` gives the statements and the expression that make a value, or raises with why it cannot.
    """
    names = [fields["name"] for fields in declared]
    for file in filter(Path.is_file, existing):
        first_line = file.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0]
        held = set(re.findall(_JSON_STRING, first_line))
        if not first_line.startswith(_MARK) or not held <= set(map(json.dumps, names)):
            raise BadInput(
                f"{file} holds checkpoints that the builder does not. Add {listing(names)} there, or delete it."
            )
    makers, entries = [], []
    for index, fields in enumerate(declared):
        arguments = []
        for key, value in fields.items():
            try:
                statements, expression = as_source(f"{key}_{index}", value)
            except PipelineError as reason:
                raise BadInput(
                    f"The checkpoint {fields['name']!r} cannot be saved: {reason}. Write it in "
                    f"checkpoints/{fields['subgraph']}.py, or leave it out with save(..., checkpoints=False)."
                ) from None
            makers += statements
            arguments.append(f"{key}={expression}")
        entries.append(f"    Checkpoint({', '.join(arguments)}),\n")
    head = f"{_MARK}{json.dumps(names)}\nfrom gap.runtime.verify import Checkpoint"
    return "\n\n\n".join([head, *makers, f"CHECKPOINTS = [\n{''.join(entries)}]\n"])
