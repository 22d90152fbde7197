"""Measuring contenders side by side."""

from __future__ import annotations

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import attrs

MOST_GROWTH = 13
"""What a job ten times the size may cost: ten times, and the noise between two timings."""
BLOCK_S = 0.001
"""How long a body that blocks does so."""
WORKERS = 8


@attrs.frozen
class Row:
    """One workload. Each value is a cost, so less is better, and ours is under the key `gap`."""

    workload: str
    unit: str
    values: dict[str, float]
    peer: str | None = None
    """Whom the target is against."""
    target: float | None = None
    """How many times less than the peer's our cost must be; with no peer, the most that it may be."""
    note: str = ""
    growth: dict[str, float] = attrs.field(factory=dict)
    """How many times the time and the memory of a job a tenth of the size it takes."""

    @property
    def ratio(self) -> float | None:
        return self.values[self.peer] / self.values["gap"] if self.peer else None

    @property
    def met(self) -> bool | None:
        if self.growth:
            return max(self.growth.values()) <= MOST_GROWTH
        if self.target is None:
            return None
        return self.values["gap"] <= self.target if self.ratio is None else self.ratio >= self.target


def race(
    contenders: Mapping[str, Callable[[], Any]], expected: Any, seconds: float = 1.0
) -> dict[str, float]:
    """The median seconds of each contender. They take turns, so that load falls on all alike.

    Each is called once first, to warm it. Every answer must equal `expected`.
    """
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for name, contender in contenders.items():
        _timed(name, contender, expected)
    turns = 5
    for _ in range(turns):
        for name, contender in contenders.items():
            gc.collect()
            until = time.perf_counter() + seconds / turns
            samples[name].append(_timed(name, contender, expected))
            while time.perf_counter() < until:
                samples[name].append(_timed(name, contender, expected))
    return {name: statistics.median(times) for name, times in samples.items()}


def overheads(contenders: Mapping[str, Callable[[], Any]], bodies: int) -> dict[str, float]:
    """The seconds that each takes beyond what bare threads need for as many bodies that block."""

    def share(_: object) -> int:
        for _ in range(bodies // WORKERS):
            time.sleep(BLOCK_S)
        return bodies // WORKERS

    with ThreadPoolExecutor(WORKERS) as pool:
        seconds = race({**contenders, "": lambda: sum(pool.map(share, range(WORKERS)))}, bodies, 2.0)
    bare_s = seconds.pop("")
    return {name: value - bare_s for name, value in seconds.items()}


def _timed(name: str, contender: Callable[[], Any], expected: Any) -> float:
    began = time.perf_counter()
    answer = contender()
    elapsed = time.perf_counter() - began
    if answer != expected:
        raise AssertionError(f"{name} answered {answer!r}, not {expected!r}")
    return elapsed


def scaled(seconds: Mapping[str, float], factor: float) -> dict[str, float]:
    return {name: value * factor for name, value in seconds.items()}


def peak_bytes(work: Callable[[], Any]) -> int:
    """The most that Python and numpy had allocated at once."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
