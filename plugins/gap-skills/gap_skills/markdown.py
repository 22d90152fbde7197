"""Markdown files that start with YAML front matter."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from gap_core.errors import BadInput

MAX_FILE_BYTES = 1 << 20
MAX_FRONT_MATTER_CHARACTERS = 1 << 16

_FRONT_MATTER = re.compile(r"\A\s*?^---[ \t]*\n(.*?)^---[ \t]*$\n*", re.DOTALL | re.MULTILINE)
_PASTED_INDENT = re.compile(r"^ *[\xa0\u2000-\u200b\u202f\u3000]+ *\w+:", re.MULTILINE)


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
    if pasted := _PASTED_INDENT.search(text):  # YAML would take it as part of a key, which is then ignored.
        line = text.count("\n", 0, pasted.start()) + 1
        raise BadInput(f"{file}, line {line}: it is indented with a special space. Use plain ones.")
    try:
        fields, tree = yaml.safe_load(text), yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as fault:
        mark = getattr(fault, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}" if mark else file
        problem = getattr(fault, "problem", None) or str(fault).partition("\n")[0]
        raise BadInput(
            f"{where}: this is not valid YAML ({problem}). Indent with spaces, and put text that holds ': ' in quotes."
        ) from fault
    if not isinstance(fields, dict):
        raise BadInput(
            f"{file} has no front matter. Start it with `name` and `description` between two --- lines."
        )
    lines: dict[str, int] = {}
    for key, _ in tree.value:  # YAML keeps the last of two, in silence.
        if lines.setdefault(key.value, line := key.start_mark.line + 1) != line:
            raise BadInput(f"{file}, line {line}: {key.value!r} is there twice. Keep one.")
    return fields
