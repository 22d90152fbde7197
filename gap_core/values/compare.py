"""Where two values differ."""

from collections.abc import Callable, Iterator
from typing import Any

__all__ = ["differences"]

Keys = tuple[Any, ...]


def differences(
    a: Any, b: Any, alike: Callable[[Keys, Any, Any], bool], absent: Any, at: Keys = ()
) -> Iterator[tuple[Keys, Any, Any]]:
    """The keys that lead to each pair of parts that differ, and those parts. `absent` stands for a missing one.

    `alike(keys, a, b)` is asked of every pair, from the top down. Where it says no of two dicts, or two
    lists of one length, their parts are compared in their place. A `Walker` reduces other values to those.
    """
    if alike(at, a, b):
        return
    if type(a) is type(b) and (type(a) is dict or (type(a) is list and len(a) == len(b))):
        ours, theirs = (each if type(each) is dict else dict(enumerate(each)) for each in (a, b))
        for key in ours | theirs:
            yield from differences(ours.get(key, absent), theirs.get(key, absent), alike, absent, (*at, key))
    else:
        yield at, a, b
