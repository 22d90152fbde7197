"""Saying what is in the way, and of which link."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gap_robot_connector import paths
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.avoidance.declared import GRASPED, HIDDEN, SEEN, SHADOW, SUPPORT, TABLE

if TYPE_CHECKING:
    from gap_motion import Hit

_WORDS = {
    SEEN: "a surface that the cameras have seen",
    HIDDEN: "the unseen space under or behind a surface",
    SHADOW: "the unseen space under or behind a surface",
    GRASPED: "what is between the fingers",
    SUPPORT: "a surface below",
    TABLE: "the table",
}
_TO_TOUCH = "If it may be touched, say so with `touch`."


class CamerasFailed(Refused):
    """The cameras failed, which says nothing about the motion."""


class Obstructed(Refused):
    """Something is in the way."""

    def __init__(self, what: str, hit: Hit, waypoints: Array) -> None:
        from gap_motion import HELD

        self.hit, self.waypoints = hit, waypoints
        self.link = "the held object" if hit.link == HELD else hit.link
        own = "the held object" if hit.other == HELD else f"the arm's own {hit.other}"
        self.obstacle = own if hit.is_self else _WORDS.get(hit.other, f"the obstacle {hit.other!r}")
        verb = "hit" if hit.distance_m <= 0 else f"come within {hit.distance_m * 1000:.0f} mm of"
        place = paths.position_text(hit.position)
        advice = "" if hit.is_self else _TO_TOUCH
        super().__init__(f"{what}: {self.link} would {verb} {self.obstacle} at {place}. {advice}".strip())
