"""Keeping credentials out of traces, cassettes and logs, and leaving all else as it is.

A credential is known by its key or its format. A distinctive one is replaced wherever it occurs. One that is a plain
word or a number could be data anywhere else, so it is replaced only under such a key and in messages, and only if it
was *given*: by the environment, the inputs, the workflow or a call's arguments, and not by a result.
"""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import unquote, unquote_plus

from gap_core.errors import describe
from gap_core.values.credentials import NO_VALUE, RANDOM, SHORTEST, in_text, is_plain, rank
from gap_core.values.walk import Walker, entries, form_of

__all__ = ["Secrets"]

_in_short_text = lru_cache(maxsize=4096)(lambda text: tuple(in_text(text)))


class Secrets:
    """The credentials that one run knows of: those of the environment and of `given`, and those that it meets."""

    REDACTED = "<redacted>"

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

    def include(self, other: Secrets) -> None:
        with other._lock:
            texts = [each for alike in other._by_ending.values() for each in alike]
            words, names = other._words.copy(), other.given.copy()
        with self._lock:
            self.count += len(words - self._words)
            self._words |= words
            self.given = names | self.given
            for text in texts:
                self._add(text)

    def learn(self, value: Any, *, given: bool = False, most: int = sys.maxsize) -> None:
        """Remember the credentials among the first `most` entries of `value`, from the top down."""
        pending: list[tuple[Any, Any]] = [(None, value)]
        seen = set()
        for key, value in pending:  # It grows as it is read.
            if isinstance(value, str):
                self._learn_text(value, given)
            elif isinstance(value, bytes) and len(value) <= 2**13 and value.isascii():  # As in a request.
                self._learn_text(value.decode(), given)
            if rank(key) and isinstance(value, str | bytes | int) and not isinstance(value, bool):
                self._consider(
                    key, value.decode(errors="replace") if isinstance(value, bytes) else str(value), given
                )
            elif most > 0 and (id(value), key) not in seen:
                seen.add((id(value), key))
                parts = tuple(islice(_keyed_parts(key, value), most))
                most -= len(parts)
                pending += parts

    def _learn_text(self, text: str, given: bool) -> list[tuple[int, int]]:
        """Returns the spans of the plain words that are credentials there."""
        spans = []
        for key, counts_as_given, start, end in (_in_short_text if len(text) < 200 else in_text)(text):
            value = text[start:end]
            # An apostrophe may be its own, or close a quotation.
            for form in {value, value.partition("'")[0], unquote(value), unquote_plus(value)}:
                self._consider(key, form, given or counts_as_given)
            if value in self._words:
                spans.append((start, end))
        return spans

    def _consider(self, key: str, text: str, given: bool) -> None:
        if NO_VALUE.fullmatch(text):
            return
        is_sure, is_distinctive = rank(key) == "sure", not is_plain(text)
        if key.lower().endswith("cookie"):
            texts = re.findall(r"(?:^|=)([^=;\s]*)(?=;|$)", text)
            is_secret = bool(texts := list(filter(RANDOM.search, texts)))
        else:
            is_likely = RANDOM.search(text) or ((key.isupper() or key == "token") and is_distinctive)
            is_secret = is_distinctive if is_sure else bool(given and is_likely and text not in self._data)
            # A message may quote it with escapes, or a header's value without its scheme.
            texts = [text, text.strip(), repr(text)[1:-1], re.sub(r"(?i)^(bearer|basic|token) +", "", text)]
        with self._lock:
            if is_secret:
                for each in filter(lambda each: len(each) >= SHORTEST, texts):
                    self._add(each.encode(errors="surrogatepass"))
            elif not given:
                self._data.add(text)
            elif is_sure and text not in self._data and text not in self._words and key != "PWD":
                self._words.add(text)
                self.count += 1
            if self._starting and (is_secret or text in self._words):
                self.given.setdefault(key, text)

    def _add(self, text: bytes) -> None:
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

    def scrub(self, text: str, *, message: bool = False) -> str:
        """`text` without its credentials. A `message` is no data, so it loses the plain words among them too."""
        for start, end in reversed(self._learn_text(text, given=False)):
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
            present = [
                each for end in endings if end in data for each in self._by_ending[end] if each in data
            ]
        # One may lie inside another, and replacing it first would leave the rest of that one.
        for secret in sorted(present, key=lambda each: (-len(each), each)):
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
            is_random = rank(key) == "sure" and isinstance(item, str) and RANDOM.search(item)
            yield key if is_random else name, item
    elif form in ("sequence", "set") and (rank(key) or not set(map(type, value)) <= {float, int}):
        before = None
        for item in tuple(value):
            # As in a header's name and value, or a flag and its argument.
            is_named = (
                isinstance(before, str) and rank(before) and (len(value) == 2 or before.startswith("--"))
            )
            yield before if is_named else key, item
            before = item


class _Redactor(Walker):
    unchanged = Walker.unchanged - {str}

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
