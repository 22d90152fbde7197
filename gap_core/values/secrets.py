"""Keeping keys and passwords out of traces, cassettes and logs."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import unquote, unquote_plus

from gap_core.errors import describe
from gap_core.values.walk import Walker, entries, form_of

__all__ = ["REDACTED", "Secrets", "is_secret_key"]

REDACTED = "<redacted>"
GLANCE = 500
"""How many entries of a result are searched where nothing else has to read it whole."""

# Replacing a shorter text everywhere would garble the trace, and hide nothing worth the name.
_SHORTEST = 4
_SECRET_KEY = re.compile(
    r"(^|_)((api|secret|private|access|auth)_?key|token|pass(word|wd|phrase)|secret|authorization|credentials?)$"
)
_PLACEHOLDER = re.compile(r"\{[A-Za-z_][\w.]*\}('\W*)?")
"""Where a script's source will put a secret."""
_NUMBERS = frozenset({float, int, bool, type(None)})


@lru_cache(maxsize=4096)
def is_secret_key(key: object) -> bool:
    """Whether a key such as `api_key`, `hfToken` or `X-Api-Key` holds a secret."""
    if not isinstance(key, str) or len(key) > 100:
        return False
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[-. ]", "_", key).lower()
    return bool(_SECRET_KEY.search(words))


def _secrets_in_addresses(text: str) -> list[str]:
    """The passwords in URLs, and the values of secret keys in their queries: as written, and decoded."""
    found = re.findall(r"://[^\s/:@]{0,200}:([^\s/]{1,500})@", text)
    for key, value in re.findall(r"""[?&]([\w%.-]{1,100})=([^\s&#"'<>][^\s&#"<>]*)""", text):
        if is_secret_key(unquote(key)):
            found += [value, value.partition("'")[0]]  # An apostrophe may be its own, or close a quotation.
    found = [each for each in found if not _PLACEHOLDER.fullmatch(each)]
    return [*found, *map(unquote, found), *map(unquote_plus, found)]


def _entries(value: Any, secret: bool, most: int) -> Iterable[tuple[Any, Any]]:
    """The keys and items of a container that may lead to a secret."""
    form = form_of(type(value))  # type: ignore[arg-type]
    if isinstance(value, dict):
        return () if "$ref" in value else value.items()
    if form == "mapping":  # Reading one, such as an .npz file, may be slow or may fail.
        return ((key, value[key]) for key in value if secret or is_secret_key(key))
    if type(value) is list and not secret and _NUMBERS.issuperset(map(type, islice(value, most))):
        return ()
    return entries(value, form) if form in ("sequence", "record") else ()


def _secrets_in(value: Any, secret: bool, most: int) -> list[str]:
    """The text under each secret key among the first `most` entries of `value`, from the top down."""
    pending, seen, found = [(value, secret)], set(), list[str]()
    for value, secret in pending:  # It grows as it is read.
        if isinstance(value, str):
            found += [value] if secret else _secrets_in_addresses(value) if "://" in value else ()
        elif isinstance(value, bytes | int):
            if secret and not isinstance(value, bool):
                found.append(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
        elif most > 0 and (id(value), secret) not in seen:
            seen.add((id(value), secret))
            # At once, as a thread may be adding to it.
            entries = tuple(islice(_entries(value, secret, most), most))
            most -= len(entries)
            for key, item in entries:
                hidden = secret or (type(key) is not int and is_secret_key(key))
                if hidden or type(item) not in _NUMBERS:
                    pending.append((item, hidden))
    return found


class Secrets:
    """The secret texts that one run has seen so far."""

    def __init__(self) -> None:
        self.count = 0
        """How many there are. If it has grown, what was scrubbed before may hold one of the new ones."""
        self._learnt: list[str] = []
        self._by_ending: dict[str, set[str]] = {}
        self._lock = threading.RLock()

    @property
    def texts(self) -> tuple[str, ...]:
        """All of them, in the order that they were learnt."""
        return tuple(self._learnt)

    def learn(self, value: Any, *, secret: bool = False, most: int = sys.maxsize) -> None:
        """Remember the text under each secret key in `value`, and in its URLs; with `secret`, all of its text."""
        for text in _secrets_in(value, secret, most):
            # A message may quote the secret with escapes, or a header's value without its scheme.
            bare = re.sub(r"(?i)^(bearer|basic|token) +", "", text)
            for form in {text, text.strip(), repr(text)[1:-1], bare}:
                if len(form) >= _SHORTEST and form not in ("True", "False", REDACTED):
                    self._add(form)

    def _add(self, text: str) -> None:
        with self._lock:
            alike = self._by_ending.setdefault(text[-_SHORTEST:], set())
            if text not in alike:
                alike.add(text)
                self._learnt.append(text)
                self.count += 1

    def scrub(self, text: str) -> str:
        """`text` without the known secrets, and without those in its own URLs."""
        if "://" in text:
            self.learn(text)
        if not self.count:
            return text
        with self._lock:
            # A loop may get a new token in every pass, so look through whichever is smaller.
            endings: Iterable[str] = self._by_ending
            if self.count > len(text):
                endings = self._by_ending.keys() & (text[at : at + _SHORTEST] for at in range(len(text)))
            present = [each for ending in endings for each in self._by_ending[ending] if each in text]
        for secret in sorted(present, key=_longest_first):
            text = text.replace(secret, REDACTED)
        return text

    def describe(self, error: BaseException) -> str:
        """An error's class and message, fit to be shown."""
        return self.scrub(describe(error))

    def redact(self, value: Any) -> Any:
        """A copy of `value`'s dicts, lists and tuples with every secret replaced. It learns from it first."""
        self.learn(value)
        return _Redactor(self).walk(value)


class _Redactor(Walker):
    unchanged = _NUMBERS

    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def key(self, key: Any) -> Any:
        return self.walk(key)

    def entry(self, key: Any, item: Any) -> Any:
        return REDACTED if type(key) is not int and hides(key, item) else self.walk(item)

    def leaf(self, value: Any) -> Any:
        if type(value) is bytes:
            for secret in sorted(self._secrets.texts, key=_longest_first):
                value = value.replace(secret.encode(errors="replace"), REDACTED.encode())
        return self._secrets.scrub(value) if isinstance(value, str) else value

    def array(self, value: Any) -> Any:
        if getattr(getattr(value, "dtype", None), "kind", "") in ("S", "U") and value.nbytes:
            import numpy as np

            if (hidden := self.walk(items := value.tolist())) != items:
                return np.array(hidden)
        return value

    def object(self, value: Any) -> Any:
        return value

    def mapping(self, value: Any, items: dict[Any, Any]) -> Any:
        return items if isinstance(value, Mapping) else super().mapping(value, items)


def _longest_first(text: str) -> tuple[int, str]:
    """One secret may lie inside another, and replacing it first would leave the rest of that one."""
    return -len(text), text


def hides(key: object, value: Any) -> bool:
    """Whether an entry is replaced whole. An unset secret, a reference to one or a flag (`has_token`) is not."""
    return is_secret_key(key) and not (
        value is None or isinstance(value, bool) or (isinstance(value, Mapping) and "$ref" in value)
    )
