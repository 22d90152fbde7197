"""Reading the values that a workflow holds, and the references inside them."""

import math
import re
from typing import Any

from gap_core._graph.parsing import MAX_NESTING
from gap_core.errors import GraphValidationError
from gap_core.findings import Finding, JsonPath, error
from gap_core.model import Ref

MAX_CONTAINERS = 1_000_000
"""Lists and objects, in all the values of one workflow."""

_NAME = r"[^.\[\]]+"
_REFERENCE = re.compile(rf"{_NAME}(?:\.{_NAME}|\[{_NAME}\]){{0,{MAX_NESTING - 1}}}")


class Literals:
    """Reads the values of one workflow. It adds to `faults`, and raises only past a limit."""

    def __init__(self, faults: list[Finding]) -> None:
        self._faults = faults
        self._room = MAX_CONTAINERS

    def read(self, raw: Any, path: JsonPath, refs: list[Ref] | None) -> Any:
        """A private copy of a value. With `refs`, each reference in it becomes a `Ref` and is listed."""
        if refs is not None and isinstance(raw, float) and math.isnan(raw):
            self._faults.append(
                error("bad-value", path, "NaN is not a number that JSON has.", "Write one, or null.")
            )
        if not isinstance(raw, dict) and type(raw) not in (list, tuple):
            return raw
        self._room -= 1
        if len(path) > MAX_NESTING or self._room < 0:
            raise GraphValidationError([self._past_limit(path)])
        if not isinstance(raw, dict):
            return type(raw)([self.read(item, (*path, index), refs) for index, item in enumerate(raw)])
        if refs is not None and "$ref" in raw:
            refs.append(ref := self._ref(raw, path))
            return ref
        return {key: self.read(item, (*path, key), refs) for key, item in raw.items()}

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
