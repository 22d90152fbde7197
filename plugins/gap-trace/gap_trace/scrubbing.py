"""Taking secrets out of JSON text, for those that the run learns only after it has recorded them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from gap_trace.layout import BLOT, without_blots

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_ANY_STRING = re.compile(b"(?P<text>%b)" % _STRING)
# A password such as "node" must not spoil the words that a reader finds its way by.
_SIGNPOSTS = (
    rb'event_type|status|node_name|from_name|to_name|folder|recovery_folder|address|id":"n_\d+","name'
)
_FREE_STRING = re.compile(rb'"(?:%b)":%b|"\w+":|(?P<text>%b)' % (_SIGNPOSTS, _STRING, _STRING))
_USERS_PART = re.compile(rb'(?<=\t,"value":)|(?<=,"data":)')


class Scrubber:
    """It hides some secrets in JSON that `json.dumps` wrote."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secrets)
        longest_first = sorted(self.secrets, key=len, reverse=True)
        self._spellings = [json.dumps(secret)[1:-1].encode() for secret in longest_first]

    def value(self, text: bytes) -> bytes:
        secret = self._pattern_for(text)
        return without_blots(_blotted(text, _ANY_STRING, secret)) if secret else text

    def events(self, lines: bytes) -> bytes:
        """Lines of the journal or of dag_trace.json, with blots. They keep their length, so can be put back."""
        secret = self._pattern_for(lines)
        if secret is None:
            return lines
        parts: list[bytes] = []
        for line in lines.splitlines(keepends=True):
            ours, *users = _USERS_PART.split(line, maxsplit=1)
            parts += _blotted(ours, _FREE_STRING, secret), _blotted(b"".join(users), _ANY_STRING, secret)
        return b"".join(parts)

    def _pattern_for(self, text: bytes) -> re.Pattern[bytes] | None:
        """It also matches each escape, so that no secret is found in the middle of one."""
        present = self._spellings and [re.escape(each) for each in self._spellings if each in text]
        return re.compile(rb"(?P<secret>%b)|\\u.{4}|\\." % b"|".join(present)) if present else None


def _blotted(text: bytes, strings: re.Pattern[bytes], secret: re.Pattern[bytes]) -> bytes:
    def blot(found: re.Match[bytes]) -> bytes:
        return BLOT * len(found[0]) if found["secret"] else found[0]

    return strings.sub(lambda string: secret.sub(blot, string[0]) if string["text"] else string[0], text)
