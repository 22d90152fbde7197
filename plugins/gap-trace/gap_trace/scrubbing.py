"""Taking secrets out of JSON text, for those that the run learns only after it has recorded them."""

from __future__ import annotations

import json
import re

from gap_core.values.secrets import REDACTED, Secrets
from gap_trace.layout import BLOT, without_blots

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_ANY_STRING = re.compile(_STRING)
# A password such as "node" must not spoil the words that a reader finds its way by.
_SIGNPOSTS = rb'event_type|status|node_\w+|from_name|to_name|folder|recovery_folder|address|id":"n_\d+","name'
_SIGNPOST_OR_STRING = re.compile(
    rb'"(?:%b)":%b|"name":%b,"at":|"\w+":|%b' % (_SIGNPOSTS, _STRING, _STRING, _STRING)
)
_USERS_PART = re.compile(rb'(?<=,"value":)|(?<=,"data":)')


def scrub_value(text: bytes, secrets: Secrets) -> bytes:
    blotted = secrets.count and _blotted_strings(text, secrets)
    return without_blots(_replaced(text, _ANY_STRING, blotted)) if blotted else text


def blot_events(lines: bytes, secrets: Secrets) -> bytes:
    """Lines of the journal or of dag_trace.json, with blots. They keep their length, so can be put back."""
    blotted = secrets.count and _blotted_strings(lines, secrets)
    if not blotted:
        return lines
    parts: list[bytes] = []
    for line in lines.splitlines(keepends=True):
        ours, *users = _USERS_PART.split(line, maxsplit=1)
        parts += (
            _replaced(ours, _SIGNPOST_OR_STRING, blotted),
            _replaced(b"".join(users), _ANY_STRING, blotted),
        )
    return b"".join(parts)


def _replaced(text: bytes, pattern: re.Pattern[bytes], blotted: dict[bytes, bytes]) -> bytes:
    return pattern.sub(lambda found: blotted.get(found[0], found[0]), text)


def _blotted_strings(text: bytes, secrets: Secrets) -> dict[bytes, bytes]:
    """Each string that holds a secret, as `json.dumps` wrote it, and the same with blots."""
    blotted = {}
    for string in set(_ANY_STRING.findall(text)):
        shown = json.loads(without_blots(string))
        if (hidden := secrets.scrub(shown)) != shown:
            # A secret has at least four characters, so one blot for each is shorter, and the first fills the rest.
            short = json.dumps(hidden).encode().replace(REDACTED.encode(), BLOT)
            if len(short) <= len(string):  # Not so if the secret is a part of "<redacted>" itself.
                blotted[string] = short.replace(BLOT, BLOT * (1 + len(string) - len(short)), 1)
    return blotted
