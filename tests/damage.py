"""Damaging a JSON document, for tests of what reads it."""

import copy
import functools
import math
import operator

from hypothesis import strategies as st

REMOVED = ...
JUNK = (
    *(None, True, 0, -1, 1.5, 1e-300, 1e300, 10**400, math.nan, math.inf),
    *("", "1", "x", "../x", "\0", "\ud800", [], [0], ["x"], {}, {"x": 0}, REMOVED),
)


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def replaced(document, path, value):
    document = copy.deepcopy(document)
    container = functools.reduce(operator.getitem, path[:-1], document)
    if value is REMOVED:
        del container[path[-1]]
    else:
        container[path[-1]] = value
    return document


def damaged(document, *more_junk):
    """A strategy for the document with one value replaced or removed."""
    paths, junk = st.sampled_from(list(paths_in(document))), st.sampled_from([*JUNK, *more_junk])
    return st.builds(replaced, st.just(document), paths, junk)
