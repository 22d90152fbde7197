"""The one clock of an export: the wall's, on which a simulated step lasts as long as it would on an arm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gap_trace.reader import Trace
from gap_trace.steps import Steps


class Clock:
    """`steps` has those of the run first, and then those of its child runs."""

    def __init__(self, steps: Mapping[Trace, Sequence[Steps]]) -> None:
        self._began_at = next(iter(steps)).started_at
        self.blocks = [block for own in steps.values() for block in own if block]
        # A child's steps may fall between any two of its parent's.
        times = _joined([block.times for block in self.blocks])
        order = np.argsort(times, kind="stable")
        self._times = times[order]
        self._block_numbers = self._for_each_step(range(len(self.blocks))).astype(int)[order]
        self._rows = _joined([np.arange(len(block)) for block in self.blocks]).astype(int)[order]

        wall_s = np.diff(self._times, prepend=self._times[:1])
        step_s = self._for_each_step([block.duration_s for block in self.blocks])[order]
        # Within one call the arm moves without a pause, however long the simulator and the monitors take.
        calls_so_far = np.searchsorted(_call_times(steps), self._times)
        in_one_call = np.diff(calls_so_far, prepend=-1) == 0
        stretch_s = np.where(in_one_call, step_s, np.maximum(step_s, wall_s)) - wall_s
        stretch_s *= self._for_each_step([block.simulated for block in self.blocks])[order]
        self._ahead_s = np.cumsum(stretch_s)

    def __len__(self) -> int:
        return len(self._times)

    def step(self, index: int) -> tuple[Steps, int, int]:
        """A step's block, its row in that, and its time in nanoseconds. Steps are numbered in time order."""
        at_ns = self._nanoseconds(self._times[index], self._ahead_s[index])
        return self.blocks[self._block_numbers[index]], self._rows[index], at_ns

    def at_ns(self, wall_time: float) -> int:
        after = int(np.searchsorted(self._times, wall_time))
        near = slice(max(after - 1, 0), after + 1)
        ahead_s = np.interp(wall_time, self._times[near], self._ahead_s[near]) if len(self) else 0.0
        return self._nanoseconds(wall_time, float(ahead_s))

    def when_arm_was_at(self, joints: Sequence[float], earliest: float, latest: float) -> float:
        """The first wall time, between two, at which the arm was nearest to these joint positions."""
        first, end = np.searchsorted(self._times, [earliest, latest], side="right")
        nearest = np.inf, earliest
        for index in range(max(first - 1, 0), end):
            column = self.blocks[self._block_numbers[index]].columns.get("joints")
            if column is not None and column.shape[1] == len(joints):
                off = np.abs(column[self._rows[index]] - np.array(joints, np.float32)).max()
                nearest = min(nearest, (off, max(self._times[index], earliest)))
        return nearest[1]

    def _for_each_step(self, of_blocks: Sequence[float]) -> NDArray[np.float64]:
        return np.repeat(np.array(of_blocks, float), [len(block) for block in self.blocks])

    def _nanoseconds(self, wall_time: float, ahead_s: float) -> int:
        # In whole microseconds, and from the run's start, as a float holds an epoch time no more exactly.
        microseconds = int(self._began_at * 1e6) + round((wall_time - self._began_at + ahead_s) * 1e6)
        return 1000 * max(microseconds, 0)


def _joined(arrays: Sequence[NDArray[np.generic]]) -> NDArray[np.float64]:
    return np.concatenate([np.empty(0), *arrays])


def _call_times(steps: Mapping[Trace, Sequence[Steps]]) -> list[float]:
    """When the visits that moved the arm began and ended their calls."""
    times = []
    for trace, blocks in steps.items():
        movers = {number for block in blocks for number in np.unique(block.visits).tolist()}
        for visit in trace.visits:
            if visit.id in movers:
                times += [visit.started_at, *(slot.at for slot in trace.slots(visit).values())]
    return sorted(times)
