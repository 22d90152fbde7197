"""When each camera frame of a run was taken, as opposed to handed on."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from gap_trace.reader import Slot, Trace, Visit
from gap_trace.reader.history import seconds_in
from gap_trace.reader.slots import digests_in


class Shot(NamedTuple):
    """The value in which some frames came into the run."""

    slot: Slot
    taken_at: float | None
    """None for frames that the run was given."""


class Frames:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._held: dict[Visit, list[Slot]] = {}
        self._shots: list[Shot] = []
        """Each is newer than those before it."""
        known: set[str | None] = set()
        for slot in sorted(trace.slots_with("rgb"), key=lambda slot: slot.at):
            if shot := self._shot_in(slot, known):
                self._shots.append(shot)
            known.update(filter(None, self.digests(slot)))
            self._held.setdefault(slot.visit, []).append(slot)

    def digests(self, slot: Slot) -> set[str | None]:
        return set(digests_in(slot, "rgb", self._trace))

    def held_by(self, visit: Visit) -> list[Slot]:
        return self._held.get(visit, [])

    def newest(self, at: float) -> Shot | None:
        position = bisect_right(self._shots, at, key=lambda shot: shot.slot.at)
        return self._shots[position - 1] if position else None

    def _shot_in(self, slot: Slot, known: set[str | None]) -> Shot | None:
        if slot.name.endswith(("inputs", "request")):
            return None if self._shots else Shot(slot, None)
        if slot.name.startswith("reads"):
            sampled_at = slot.event["detail"]["sampled_at"]
            taken_at = slot.at if sampled_at is None else seconds_in(sampled_at)
            is_older = self._shots and taken_at <= (self._shots[-1].taken_at or 0)
            return None if is_older else Shot(slot, taken_at)
        # A camera that sees a still scene gives the same pixels again, so a tool's frame is new unless it got it.
        if slot.name != "output" or self._trace.nodes[slot.visit.node].type == "tool":
            request = slot.name.replace("response", "request").replace("output", "inputs")
            given = (each for each in self.held_by(slot.visit)[-2:] if each.name == request)
            known = {digest for each in given for digest in self.digests(each) if digest}
        return None if self.digests(slot) <= known else Shot(slot, slot.at)
