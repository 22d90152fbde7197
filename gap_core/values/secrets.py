"""Keeping credentials out of traces, cassettes and logs, and leaving all else as it is.

A credential is known by its key or its format. A distinctive one is replaced wherever it occurs. One that is a plain
word or a number could be data anywhere else, so it is replaced only under such a key and in messages, and only if it
was *given*: by the environment, the inputs, the workflow or a call's arguments, and not by a result.
"""

import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Literal
from urllib.parse import unquote, unquote_plus

from gap_core.errors import describe
from gap_core.values.credentials import NO_VALUE, SHORTEST, UNUSUAL, in_text, is_plain, looks_random, rank
from gap_core.values.walk import Walker, entries, form_of

__all__ = ["Secrets"]

_Origin = Literal["given", "result", "code", "unknown"]
_STATUS = re.compile(r"(\w*auth(orization)?|secrets?|credentials?)=([a-z]{1,15}\d{0,2}([_-]|$))+")
_NO_TEXT = Walker.unchanged - {str}
_in_short_text = lru_cache(maxsize=4096)(lambda text: tuple(in_text(text)))


class Secrets:
    """The credentials that one run knows of: those of the environment and of `given`, and those that it meets."""

    REDACTED = "<redacted>"
    looks_random = staticmethod(looks_random)

    def __init__(self, *given: Any) -> None:
        self.count = 0
        """How many there are. If it has grown, what was scrubbed before may hold one of the new ones."""
        self._by_ending: dict[bytes, set[bytes]] = {}
        self._words: set[str] = set()
        self._data: set[str] = set()
        """What a result held under a credential's key, and is data also when it is passed on."""
        self.given: dict[str, str] = {}
        """Those that were known from the start, by their keys."""
        self._lock = threading.RLock()
        self._starting = True
        self.learn([dict(os.environ), *given], given=True)
        self._starting = False

    @staticmethod
    def is_key(key: object) -> bool:
        """Whether what lies under this key may be a credential."""
        return rank(key) is not None

    def include(self, other: "Secrets") -> None:
        with other._lock:
            texts, words, names = set().union(*other._by_ending.values()), other._words.copy(), other.given
        with self._lock:
            self.count += len(words - self._words)
            self._words |= words
            self.given = names | self.given
            self._add(texts)

    def learn(self, value: Any, *, given: bool = False, most: int = sys.maxsize) -> None:
        """Remember the credentials among the first `most` entries of `value`, from the top down."""
        if (
            type(value) is dict
            and _NO_TEXT.issuperset(map(type, value.values()))
            and not any(map(rank, value))
        ):
            return
        pending: list[tuple[Any, Any]] = [(None, value)]
        seen = set()
        origin: _Origin = "given" if given else "result"
        for key, value in pending:  # It grows as it is read.
            if isinstance(value, bytes) and (rank(key) or (len(value) <= 2**13 and value.isascii())):
                value = value.decode(errors="replace")
            if isinstance(value, str):
                self._learn_text(value, origin)
            if rank(key) and isinstance(value, str | int):
                self._consider(key, str(value), origin)
            elif most > 0 and (id(value), key) not in seen:
                seen.add((id(value), key))
                parts = tuple(islice(_keyed_parts(key, value), most))
                most -= len(parts)
                pending += parts

    def _learn_text(self, text: str, origin: _Origin) -> list[tuple[int, int]]:
        """Returns the spans of the plain words that are credentials there."""
        spans = []
        for key, counts_as_given, start, end in (_in_short_text if len(text) < 200 else in_text)(text):
            value = text[start:end]
            # An apostrophe may be its own, or close a quotation.
            for form in {value, value.partition("'")[0], unquote(value), unquote_plus(value)}:
                self._consider(key, form, "given" if counts_as_given else origin)
            if value in self._words:
                spans.append((start, end))
        return spans

    def _consider(self, key: str, text: str, origin: _Origin) -> None:
        if NO_VALUE.fullmatch(text):
            return
        is_sure, is_own = rank(key) == "sure", origin in ("given", "code") and text not in self._data
        is_given = is_own and origin == "given"
        is_status = not is_given and _STATUS.fullmatch(f"{key}={text}")  # Such as {"auth": "not_required"}.
        # A message may quote it with escapes, or a header's value without its scheme.
        texts = [text, text.strip(), repr(text)[1:-1], re.sub(r"(?i)^(bearer|basic|token) +", "", text)]
        if key.lower().endswith("cookie"):
            texts = list(filter(UNUSUAL.search, re.findall(r"(?:^|=)([^=;\s]*)(?=;|$)", text)))
        elif (is_status or is_plain(text)) if is_sure else not (is_own and looks_random(text)):
            texts = []
        with self._lock:
            if texts:
                self._add(each.encode(errors="surrogatepass") for each in texts if len(each) >= SHORTEST)
            elif origin == "result":
                self._data.add(text)
            elif is_sure and is_given and text not in self._words and key != "PWD":
                self._words.add(text)
                self.count += 1
            if self._starting and (texts or text in self._words):
                self.given.setdefault(key, text)

    def _add(self, texts: Iterable[bytes]) -> None:
        for text in texts:
            alike = self._by_ending.setdefault(text[-SHORTEST:], set())
            self.count += text not in alike
            alike.add(text)

    def hides(self, key: object, value: Any) -> bool:
        """Learn from an entry, and say whether it is replaced whole, as a plain word that is a credential."""
        if type(key) is not str or not rank(key):
            return False
        self.learn({key: value})
        items = value if isinstance(value, list | tuple) else [value]
        return any(type(item) in (str, int) and str(item) in self._words for item in items)

    def scrub(self, text: str, *, message: bool = False, code: bool = False) -> str:
        """`text` without its credentials. A `message` is no data, so it loses the plain words among them too."""
        for start, end in reversed(self._learn_text(text, "code" if code else "unknown")):
            text = text[:start] + self.REDACTED + text[end:]
        if self._by_ending and len(text) >= SHORTEST:
            text = self.scrub_bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")
        for word in sorted(self._words.copy(), key=len, reverse=True) if message else ():
            text = re.sub(rf"(?<![\w<]){re.escape(word)}(?!\w)", self.REDACTED, text)
        return text

    def scrub_bytes(self, data: bytes) -> bytes:
        with self._lock:
            endings: Iterable[bytes] = self._by_ending
            if len(self._by_ending) > 100:  # A loop may get a new one in every pass.
                endings = self._by_ending.keys() & (data[at : at + SHORTEST] for at in range(len(data)))
            candidates = [each for end in endings if end in data for each in self._by_ending[end]]
        # One may lie inside another, and replacing it first would leave the rest of that one.
        for secret in sorted(candidates, key=lambda each: (-len(each), each)):
            data = data.replace(secret, self.REDACTED.encode())
        return data

    def describe(self, error: BaseException) -> str:
        """An error's class and message, fit to be shown."""
        return self.scrub(describe(error), message=True)

    def redact(self, value: Any, *, message: bool = False) -> Any:
        """A copy of `value` without its credentials."""
        self.learn(value)
        return _Redactor(self, message).walk(value)


def _keyed_parts(key: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """The parts of a container that may lead to a credential, each with the key that says what it is."""
    form = form_of(type(value))  # type: ignore[arg-type]
    if form == "mapping" and not isinstance(value, dict):  # Reading one, such as an .npz file, may be slow.
        yield from ((name, value[name]) for name in value if rank(name))
    elif form in ("mapping", "record") or hasattr(value, "_fields"):
        # Under a credential's key, what looks random is one whatever its own key.
        for name, item in entries(value, form):
            is_random = rank(key) == "sure" and isinstance(item, str) and UNUSUAL.search(item)
            yield key if is_random else name, item
    elif form in ("sequence", "set") and (rank(key) or not set(map(type, value)) <= {float, int}):
        items = tuple(value)
        is_login = len(items) == 2 and str(key).lower().endswith("auth")  # A user's name, and a password.
        for before, item in zip((None, *items), items, strict=False):
            # As in a header's name and value, or a flag and its argument.
            if isinstance(before, str) and rank(before) and (len(items) == 2 or before.startswith("--")):
                yield before, item
            elif not (is_login and before is None and isinstance(item, str) and not looks_random(item)):
                yield key, item


class _Redactor(Walker):
    unchanged = _NO_TEXT

    def __init__(self, secrets: Secrets, message: bool) -> None:
        super().__init__()
        self._secrets, self._message = secrets, message

    def key(self, key: Any) -> Any:
        return self.walk(key)

    def entry(self, key: Any, item: Any) -> Any:
        return Secrets.REDACTED if self._secrets.hides(key, item) else self.walk(item)

    def leaf(self, value: Any) -> Any:
        if type(value) is bytes:
            return self._secrets.scrub_bytes(value)
        return self._secrets.scrub(value, message=self._message) if type(value) is str else value

    def array(self, value: Any) -> Any:
        if getattr(getattr(value, "dtype", None), "kind", "") in ("S", "U") and value.nbytes:
            import numpy as np

            if (changed := self.walk(items := value.tolist())) != items:
                return np.array(changed)
        return value

    def object(self, value: Any) -> Any:
        return value
