"""Taking secrets out of JSON that is already written, for a text that proves to be one only later."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from gap_core.secrets import Secrets

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_ANY_STRING = re.compile(f"(?P<text>{_STRING})")
# A password such as "node" must not spoil the words that a reader finds its way by.
_SIGNPOSTS = r'event_type|status|node_name|from_name|to_name|folder|recovery_folder|address|id":"n_\d+","name'
_FREE_STRING = re.compile(rf'"(?:{_SIGNPOSTS})":{_STRING}|"\w+":|(?P<text>{_STRING})')
_USERS_PART = re.compile(r'(?<=\t,"value":)|(?<=,"data":)')


def reveals(lines: Iterable[str], secrets: Secrets) -> bool:
    spellings = [json.dumps(secret)[1:-1] for secret in secrets.texts]
    return any(spelling in line for line in lines for spelling in spellings)


def scrub_json(text: str, secrets: Secrets, strings: re.Pattern[str] = _ANY_STRING) -> str:
    """JSON that `json.dumps` wrote, with the secrets in its strings replaced."""

    def scrub(found: re.Match[str]) -> str:
        return json.dumps(secrets.scrub(json.loads(found[0]))) if found["text"] else found[0]

    return strings.sub(scrub, text) if reveals([text], secrets) else text


def scrub_event(line: str, secrets: Secrets) -> str:
    """The same for a line of the journal or of dag_trace.json."""
    ours, *users = _USERS_PART.split(line, maxsplit=1)
    return scrub_json(ours, secrets, _FREE_STRING) + scrub_json("".join(users), secrets)
