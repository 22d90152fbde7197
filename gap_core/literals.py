"""Reading the values that a workflow holds, and the references inside them."""

from __future__ import annotations

import re
from typing import Any

from gap_core.errors import GraphValidationError
from gap_core.findings import Finding, JsonPath, error
from gap_core.model import Ref
from gap_core.parsing import MAX_NESTING

MAX_CONTAINERS = 1_000_000
"""Lists and objects, in all the values of one workflow."""

_CONTAINERS = (dict, list, tuple)
_NAME = r"[^.\[\]]+"
_REFERENCE = re.compile(rf"{_NAME}(?:\.{_NAME}|\[{_NAME}\]){{0,{MAX_NESTING - 1}}}")


class Literals:
    """Reads the values of one workflow. It adds to `faults`, and raises only past a limit."""

    def __init__(self, faults: list[Finding]) -> None:
        self._faults = faults
        self._room = MAX_CONTAINERS

    def read(self, raw: Any, path: JsonPath, refs: list[Ref] | None) -> Any:
        """A private copy of a value. With `refs`, each reference in it becomes a `Ref` and is listed."""
        self._room -= 1
        if len(path) > MAX_NESTING or self._room < 0:
            raise GraphValidationError([self._past_limit(path)])
        if isinstance(raw, dict):
            if refs is not None and "$ref" in raw:
                refs.append(ref := self._ref(raw, path))
                return ref
            return {
                key: self.read(item, (*path, key), refs) if isinstance(item, _CONTAINERS) else item
                for key, item in raw.items()
            }
        if type(raw) is list or type(raw) is tuple:
            items = [
                self.read(item, (*path, index), refs) if isinstance(item, _CONTAINERS) else item
                for index, item in enumerate(raw)
            ]
            return type(raw)(items)
        return raw

    def _past_limit(self, path: JsonPath) -> Finding:
        if self._room < 0:
            message = f"The workflow's values hold more than {MAX_CONTAINERS:,} lists and objects."
            return error("too-large", path[:6], message, "Keep bulk data in a file that a script reads.")
        return error("too-deep", path[:6], f"This nests more than {MAX_NESTING} levels.", "Flatten it.")

    def _ref(self, raw: dict[str, Any], path: JsonPath) -> Ref:
        text = raw["$ref"]
        if len(raw) > 1 or not isinstance(text, str) or not _REFERENCE.fullmatch(text):
            fix = f'Write {{"$ref": "node.field"}}, with at most {MAX_NESTING} parts and no other key beside it.'
            self._faults.append(error("bad-reference", path, "This is not a well-formed reference.", fix))
            text = ""
        parts = text.replace("[", ".").replace("]", "").split(".")
        return Ref(parts.pop(0), parts, path)
