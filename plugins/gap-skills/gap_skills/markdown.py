"""Markdown files that start with YAML front matter."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from gap_core.errors import BadInput

MAX_FILE_BYTES = 1 << 20
MAX_FRONT_MATTER_CHARACTERS = 1 << 16

_FRONT_MATTER = re.compile(r"\A\s*?^---[ \t]*\n(.*?)^---[ \t]*$\n*", re.DOTALL | re.MULTILINE)


def read_markdown(file: Path) -> tuple[str | None, str]:
    """The text of a file's front matter, if it has any, and the rest."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB. Shorten it.")
        text = file.read_text(encoding="utf-8-sig")
    except OSError as fault:
        raise BadInput(f"Cannot read {file}: {fault.strerror}.") from fault
    except UnicodeDecodeError as fault:
        raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from fault
    match = _FRONT_MATTER.match(text)
    # The blank lines keep the line numbers of the file.
    return (
        ("\n" * text.count("\n", 0, match.start(1)) + match[1], text[match.end() :])
        if match
        else (None, text)
    )


def read_front_matter(file: Path) -> dict[str, Any]:
    import yaml  # type: ignore[import-untyped]

    text = read_markdown(file)[0] or ""
    if len(text) > MAX_FRONT_MATTER_CHARACTERS:
        raise BadInput(f"The front matter of {file} has over {MAX_FRONT_MATTER_CHARACTERS:,} characters.")
    try:
        fields = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as fault:
        mark = getattr(fault, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}" if mark else file
        problem = getattr(fault, "problem", None) or fault
        raise BadInput(
            f"{where}: this is not valid YAML ({problem}). Put text that holds ': ' in quotes."
        ) from fault
    if not isinstance(fields, dict):
        raise BadInput(
            f"{file} has no front matter. Start it with `name` and `description` between two --- lines."
        )
    return fields
