"""Where two recorded values differ, and which of their parts cannot be compared."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_core.values.secrets import Secrets
from gap_trace.layout import CLASS_KEY, NOT_RECORDED, Keys, way_to
from gap_trace.model import Asset, Value

ABSENT = "<absent>"

_SUMMARY = re.compile(r"<ndarray shape=\((?!(\d+, )*0\b).*>|<bytes len=[1-9]\d*>")
"""What stands for an array or bytes that are not empty."""
_CUT = re.compile(r"<nested too deep>|<int bits=\d+>")
_LARGEST_SCALE = 1000
"""The tolerance grows with a number's size only this far. One part in a million of an epoch time is half an hour."""
_ROUNDING = 1e-15
_TYPE_NAME = re.compile(r"<(?!absent>|redacted>)[\w.]+( object at \w+)?>")


@attrs.frozen
class Mismatch:
    where: str
    """As in `output.pose.position.x`."""
    a: Any
    b: Any
    remark: str = ""
    compared: bool = attrs.field(default=True, kw_only=True)
    """If not, nothing is known of whether they differ, and `remark` says why."""


def not_compared(where: str, why: str) -> Mismatch:
    return Mismatch(where, None, None, why, compared=False)


@attrs.frozen
class Comparer:
    tolerance: float = 1e-6
    """Numbers agree if they are this close, absolutely or in proportion."""
    ignore: Collection[str] = ()
    """Keys that are left out, at any depth."""
    older_format: bool = False
    """Whether GaP or format 1 wrote either value. They name no classes, and keep only the type of most objects."""

    def in_values(self, a: Value | None, b: Value | None, where: str) -> Iterator[Mismatch]:
        if a is None or b is None:
            yield not_compared(where, "a trace lacks it")
            return
        yield from self.in_data(a, b, where)
        for one, other in self.paired_assets(a, b):
            if found := self.in_assets(one, other, _spelled(where, one.at or other.at or ())):
                yield found

    def in_data(self, a: Value, b: Value, where: str) -> Iterator[Mismatch]:
        """In their JSON alone."""
        in_assets = {_place_of(one, other) for one, other in self.paired_assets(a, b)}
        for at, x, y in self._unsettled(a.data, b.data, ()):
            place = _spelled(where, at)
            if why := self._why_unknown(x) or self._why_unknown(y):
                yield not_compared(place, why)
            elif type(x) is list and type(y) is list:
                yield Mismatch(place, len(x), len(y), "the length")
            elif type(x) is not str or x != y:
                yield Mismatch(place, x, y)
            elif Secrets.REDACTED in x:
                yield not_compared(place, "it holds a secret")
            elif in_assets.isdisjoint(_asset_places(a, at)):
                yield not_compared(place, "a trace has only its size")

    def _unsettled(self, a: Any, b: Any, at: Keys) -> Iterator[tuple[Keys, Any, Any]]:
        """The parts that differ, and those whose text stands for something else."""
        if type(a) is dict and type(b) is dict:
            for key in a | b:
                if key not in self.ignore and not (key == CLASS_KEY and self.older_format):
                    yield from self._unsettled(a.get(key, ABSENT), b.get(key, ABSENT), (*at, key))
        elif type(a) is list and type(b) is list:
            for index, (x, y) in enumerate(zip(a, b, strict=False)):
                yield from self._unsettled(x, y, (*at, index))
            if len(a) != len(b):
                yield at, a, b
        elif type(a) is str:
            if a != b or Secrets.REDACTED in a or _SUMMARY.fullmatch(a) or self._why_unknown(a):
                yield at, a, b
        elif not ((type(a) is type(b) and a == b) or self._are_close(a, b)):
            yield at, a, b

    def _why_unknown(self, part: Any) -> str | None:
        if type(part) is not str or not part.startswith("<"):
            return None
        is_lost = part.startswith(NOT_RECORDED) or _CUT.fullmatch(part)
        return (
            f"a trace has only {part}"
            if is_lost or (self.older_format and _TYPE_NAME.fullmatch(part))
            else None
        )

    def _are_close(self, a: Any, b: Any) -> bool:
        """Two whole numbers never are: they are counts or ids, which are exact."""
        are_measures = {type(a), type(b)} in ({float}, {int, float}) and max(abs(a), abs(b)) < 1e308
        return are_measures and abs(a - b) <= self._allowed(max(abs(a), abs(b)))

    def _allowed(self, size: float) -> float:
        return self.tolerance * min(max(size, 1), _LARGEST_SCALE) + _ROUNDING * size

    def paired_assets(self, a: Value, b: Value) -> Iterator[tuple[Asset, Asset]]:
        others = {asset.name: asset for asset in b.assets}
        for asset in a.assets:
            if asset.name in others and not any(key in self.ignore for key in asset.at or ()):
                yield asset, others[asset.name]

    def in_assets(self, a: Asset, b: Asset, where: str) -> Mismatch | None:
        try:
            return self._in_assets(a, b, where)
        except BadInput as fault:
            return not_compared(where, str(fault))

    def _in_assets(self, a: Asset, b: Asset, where: str) -> Mismatch | None:
        if a.digest and a.digest == b.digest:
            return None
        if not (a.file and b.file):
            if not (a.digest and b.digest):
                return not_compared(where, "a trace lacks its file")
            remark = "their checksums differ" + (", and a file was thinned" if a.thinned or b.thinned else "")
        elif a.kind == "bytes":
            # Their files may look alike, as secrets are taken out of those.
            if not (a.digest and b.digest) and a.load() == b.load():
                return None
            remark = "the bytes differ"
        else:
            ours, theirs = (each if type(each) is dict else {"": each} for each in (a.load(), b.load()))
            remarks = (self._arrays(ours.get(part), theirs.get(part), part) for part in ours | theirs)
            remark = next(filter(None, remarks), "")
        return Mismatch(where, str(a.file or a.name), str(b.file or b.name), remark) if remark else None

    def _arrays(self, a: Any, b: Any, part: str) -> str:
        import numpy as np

        part = f"{part}: " if part else ""
        if a is None or b is None or a.shape != b.shape:
            return f"{part}the shapes differ"
        numeric = {a.dtype.kind, b.dtype.kind} <= set("biufc")
        if numeric and {a.dtype.kind, b.dtype.kind} & set("fc"):
            sizes = np.nan_to_num(np.abs(b * 1.0), posinf=0)
            allowed = self.tolerance * np.clip(sizes, 1, _LARGEST_SCALE) + _ROUNDING * sizes
            differing = ~np.isclose(a, b, rtol=0, atol=allowed, equal_nan=True)
        else:
            differing = a != b if numeric or a.dtype == b.dtype else np.ones(a.shape, bool)
        if not differing.any():
            return ""
        remark = f"{part}{np.count_nonzero(differing):,} of {a.size:,} elements differ"
        if numeric:
            gaps = np.abs(a[differing] * 1.0 - b[differing])
            remark += f", by up to {np.fmax.reduce(gaps):.4g}"
        return remark


def _spelled(where: str, at: Keys) -> str:
    return ".".join(map(str, [where, *at]))


def _place_of(a: Asset, b: Asset) -> Keys | str:
    """Their keys, or else the middle of their name: GaP tells in no other way where an asset is."""
    at = b.at if a.at is None else a.at
    return a.name.partition("_")[2].rpartition("_")[0] if at is None else at


def _asset_places(value: Value, at: Keys) -> Iterator[Keys | str]:
    """Where the asset of the array at `at` would be: there, or at the cloud that it is a part of."""
    for place in (at, at[:-1]) if at and at[-1] in ("points", "colors") else (at,):
        yield place
        yield "_".join(way_to(value.data, place))
