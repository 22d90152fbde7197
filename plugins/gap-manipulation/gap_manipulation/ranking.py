"""The cheapest of many candidates, without paying to judge them all."""

import heapq
import math
from collections.abc import Callable, Iterator

import numpy as np

from gap_manipulation.geometry import Array


def cheapest_first(
    costs: Array, surcharge: Callable[[int], float], slack: float
) -> Iterator[tuple[float, int]]:
    """Each total cost with its index, in order to within `slack`. An infinite cost rules a candidate out."""
    judged: list[tuple[float, int]] = []
    for index in costs.argsort(kind="stable")[: np.isfinite(costs).sum()].tolist():
        while judged and judged[0][0] <= costs[index] + slack:
            yield heapq.heappop(judged)
        if math.isfinite(total := costs[index] + surcharge(index)):
            heapq.heappush(judged, (total, index))
    yield from sorted(judged)
