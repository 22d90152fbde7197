"""Taking secrets out of JSON text, for those that the run learns only after it has recorded them."""

from __future__ import annotations

import json
import re

from gap_core.values.secrets import Secrets
from gap_trace.layout import FILLER, without_filler

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_ANY_STRING = re.compile(_STRING)
# A password such as "node" must not change the names and keys that the reader needs.
_STRUCTURAL_KEYS = (
    rb'event_type|status|node_\w+|from_name|to_name|folder|recovery_folder|address|id":"n_\d+","name'
)
_STRUCTURE_OR_STRING = re.compile(
    rb'"(?:%b)":%b|"name":%b,"at":|"\w+":|%b' % (_STRUCTURAL_KEYS, _STRING, _STRING, _STRING)
)
_USERS_PART = re.compile(rb'(?<=,"value":)|(?<=,"data":)')


def scrub_value(text: bytes, secrets: Secrets) -> bytes:
    scrubbed = secrets.count and _scrubbed_strings(text, secrets)
    return without_filler(_replaced(text, _ANY_STRING, scrubbed)) if scrubbed else text


def scrub_events(lines: bytes, secrets: Secrets) -> bytes:
    """Lines of the journal or of dag_trace.json, with filler. They keep their length, so can be put back."""
    scrubbed = secrets.count and _scrubbed_strings(lines, secrets)
    if not scrubbed:
        return lines
    parts: list[bytes] = []
    for line in lines.splitlines(keepends=True):
        ours, *users = _USERS_PART.split(line, maxsplit=1)
        parts += (
            _replaced(ours, _STRUCTURE_OR_STRING, scrubbed),
            _replaced(b"".join(users), _ANY_STRING, scrubbed),
        )
    return b"".join(parts)


def _replaced(text: bytes, pattern: re.Pattern[bytes], scrubbed: dict[bytes, bytes]) -> bytes:
    return pattern.sub(lambda found: scrubbed.get(found[0], found[0]), text)


def _scrubbed_strings(text: bytes, secrets: Secrets) -> dict[bytes, bytes]:
    """Each string that holds a secret, as `json.dumps` wrote it, and the same with filler."""
    scrubbed = {}
    for string in set(_ANY_STRING.findall(text)):
        shown = json.loads(without_filler(string))
        if (hidden := secrets.scrub(shown)) != shown:
            # One byte of filler for each secret is shorter than the original. The first is widened to fit.
            short = json.dumps(hidden).encode().replace(Secrets.REDACTED.encode(), FILLER)
            if len(short) <= len(string):  # Not so if the secret is a part of "<redacted>" itself.
                scrubbed[string] = short.replace(FILLER, FILLER * (1 + len(string) - len(short)), 1)
    return scrubbed
