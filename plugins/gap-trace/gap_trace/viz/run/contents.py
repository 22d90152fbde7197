"""A visit's values with the pictures in them, the image that a mask belongs over, and what the cameras last saw."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import NamedTuple

from gap_core.errors import BadInput
from gap_trace.layout import way_to
from gap_trace.reader import Asset, Slot, Trace, Value, Visit
from gap_trace.viz.run.frames import Frames
from gap_trace.viz.views.base import Json

_MOST_BACKDROPS = 6
_ON_SHOW = ("inputs", "request", "output")


class Placed(NamedTuple):
    """An asset, and where in the trace it is."""

    slot: Slot
    value: Value
    number: int

    @property
    def asset(self) -> Asset:
        return self.value.assets[self.number]

    def beside(self, kind: str) -> set[str | None]:
        """The digests of the assets of `kind` that are in the same dict as this one."""
        home = self.asset.at and self.asset.at[:-1]
        return {a.digest for a in self.value.assets if a.kind == kind and a.at and a.at[:-1] == home} - {None}

    def shown(self) -> Json:
        return {
            "key": f"{self.slot.visit.id}/{self.slot.name}/{self.number}",
            "kind": self.asset.kind,
            "label": label_of(self.asset, self.value),
        }


def label_of(asset: Asset, value: Value) -> str:
    """The way down to an asset, with a camera's name in place of its index."""
    if asset.at is None:
        return asset.name.partition("_")[2].rpartition("_")[0] or asset.kind
    return ".".join(way_to(value.data, asset.at)) or asset.kind


class Contents:
    """Values are read one at a time: a stream's visit may have an hour of them."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.slots = lru_cache(maxsize=16)(trace.slots)
        self.value = lru_cache(maxsize=32)(trace.value)

    def shown(self, visit: Visit, name: str) -> Json | None:
        """A damaged value gives its `fault`, and spoils no other."""
        slot = self.slots(visit).get(name)
        try:
            if slot is None or (value := self.value(slot)) is None:
                return None
        except BadInput as fault:
            return {"data": None, "pictures": [], "fault": str(fault)}
        return {"data": value.data, "pictures": [self._picture(placed) for placed in self._placed(slot)]}

    def asset(self, visit: int, slot: str, number: int) -> Asset:
        """The one that a picture's key names."""
        asset = self._placed(self.slots(self._trace.visit(visit))[slot])[number].asset
        if asset.file is None:
            self.value.cache_clear()  # A run in progress writes an asset some time after its event.
        return asset

    def last_seen(self, visit: Visit) -> Json | None:
        """The newest camera frames that the run had as a visit ended, less those in its inputs and output."""
        shot = self._cameras.newest(visit.finished_at or self._trace.last_event_at)
        if shot is None or (shot.slot.visit is visit and shot.slot.name in _ON_SHOW):
            return None
        own = (slot for slot in self._cameras.held_by(visit) if slot.name in _ON_SHOW)
        on_show = {digest for slot in own for digest in self._cameras.digests(slot) if digest}
        return {
            "pictures": [
                each.shown() for each in self._frames(shot.slot) if each.asset.digest not in on_show
            ],
            "visit": shot.slot.visit.id,
            "stream": shot.slot.event["detail"].get("stream"),
            "at": shot.taken_at and shot.taken_at - self._trace.started_at,
        }

    @cached_property
    def _cameras(self) -> Frames:
        return Frames(self._trace)

    def _placed(self, slot: Slot) -> list[Placed]:
        try:
            value = self.value(slot)
        except BadInput:  # `shown` says so, where the value itself is on show.
            return []
        return [Placed(slot, value, number) for number in range(len(value.assets))] if value else []

    def _frames(self, slot: Slot | None) -> list[Placed]:
        return [placed for placed in self._placed(slot) if placed.asset.kind == "rgb"] if slot else []

    def _picture(self, placed: Placed) -> Json:
        return placed.shown() | ({"over": self._backdrops(placed)} if placed.asset.kind == "mask" else {})

    def _backdrops(self, mask: Placed) -> list[Json]:
        """Of the nearest frames, the one beside the mask or beside its depth; otherwise all of its size."""
        from gap_trace.viz.run.pictures import size_of

        own = [slot for slot in self._cameras.held_by(mask.slot.visit) if slot.at <= mask.slot.at]
        shot = self._cameras.newest(mask.slot.at)
        nearest = own[-1] if own else shot.slot if shot else None
        size, images, depths = size_of(mask.asset), mask.beside("rgb"), mask.beside("depth")
        fitting = [
            each for each in self._frames(mask.slot) or self._frames(nearest) if size_of(each.asset) == size
        ]
        sure = [each for each in fitting if each.asset.digest in images or each.beside("depth") & depths]
        return [frame.shown() for frame in (sure or fitting)[:_MOST_BACKDROPS]]
