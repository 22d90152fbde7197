"""The names and the JSON inside a trace folder, which the writer and the reader share."""

from __future__ import annotations

import json
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson

from gap_core.values.secrets import Secrets

FORMAT_VERSION = 2

DAG = "dag_trace.json"
JOURNAL = "journal.jsonl"
NODE_DATA = "node_data"
WORKFLOW = "workflow.json"
SCRIPTS = "scripts"
EARLIER = "earlier_traces"
ITERS = "iters"
ASSETS = "assets"
CHILD_RUNS = "child_runs"
"""In node_data/, it holds the traces of the runs that nodes started."""
USED = "used_workflows"
"""In node_data/, it holds a copy of each workflow that a `workflow` node uses."""
CONTROL_STEPS = "control_steps"
"""In node_data/, it holds the arm's state after each control step."""
EXTERNAL_CALLS = "external_calls"
"""In node_data/, it holds what a replay needs: `RECORDS`, and links to the assets that those name."""
RECORDS = "records.jsonl"
EXTERNAL = "external"
"""The type of the journal's lines that go to `RECORDS`, and not to dag_trace.json."""
EXTERNAL_LINE = b'{"event_type":"external",'
THINNED = "thinned.txt"
"""In a child run's trace: the digests of the assets that its parent deleted after it had ended."""

START, END = "START", "END"
"""The ends of a graph, as workflow.json spells them."""

FILLER = b"\x7f"
"""In the journal, it overwrites each byte of a secret that was learnt late. The JSON has it nowhere else."""

NOT_RECORDED = "<not recorded: "
"""How the text begins that stands for a value, or a part of one, that could not be recorded."""

CLASS_KEY = "__class__"
"""The key that names the class of an object, beside its fields."""

VALUE_FILES = {
    "inputs_recorded": ("resolved_inputs.json", "input"),
    "output_recorded": ("output.json", "output"),
    "request_recorded": ("request.json", "request"),
    "subcall_started": ("request.json", "request"),
    "subcall_recorded": ("response.json", "response"),
    "stream_read": ("value.json", "value"),
    "note_recorded": ("value.json", "value"),
}
"""For each event that has a value: its file, and how the names of its assets begin."""

_LONGEST_BYTES = 160
_UNSAFE = re.compile(
    r"[^\w#.@+=,() -]|^[. ]|[. ]$", 0 if sys.getfilesystemencoding() == "utf-8" else re.ASCII
)
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")


def _is_printable_ascii(text: bytes) -> bool:
    return text.isascii() and ord(FILLER) not in text


def encode(plain: Any) -> bytes:
    """Compact JSON in printable ASCII."""
    try:
        if _is_printable_ascii(text := orjson.dumps(plain)):
            return text
    except orjson.JSONEncodeError:
        pass  # It refuses lone surrogates, and integers of over 64 bits.
    return json.dumps(plain, separators=(",", ":")).encode()


def encode_lines(values: list[Any]) -> bytes:
    try:
        if _is_printable_ascii(text := b"\n".join(map(orjson.dumps, values))):
            return text + b"\n"
    except orjson.JSONEncodeError:
        pass
    return b"\n".join(map(encode, values)) + b"\n"


def _decode(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return json.loads(text)


def split_line(line: bytes, decode: Callable[[bytes], Any] = _decode) -> tuple[Any, bytes | None]:
    """A journal line's event, and the JSON of its value, which is its last key."""
    head, mark, value = line.partition(b',"value":')
    if mark:
        try:
            return decode(head + b"}"), value.rstrip()[:-1]
        except ValueError:
            pass  # That key lay deeper, in a note or a route.
    return decode(line), None


def visit_folder(node_folder: str, iteration: int) -> str:
    return f"{node_folder}/{ITERS}/{iteration:03d}"


def way_to(value: Any, at: Iterable[str | int]) -> Iterator[str]:
    """The keys and indices down to a part of a value, with a camera's name in place of its index."""
    above: str | int = ""
    for key in at:
        try:
            value = value[key]
        except (LookupError, TypeError):  # The key was a secret, or the trace is damaged.
            value = None
        is_item = type(key) is int and type(value) is dict and type(value.get("name")) is str
        is_camera = is_item and (above == "cameras" or "rgb" in value or "depth" in value)
        yield value["name"] or str(key) if is_camera else str(key)
        above = key


def without_filler(text: bytes) -> bytes:
    return re.sub(FILLER + b"+", Secrets.REDACTED.encode(), text) if FILLER in text else text


def safe_name(name: str) -> str:
    """`name` if every file system takes it; otherwise a similar one, with a checksum."""
    if name and not _UNSAFE.search(name) and not _DEVICE.match(name) and len(name.encode()) <= _LONGEST_BYTES:
        return name
    similar = _UNSAFE.sub("_", name).replace(".", "_")[: _LONGEST_BYTES // 4]
    return f"{similar}~{zlib.crc32(ascii(name).encode()):08x}"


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


Event = dict[str, Any]
"""A line of the journal. It has the keys of an event in dag_trace.json, less those that can be worked out."""

Keys = tuple[str | int, ...]
"""The keys and indices that lead to a part of a value."""


STEPS_VERSION = 1
STEPS_SUFFIX = ".steps"
