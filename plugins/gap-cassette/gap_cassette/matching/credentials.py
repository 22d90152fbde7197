"""Credentials that a result repeats. They are stored by name, so that a replay can put its own in their place."""

import re
from collections.abc import Callable
from typing import Any

from gap_core.values.secrets import Secrets
from gap_core.values.walk import Walker

_MARK = re.compile(r"<redacted:\w+>")


def _marks(secrets: Secrets) -> dict[str, str]:
    return {"<redacted:{}>".format(re.sub(r"\W", "_", key)): text for key, text in secrets.given.items()}


def stored(value: Any, secrets: Secrets) -> Any:
    """A copy of `value` with no credential in it."""
    marks = sorted(_marks(secrets).items(), key=lambda each: -len(each[1]))

    def named(key: Any, text: str) -> str:
        for mark, secret in marks:
            # A plain word is a credential only under a credential's key.
            if secret in text and (
                secrets.scrub(secret) != secret or (text == secret and secrets.hides(key, text))
            ):
                text = text.replace(secret, mark)
        return text

    return secrets.redact(_Texts(named).walk(value) if marks else value)


def restored(value: Any, secrets: Secrets) -> Any:
    """`value` with this run's credentials in the places that `stored` named."""
    marks = _marks(secrets)
    return _Texts(
        lambda key, text: _MARK.sub(lambda found: marks.get(found[0], Secrets.REDACTED), text)
    ).walk(value)


class _Texts(Walker):
    unchanged = Walker.unchanged - {str}

    def __init__(self, change: Callable[[Any, str], str]) -> None:
        super().__init__()
        self._change = change

    def entry(self, key: Any, item: Any) -> Any:
        if type(item) in (list, tuple) and Secrets.is_key(key):  # Such as a user's name and password.
            return type(item)(self.entry(key, each) for each in item)
        if type(item) is bytes:
            return self._change(key, item.decode()).encode(errors="replace") if item.isascii() else item
        return self._change(key, item) if type(item) is str else self.walk(item)

    def leaf(self, value: Any) -> Any:
        return self.entry(None, value) if type(value) in (str, bytes) else value
