"""Solid obstacles. Each is centred on its `pose`, which may be given as a position alone."""

from __future__ import annotations

import math
from typing import TypeAlias

import attrs
from numpy.typing import ArrayLike

from gap_motion.arrays import Array, checked, checked_pose

_LENGTH = [attrs.validators.ge(0.0), attrs.validators.lt(math.inf)]

Extent: TypeAlias = tuple[float, float, float, float, float]
"""Any solid as a box that is grown twice: three half sizes, a radius around z, and a radius all round."""


def _size(value: ArrayLike) -> Array:
    size = checked("The size", value, 3)
    if size.min() < 0:
        raise ValueError(f"The size {size.tolist()} is negative. Give the lengths of the three sides.")
    return size


@attrs.frozen(eq=False)
class Box:
    pose: Array = attrs.field(converter=checked_pose)
    size_m: Array = attrs.field(converter=_size)
    """The whole lengths of its sides."""
    name: str = "box"

    @property
    def extent(self) -> Extent:
        x, y, z = self.size_m / 2
        return x, y, z, 0, 0


@attrs.frozen(eq=False)
class Cylinder:
    """Its axis is the pose's z."""

    pose: Array = attrs.field(converter=checked_pose)
    radius_m: float = attrs.field(validator=_LENGTH)
    length_m: float = attrs.field(validator=_LENGTH)
    name: str = "cylinder"

    @property
    def extent(self) -> Extent:
        return 0, 0, self.length_m / 2, self.radius_m, 0


@attrs.frozen(eq=False)
class Capsule:
    """Its axis is the pose's z. `length_m` leaves out the round ends."""

    pose: Array = attrs.field(converter=checked_pose)
    radius_m: float = attrs.field(validator=_LENGTH)
    length_m: float = attrs.field(validator=_LENGTH)
    name: str = "capsule"

    @property
    def extent(self) -> Extent:
        return 0, 0, self.length_m / 2, 0, self.radius_m


@attrs.frozen(eq=False)
class Ball:
    pose: Array = attrs.field(converter=checked_pose)
    radius_m: float = attrs.field(validator=_LENGTH)
    name: str = "ball"

    @property
    def extent(self) -> Extent:
        return 0, 0, 0, 0, self.radius_m


Solid: TypeAlias = Box | Cylinder | Capsule | Ball
