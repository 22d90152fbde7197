"""The cheapest of many candidates, without paying to judge them all."""

import heapq
import math
from collections.abc import Callable, Iterator

import numpy as np

from gap_manipulation.geometry import Array

_SLACK = 0.4


def cheapest_first(
    costs: Array, surcharge: Callable[[int], float], patience: int
) -> Iterator[tuple[float, int]]:
    """Each total cost with its index, roughly in order. An infinite cost rules a candidate out.

    The best so far is given once no other could be much better, or `patience` others in a row were not.
    It waits longer where there is much to gain.
    """
    judged: list[tuple[float, int]] = []
    waited = 0
    for index in costs.argsort(kind="stable")[: np.isfinite(costs).sum()].tolist():
        while judged and (
            (gain := judged[0][0] - costs[index]) <= _SLACK or waited >= patience * max(1, gain**2 / 2)
        ):
            waited //= 2
            yield heapq.heappop(judged)
        if math.isfinite(total := costs[index] + surcharge(index)):
            waited = waited + 1 if judged and total > judged[0][0] - _SLACK else 0
            heapq.heappush(judged, (total, index))
    yield from sorted(judged)
