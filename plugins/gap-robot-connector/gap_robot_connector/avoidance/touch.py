"""The `touch` parameter: what a motion may push or pull."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from gap_core.findings import suggest
from gap_core.types import OrientedBoundingBox, matrix_to_pose
from gap_robot_connector.arguments import check_keys, checked_fields, checked_pose
from gap_robot_connector.arm import Array, Refused, as_vec3
from gap_robot_connector.avoidance.declared import ANYTHING, TABLE

Touch: TypeAlias = str | OrientedBoundingBox | list[str | OrientedBoundingBox] | None

_BOX_KEYS = ("center", "extent", "orientation")


@attrs.frozen(eq=False)
class Region:
    pose: Array
    half_size: Array

    @classmethod
    def checked(cls, name: str, box: Any) -> Region:
        """From an `OrientedBoundingBox`. With no orientation it lies along the world's axes."""
        if not isinstance(box, Mapping):
            raise Refused(f"{name} is {reprlib.repr(box)}. Give a box with a center and an extent.")
        check_keys(name, box, _BOX_KEYS)
        half_size = checked_fields(f"{name}.extent", box.get("extent"), "xyz")
        checked_fields(f"{name}.center", box.get("center"), "xyz")
        if half_size.min() < 0:
            raise Refused(f"{name}.extent is negative. Give half of each side, in metres.")
        rotation = box.get("orientation", {"w": 1, "x": 0, "y": 0, "z": 0})
        return cls(checked_pose({"position": box["center"], "rotation": rotation}), half_size)

    def box(self) -> OrientedBoundingBox:
        pose = matrix_to_pose(self.pose)
        return {
            "center": pose["position"],
            "extent": as_vec3(self.half_size),
            "orientation": pose["rotation"],
        }

    def holds(self, points: NDArray[np.float32], margin_m: float) -> NDArray[np.bool_]:
        inside = np.abs((points - self.pose[:3, 3]) @ self.pose[:3, :3]) < self.half_size + margin_m
        return np.asarray(inside.all(axis=1))


@attrs.frozen
class Touchable:
    names: frozenset[str] = frozenset()
    regions: tuple[Region, ...] = ()

    @classmethod
    def checked(cls, touch: Any, declared: Collection[str]) -> Touchable:
        items = [] if touch is None else touch if isinstance(touch, list | tuple) else [touch]
        known = [TABLE, ANYTHING, *declared]
        for item in items:
            if isinstance(item, str) and item not in known:
                raise Refused(
                    f"touch names {reprlib.repr(item)}, which is not declared. {suggest(item, known)} "
                    "For a thing that the cameras see, give a box around it."
                )
        regions = tuple(Region.checked("touch", item) for item in items if not isinstance(item, str))
        return cls(frozenset(item for item in items if isinstance(item, str)), regions)

    @property
    def anything(self) -> bool:
        return ANYTHING in self.names
