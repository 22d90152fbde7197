"""Where two recorded values differ."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any

import attrs

from gap_trace.model import Asset, Value

ABSENT = "<absent>"


@attrs.frozen
class Mismatch:
    where: str
    """As in `output.pose.position.x`."""
    a: Any
    b: Any
    remark: str = ""


@attrs.frozen
class Comparer:
    tolerance: float = 1e-6
    """Numbers agree if they are this close, absolutely or in proportion."""
    ignore: Collection[str] = ()
    """Keys that are left out, at any depth."""

    def in_values(self, a: Value, b: Value, where: str) -> Iterator[Mismatch]:
        yield from self.in_data(a.data, b.data, where)
        for one, other in self.paired_assets(a, b):
            if remark := self.remark_on(one, other):
                place = ".".join(map(str, [where, *(one.at or other.at or ())]))
                yield Mismatch(place, str(one.file or one.name), str(other.file or other.name), remark)

    def in_data(self, a: Any, b: Any, where: str) -> Iterator[Mismatch]:
        if type(a) is dict and type(b) is dict:
            for key in a | b:
                if key not in self.ignore:
                    yield from self.in_data(a.get(key, ABSENT), b.get(key, ABSENT), f"{where}.{key}")
        elif type(a) is list and type(b) is list:
            for index, pair in enumerate(zip(a, b, strict=False)):
                yield from self.in_data(*pair, f"{where}.{index}")
            if len(a) != len(b):
                yield Mismatch(where, len(a), len(b), "the length")
        elif not ((type(a) is type(b) and a == b) or self._are_close(a, b)):
            yield Mismatch(where, a, b)

    def _are_close(self, a: Any, b: Any) -> bool:
        """Two whole numbers never are: they are counts or ids, which are exact."""
        are_measures = {type(a), type(b)} in ({float}, {int, float}) and max(abs(a), abs(b)) < 1e308
        return are_measures and math.isclose(a, b, rel_tol=self.tolerance, abs_tol=self.tolerance)

    def paired_assets(self, a: Value, b: Value) -> Iterator[tuple[Asset, Asset]]:
        others = {asset.name: asset for asset in b.assets}
        for asset in a.assets:
            if asset.name in others and not any(key in self.ignore for key in asset.at or ()):
                yield asset, others[asset.name]

    def remark_on(self, a: Asset, b: Asset) -> str:
        """How two assets differ, or nothing if they agree."""
        if a.digest and a.digest == b.digest:
            return ""
        if not (a.file and b.file):
            return "their checksums differ" if a.digest and b.digest else ""
        ours, theirs = (each if type(each) is dict else {"": each} for each in (a.load(), b.load()))
        remarks = (self._arrays(ours.get(part), theirs.get(part), part) for part in ours | theirs)
        return next(filter(None, remarks), "")

    def _arrays(self, a: Any, b: Any, part: str) -> str:
        import numpy as np

        part = f"{part}: " if part else ""
        if a is None or b is None or a.shape != b.shape:
            return f"{part}the shapes differ"
        numeric = {a.dtype.kind, b.dtype.kind} <= set("biufc")
        if numeric and {a.dtype.kind, b.dtype.kind} & set("fc"):
            differing = ~np.isclose(a, b, rtol=self.tolerance, atol=self.tolerance, equal_nan=True)
        else:
            differing = a != b if numeric or a.dtype == b.dtype else np.ones(a.shape, bool)
        if not differing.any():
            return ""
        remark = f"{part}{np.count_nonzero(differing):,} of {a.size:,} elements differ"
        if numeric:
            gaps = np.abs(a[differing] * 1.0 - b[differing])
            remark += f", by up to {np.fmax.reduce(gaps):.4g}"
        return remark
