"""The values of a visit, with the pictures in them, and the image that each mask belongs over."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from gap_trace.reader import Asset, Details, Trace, Value, Visit
from gap_trace.viz.view import Json

LOOK_BACK_VISITS = 100
"""How far before a visit to look for camera frames."""
_MOST_BACKDROPS = 6


class Placed(NamedTuple):
    """An asset, and where in the trace it is."""

    visit: Visit
    slot: str
    number: int
    value: Value

    @property
    def asset(self) -> Asset:
        return self.value.assets[self.number]

    def beside(self, kind: str) -> set[str | None]:
        """The digests of the assets of `kind` that are in the same dict as this one."""
        home = self.asset.at and self.asset.at[:-1]
        return {a.digest for a in self.value.assets if a.kind == kind and a.at and a.at[:-1] == home} - {None}

    def shown(self) -> Json:
        asset = self.asset
        return {
            "key": f"{self.visit.id}/{self.slot}/{self.number}",
            "kind": asset.kind,
            "label": label_of(asset, self.value),
            "visit": self.visit.id,
        }


def slots_of(details: Details) -> dict[str, Value]:
    """Each value of a visit, in the order that they came, under a name that stays as a live run goes on."""
    slots = {"inputs": details.inputs, "request": details.request}
    slots |= {f"reads.{index}": read.value for index, read in enumerate(details.stream_reads)}
    for index, call in enumerate(details.calls):
        slots |= {f"calls.{index}.request": call.request, f"calls.{index}.response": call.response}
    slots["output"] = details.output
    return {slot: value for slot, value in slots.items() if value}


def label_of(asset: Asset, value: Value) -> str:
    """The way down to an asset, with a camera's name in place of its index."""
    if asset.at is None:
        return asset.name.partition("_")[2].rpartition("_")[0] or asset.kind
    data: Any = value.data
    parts = []
    for key in asset.at:
        try:
            data = data[key]
        except (LookupError, TypeError):
            data = None
        named = isinstance(key, int) and isinstance(data, dict) and isinstance(data.get("name"), str)
        parts.append(data["name"] if named else str(key))
    return ".".join(parts) or asset.kind


class Contents:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.details = lru_cache(maxsize=8)(trace.details)
        self.slots = lru_cache(maxsize=8)(lambda visit: slots_of(self.details(visit)))
        self._frames = lru_cache(maxsize=4 * LOOK_BACK_VISITS)(self._read_frames)

    def shown(self, visit: Visit) -> dict[str, Json]:
        from gap_trace.viz.pictures import size_of

        sized, shown, frames = cache(size_of), {}, self._frames(visit)
        for slot, value in self.slots(visit).items():
            own, pictures = _frames_in(visit, slot, value), []
            frames = own or frames
            for placed in _placed(visit, slot, value):
                pictures.append(placed.shown())
                if placed.asset.kind == "mask" and (size := sized(placed.asset)):
                    near = frames or self._earlier_frames(visit)
                    fitting = [frame for frame in near if sized(frame.asset) == size]
                    pictures[-1]["over"] = [frame.shown() for frame in _likeliest(placed, fitting)]
            shown[slot] = {"data": value.data, "pictures": pictures}
        return shown

    def last_seen(self, visit: Visit) -> list[Json]:
        """The newest camera frames that the run had, for a visit whose inputs and output show none."""
        frames = self._frames(visit) or self._earlier_frames(visit)
        in_view = frames and frames[0].visit is visit and frames[0].slot in ("inputs", "request", "output")
        return [] if in_view else [frame.shown() for frame in frames]

    def _read_frames(self, visit: Visit) -> list[Placed]:
        """The colour images in the last of a visit's values that has any."""
        found = (_frames_in(visit, slot, value) for slot, value in reversed(self.slots(visit).items()))
        return next(filter(None, found), [])

    @cached_property
    def _positions(self) -> dict[Visit, int]:
        return {visit: position for position, visit in enumerate(self._trace.visits)}

    def _earlier_frames(self, visit: Visit) -> list[Placed]:
        position = self._positions[visit]
        earlier = reversed(self._trace.visits[max(0, position - LOOK_BACK_VISITS) : position])
        # One that was still running may have seen its frames afterwards.
        done = (each for each in earlier if (each.finished_at or float("inf")) <= visit.started_at)
        return next(filter(None, map(self._frames, done)), [])


def _placed(visit: Visit, slot: str, value: Value) -> Iterator[Placed]:
    return (Placed(visit, slot, number, value) for number in range(len(value.assets)))


def _frames_in(visit: Visit, slot: str, value: Value) -> list[Placed]:
    return [placed for placed in _placed(visit, slot, value) if placed.asset.kind == "rgb"]


def _likeliest(mask: Placed, frames: list[Placed]) -> list[Placed]:
    """The image beside the mask, or that of the camera whose depth is beside it; otherwise all that fit."""
    own_images, own_depths = mask.beside("rgb"), mask.beside("depth")
    sure = [each for each in frames if each.asset.digest in own_images or each.beside("depth") & own_depths]
    return (sure or frames)[:_MOST_BACKDROPS]
