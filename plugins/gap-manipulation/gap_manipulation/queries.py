"""Saying which thing is meant, and choosing among like things by where they are."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import attrs
import cattrs
import numpy as np

from gap_core.findings import suggest
from gap_core.types import Vec3
from gap_manipulation.geometry import Array, vector
from gap_manipulation.things import Thing

_SIDES = {"left": (0, -1), "right": (0, 1), "near": (1, 0), "far": (-1, 0)}
_SUNK_M = 0.025
"""How far below another's top a thing may stand and still be on it, as a bowl does on a cup."""
_FITS_M = 0.03
_SAME_M = 0.03


@attrs.frozen
class Query:
    item: str
    part: str | None = None
    on: Query | None = None
    inside: Query | None = None
    next_to: Query | None = None
    between: tuple[Query, Query] | None = None
    side: Literal["left", "right", "near", "far", "middle"] | None = None
    """As seen from the arm's base."""
    opposite: bool = False
    """Choose the one that fits worst."""
    other_than: tuple[Vec3, ...] = ()
    """Where the like things stand that are not meant."""

    @classmethod
    def parse(cls, given: Any) -> Query:
        if isinstance(given, Mapping):
            known = attrs.fields_dict(cls)
            for key in given.keys() - known.keys():
                raise ValueError(f"An item has no key {key!r}. {suggest(str(key), known)}")
            if (side := given.get("side")) not in (None, *_SIDES, "middle"):
                raise ValueError(f"There is no side {side!r}. {suggest(str(side), [*_SIDES, 'middle'])}")
        try:
            return cls(given) if isinstance(given, str) else _converter.structure_attrs_fromdict(given, cls)
        except (TypeError, KeyError, cattrs.BaseValidationError) as fault:
            raise ValueError(
                f"{reprlib.repr(given)} does not say which item is meant. Give a name, or a dict such as "
                '{"item": "bowl", "next_to": "plate"}.'
            ) from fault

    def __str__(self) -> str:
        places = [f"{key.replace('_', ' ')} {each}" for key, each in self._landmarks()]
        places += [f"at the {self.side}"] if self.side else []
        return " ".join([f"the {self.item}", *(["not"] if self.opposite else []), *places])

    def items(self) -> set[str]:
        return {self.item}.union(*(each.items() for _, each in self._landmarks()))

    def choose(self, instances: Callable[[str], Sequence[Thing]]) -> tuple[Thing | None, bool]:
        """The instance that fits best, and whether a further look could hardly change the choice."""
        things = [
            each
            for each in instances(self.item)
            if all(np.linalg.norm(each.position - vector(other)) > _SAME_M for other in self.other_than)
        ]
        chosen = [(key, each.choose(instances)[0]) for key, each in self._landmarks()]
        landmarks = [(key, thing) for key, thing in chosen if thing]
        if not things or len(landmarks) < len(chosen):
            return None, False
        misfits = np.array([self._misfit_m(each.position, landmarks) for each in things])
        best = int(misfits.argmax() if self.opposite else misfits.argmin())
        if self.on or self.inside:
            fits = bool(misfits[best] < _FITS_M) != self.opposite
            return things[best] if fits else None, fits
        return things[best], len(things) > 1 or not (landmarks or self.side)

    def _landmarks(self) -> Iterator[tuple[str, Query]]:
        yield from ((key, each) for key in ("on", "inside", "next_to") if (each := getattr(self, key)))
        yield from (("between", each) for each in self.between or ())

    def _misfit_m(self, position: Array, landmarks: Sequence[tuple[str, Thing]]) -> float:
        misfit_m = 0.0
        if ends := [thing.position for key, thing in landmarks if key == "between"]:
            misfit_m += float(np.linalg.norm((position - np.mean(ends, axis=0))[:2]))
        for key, thing in landmarks:
            points = thing.whole.points
            aside_m = np.linalg.norm(points[:, :2] - position[:2], axis=1)
            above_m = position[2] - points[aside_m < aside_m.min() + 0.1, 2].max() + _SUNK_M
            apart_m = abs(position[2] - thing.position[2])
            height_m = {
                "on": max(-above_m, 0),
                "inside": max(above_m, 0),
                "next_to": 10 * max(apart_m - 0.01, 0),
            }
            misfit_m += aside_m.min() + height_m[key] if key in height_m else 0
        if self.side:
            misfit_m += abs(position[1]) if self.side == "middle" else float(position[:2] @ _SIDES[self.side])
        return misfit_m


attrs.resolve_types(Query)
_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook(Query, lambda given, _: Query.parse(given))
