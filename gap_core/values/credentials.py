"""What a credential looks like: its keys, its formats, and its places in a text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

SHORTEST = 6
_SURE_KEY = re.compile(
    r"(^|_)((api|secret|private|access|auth)_?keys?|pass(word|wd|phrase)s?|pwd|secrets?|auth(orization)?|credentials?"
    r"|(access|refresh|auth|api|id|bearer|session|oauth|hf|hub|github|gitlab|bot)_?tokens?)_?\d*$"
)
_DOUBTFUL_KEY = re.compile(r"(^|_)(token|cookie|sig|signature)$|._key$")
_DATA_KEY = re.compile(
    r"(page|next|continuation|action|cache|sort|primary|public|object|idempotency)_(token|key)$"
)
RANDOM = re.compile(r"(?<![A-Za-z\d])((?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{8}|[A-Za-z]{24})")
NO_VALUE = re.compile(r"\$?\{[\w.]*\}('\W*)?|(\w+ )?<redacted.*>|(?i:none|null|true|false|basic|bearer)|\W*")
_IN_TEXT = re.compile(
    r"://[^\s/:@]{0,200}:(?=(?P<password>[^\s/]{1,500})@)"
    r"|\b(?:Bearer +(?=[\w.~+/-]*\d)|(?=eyJ[\w-]{8,}\.eyJ|(?:sk-|hf_|gh[pos]_|AKIA)(?=[\w-]*[A-Z\d])[\w-]{16}))"
    r"(?P<issued>[\w.~+/=-]{8,})"
    r"""|(?<![\w%.-])(?P<key>[\w%.-]{1,100})(?:\\?["']? ?[=:](?!//) ?|(?<=\w) (?=[^\s-]))"""
    r"""(?=\\?(?P<quote>["'])(?P<quoted>[^"'\\\n]{1,500})|(?P<bare>[^\s&#"'<>][^\s&#"<>]{0,500}))"""
)

_Rank = Literal["sure", "doubtful", None]


@lru_cache(maxsize=4096)
def rank(key: object) -> _Rank:
    """Whether a key such as `api_key`, `hfToken` or `X-Api-Key` holds a credential, or only may."""
    if not isinstance(key, str) or len(key) > 100:
        return None
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[-. ]", "_", key).lower()
    if _SURE_KEY.search(words):
        return "sure"
    return "doubtful" if _DOUBTFUL_KEY.search(words) and not _DATA_KEY.search(words) else None


def is_plain(text: str) -> bool:
    """Whether it is short, a number, a path or ordinary words."""
    words = (each.isalpha() and each[1:] in (each[1:].lower(), each[1:].upper()) for each in text.split())
    is_prose = all(words) and not RANDOM.search(text)
    return len(text) < SHORTEST or is_prose or bool(re.fullmatch(r"[\d.]+|[~.]*/[\w./ @-]*", text))


def in_text(text: str) -> Iterator[tuple[str, bool, int, int]]:
    """What a URL, a command line, a header or JSON may hold: its key, whether it counts as given, and its span."""
    for found in _IN_TEXT.finditer(text):
        key, where = found["key"], found.lastgroup or ""
        if key is None:
            yield "password", True, *found.span(where)
            continue
        in_query, is_flag = text[found.start() - 1 : found.start()] in ("?", "&"), key.startswith("--")
        key = {"key": "url_key", "token": "access_token"}.get(key, unquote(key)) if in_query else key
        is_assigned = is_flag or "=" in found[0] or ":" in found[0]
        # Elsewhere, what has no quotes may well be prose, or the name of a variable.
        if (
            rank(key)
            and is_assigned
            and (in_query or is_flag or found["quote"] or RANDOM.match(found["bare"]))
        ):
            yield key, in_query or is_flag, *found.span(where)
