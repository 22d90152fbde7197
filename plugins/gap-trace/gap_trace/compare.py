"""Where two recorded values first differ."""

from __future__ import annotations

import math
from collections.abc import Collection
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

    def values(self, a: Value | None, b: Value | None, where: str) -> Mismatch | None:
        """A value that one of the traces does not hold is no difference."""
        if a is None or b is None:
            return None
        others = {asset.name: asset for asset in b.assets}
        pairs = (
            (asset, others[asset.name])
            for asset in a.assets
            if asset.name in others and not any(key in self.ignore for key in asset.at or ())
        )
        return self.data(a.data, b.data, where) or next(
            filter(None, (self._assets(*p, where) for p in pairs)), None
        )

    def data(self, a: Any, b: Any, where: str) -> Mismatch | None:
        if type(a) is dict and type(b) is dict:
            for key in a | b:
                if key not in self.ignore and (
                    found := self.data(a.get(key, ABSENT), b.get(key, ABSENT), f"{where}.{key}")
                ):
                    return found
            return None
        if type(a) is list and type(b) is list:
            for index, pair in enumerate(zip(a, b, strict=False)):
                if found := self.data(*pair, f"{where}.{index}"):
                    return found
            return None if len(a) == len(b) else Mismatch(where, len(a), len(b), "the length")
        if type(a) is type(b) and a == b:
            return None
        # Two whole numbers are counts or ids, which are exact.
        if {type(a), type(b)} in ({float}, {int, float}) and max(abs(a), abs(b)) < 1e308:
            close = math.isclose(a, b, rel_tol=self.tolerance, abs_tol=self.tolerance)
            return None if close else Mismatch(where, a, b)
        return Mismatch(where, a, b)

    def _assets(self, a: Asset, b: Asset, where: str) -> Mismatch | None:
        if a.digest and a.digest == b.digest:
            return None
        where = ".".join(map(str, [where, *(a.at or b.at or ())]))
        if a.file and b.file:
            ours, theirs = (each if type(each) is dict else {"": each} for each in (a.load(), b.load()))
            remarks = (self._arrays(ours.get(part), theirs.get(part), part) for part in ours | theirs)
            remark = next(filter(None, remarks), "")
        else:
            remark = "their checksums differ" if a.digest and b.digest else ""
        return Mismatch(where, str(a.file or a.name), str(b.file or b.name), remark) if remark else None

    def _arrays(self, a: Any, b: Any, part: str) -> str:
        import numpy as np

        part = f"{part}: " if part else ""
        if a is None or b is None or a.shape != b.shape:
            return f"{part}the shapes differ"
        numeric = {a.dtype.kind, b.dtype.kind} <= set("biuf")
        if numeric and "f" in (a.dtype.kind, b.dtype.kind):
            differing = ~np.isclose(a, b, rtol=self.tolerance, atol=self.tolerance, equal_nan=True)
        else:
            differing = a != b if numeric or a.dtype == b.dtype else np.ones(a.shape, bool)
        if not differing.any():
            return ""
        remark = f"{part}{np.count_nonzero(differing):,} of {a.size:,} elements differ"
        if numeric:
            gaps = np.abs(a[differing].astype(float) - b[differing])
            remark += f", by up to {np.fmax.reduce(gaps):.4g}"
        return remark
