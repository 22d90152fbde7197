"""Keeping keys and passwords out of traces, cassettes and logs."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

REDACTED = "<redacted>"

# Replacing a shorter text everywhere would garble the trace, and hide nothing worth the name.
_SHORTEST = 4
_SECRET_KEY = re.compile(
    r"(^|_)((api|secret|private|access|auth)_?key|token|pass(word|wd|phrase)|secret|authorization|credentials?)$"
)


@lru_cache(maxsize=4096)
def is_secret_key(key: object) -> bool:
    """Whether a key such as `api_key`, `hfToken` or `X-Api-Key` holds a secret."""
    if not isinstance(key, str) or len(key) > 100:
        return False
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", key).lower()
    return bool(_SECRET_KEY.search(words))


def _secrets_in_addresses(text: str) -> list[str]:
    """The passwords in URLs, and the values of secret keys in their queries."""
    passwords = re.findall(r"://[^\s/:@]{0,200}:([^\s/@]{1,500})@", text)
    pairs = re.findall(r"[?&]([\w-]{1,100})=([^\s&#]+)", text)
    return [*passwords, *(value for key, value in pairs if is_secret_key(key))]


class Secrets:
    """The secret texts that one run has seen so far."""

    def __init__(self) -> None:
        self.texts: tuple[str, ...] = ()
        self._known: set[str] = set()
        self._lock = threading.RLock()

    def learn(self, value: Any, *, secret: bool = False) -> None:
        """Remember the text under each secret key in `value`; with `secret`, all of its text."""
        pending, seen, found = [(value, secret)], set(), []
        while pending:
            value, secret = pending.pop()
            if isinstance(value, Mapping | list | tuple):
                if (id(value), secret) in seen or (isinstance(value, Mapping) and "$ref" in value):
                    continue
                seen.add((id(value), secret))
                items = value.items() if isinstance(value, Mapping) else ((None, item) for item in value)
                pending += [
                    (item, secret or is_secret_key(key)) for key, item in items if type(item) is not float
                ]
            elif secret and isinstance(value, str | bytes | int):
                found.append(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
            elif isinstance(value, str) and "://" in value:
                found += _secrets_in_addresses(value)
        if found:
            self._add(found)

    def _add(self, texts: list[str]) -> None:
        # Unlocked, one thread's `texts` could replace another's, and a secret be known but never scrubbed.
        with self._lock:
            for text in set(texts).difference(self._known, ("True", "False", REDACTED)):
                # A message may quote the secret with escapes, or a header's value without its scheme.
                bare = re.sub(r"(?i)^(bearer|basic|token) +", "", text)
                forms = (text, text.strip(), repr(text)[1:-1], bare)
                self._known.update(form for form in forms if len(form) >= _SHORTEST)
            if len(self._known) > len(self.texts):
                self.texts = tuple(sorted(self._known, key=len, reverse=True))

    def scrub(self, text: str) -> str:
        for secret in self.texts:
            text = text.replace(secret, REDACTED)
        return text

    def redact(self, value: Any) -> Any:
        """A copy of `value`'s dicts, lists and tuples with every secret replaced. It learns from it first."""
        self.learn(value)
        return self._redacted(value)

    def _redacted(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.scrub(value)
        if type(value) is bytes:
            for secret in self.texts:
                value = value.replace(secret.encode(errors="replace"), REDACTED.encode())
            return value
        if isinstance(value, Mapping):
            return {
                self._redacted(key): REDACTED if hides(key, item) else self._redacted(item)
                for key, item in value.items()
            }
        if type(value) is list or type(value) is tuple:
            return type(value)(map(self._redacted, value))
        if self.texts and getattr(getattr(value, "dtype", None), "kind", "") in ("S", "U"):
            import numpy as np

            if (hidden := self._redacted(items := value.tolist())) != items:
                return np.array(hidden)
        return value


def hides(key: object, value: Any) -> bool:
    """Whether an entry is replaced whole. An unset secret, a reference to one or a flag (`has_token`) is not."""
    return is_secret_key(key) and not (
        value is None or isinstance(value, bool) or (isinstance(value, Mapping) and "$ref" in value)
    )
