"""The names inside a trace folder, which the writer and the reader share."""

from __future__ import annotations

import re
import unicodedata
import zlib

FORMAT_VERSION = 1

DAG = "dag_trace.json"
JOURNAL = "journal.jsonl"
NODE_DATA = "node_data"
WORKFLOW = "workflow.json"
SCRIPTS = "scripts"
EARLIER = "earlier_traces"
ITERS = "iters"
ASSETS = "assets"

VALUE_MARK = b'\t,"value":'
"""Parts a journal line's event from its value. JSON allows a tab there, and escapes any other."""

VALUE_FILES = {
    "inputs_recorded": ("resolved_inputs.json", "input"),
    "output_recorded": ("output.json", "output"),
    "request_recorded": ("request.json", "request"),
    "subcall_started": ("request.json", "request"),
    "subcall_recorded": ("response.json", "response"),
    "stream_read": ("value.json", "value"),
}
"""For each event that has a value: its file, and how the names of its assets begin."""

_LONGEST_BYTES = 160
_UNSAFE = re.compile(r"[^\w#.@+=,() -]|^[. ]|[. ]$")
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")


def safe_name(name: str) -> str:
    """`name` if every file system takes it; otherwise a likeness of it, with a checksum."""
    if name and not _UNSAFE.search(name) and not _DEVICE.match(name) and len(name.encode()) <= _LONGEST_BYTES:
        return name
    likeness = _UNSAFE.sub("_", name).replace(".", "_")[: _LONGEST_BYTES // 4]
    return f"{likeness}~{zlib.crc32(ascii(name).encode()):08x}"


class Names:
    """Hands out the names in one folder. No two are alike, even to a disk that ignores case."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def copy(self) -> Names:
        names = Names()
        names._uses = self._uses.copy()
        return names

    def new(self, name: str) -> str:
        name = safe_name(name)
        key = unicodedata.normalize("NFC", name).casefold()
        uses = self._uses[key] = self._uses.get(key, 0) + 1
        return name if uses == 1 else f"{name}~{uses}"
