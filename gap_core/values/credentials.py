"""What a credential looks like: its keys, its formats, and its places in a text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

SHORTEST = 6
_SURE_KEY = re.compile(
    r"(pass(word|wd|phrase)s?|(^|_)((api|secret|private|access|auth)_?keys?|pwd|secrets?|auth(orization)?|credentials?"
    r"|(access|refresh|auth|api|id|bearer|session|oauth|hf|hub|github|gitlab|bot)_?tokens?"
    r"|(db|user|admin|login|robot|ssh|smtp)_?(pass|pw)))_?\d*$"
)
_DOUBTFUL_KEY = re.compile(r"(^|_)(token|key|pass|pw|cookie|sig|signature|webhook(_url)?)$")
_DATA_KEY = re.compile(r"(page|next|continuation|action|cache|sort|primary|public|object|idempotency)_[^_]+$")
UNUSUAL = re.compile(r"(?<![A-Za-z\d])((?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{8}|[A-Za-z]{24})")
NO_VALUE = re.compile(r"\$?\{[\w.]*\}('\W*)?|(\w+ )?<redacted.*>|(?i:none|null|true|false|basic|bearer)|\W*")
_IN_TEXT = re.compile(
    r"://[^\s/:@]{0,200}:(?=(?P<password>[^\s/]{1,500})@)"
    r"|\b(?:Bearer +(?=[\w.~+/-]*\d)|(?=eyJ[\w-]{8,}\.eyJ|(?:sk-|hf_|gh[pos]_|AKIA)(?=[\w-]*[A-Z\d])[\w-]{16}))"
    r"(?P<issued>[\w.~+/=-]{8,})"
    r"""|(?<![\w%.-])(?P<key>[\w%.-]{1,100})(?:\\?["']? ?[=:](?!//) ?|(?<=\w) (?=[^\s-]))"""
    r"""(?=\\?(?P<quote>["'])(?P<quoted>[^"'\\\n]{1,500})|(?P<bare>[^\s&#"'<>][^\s&#"<>]{0,500}))"""
)


@lru_cache(maxsize=4096)
def rank(key: object) -> Literal["sure", "doubtful", None]:
    """Whether a key such as `api_key`, `hfToken` or `X-Api-Key` holds a credential, or only may."""
    if not isinstance(key, str) or len(key) > 100:
        return None
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[-. ]", "_", key).lower()
    is_doubtful = _DOUBTFUL_KEY.search(words) and not _DATA_KEY.search(words)
    return "sure" if _SURE_KEY.search(words) else "doubtful" if is_doubtful else None


def is_plain(text: str) -> bool:
    """Whether it is short, a number, a path or ordinary words."""
    words = (each.isalpha() and each[1:] in (each[1:].lower(), each[1:].upper()) for each in text.split())
    is_prose = all(words) and not UNUSUAL.search(text)
    return len(text) < SHORTEST or is_prose or bool(re.fullmatch(r"[\d.]+|[~.]*/[\w./ @-]*", text))


def looks_random(text: str) -> bool:
    """Whether a part of it is long, hexadecimal or in many pieces, as no part of `wrist_camera01` is."""
    for part in re.findall(r"[A-Za-z\d]{8,}", text):
        pieces = len(re.findall(r"[A-Z][a-z]*|[a-z]+|\d+", part.lower() if part.isupper() else part))
        is_dense = pieces >= 5 or len(part) >= 16 or re.fullmatch(r"(?i)[a-f\d]{10,}", part)
        if pieces >= 8 or (is_dense and UNUSUAL.match(part)):
            return True
    return False


def in_text(text: str) -> Iterator[tuple[str, bool, int, int]]:
    """What a URL, a command line, a header or JSON may hold: its key, whether it counts as given, and its span."""
    for found in _IN_TEXT.finditer(text):
        key, where = found["key"], found.lastgroup or ""
        if key is None:
            yield "password", True, *found.span(where)
            continue
        in_query, is_flag = text[found.start() - 1 : found.start()] in ("?", "&"), key.startswith("--")
        key = "access_token" if in_query and key == "token" else unquote(key)
        is_assigned = is_flag or "=" in found[0] or ":" in found[0]
        # Elsewhere, what has no quotes may well be prose, or the name of a variable.
        is_value = in_query or is_flag or found["quote"] or UNUSUAL.match(found["bare"])
        if is_assigned and is_value and rank(key):
            yield key, in_query or is_flag, *found.span(where)
