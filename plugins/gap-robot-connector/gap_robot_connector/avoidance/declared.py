"""What the user says of the arm's surroundings: the key `avoid` of a scene file or a cell file."""

from __future__ import annotations

from typing import Any, Literal

import attrs

from gap_core.types import OrientedBoundingBox
from gap_robot_connector.settings import Position, Rotation, between, in_metres, invalid, named_once

TABLE, ANYTHING = "table", "anything"
"""The names that `touch` takes, besides those of declared obstacles."""
SEEN, HIDDEN, SHADOW, SUPPORT, GRASPED = "<seen>", "<hidden>", "<shadow>", "<support>", "<grasped>"
"""The names of the map's clouds, as obstacles."""


def _not_reserved(record: object, field: attrs.Attribute[Any], name: str) -> None:
    if name in ("", TABLE, ANYTHING) or name.startswith("<"):
        raise invalid(f"An obstacle cannot be named {name!r}.", "Give it another name.")


def _positive(record: object, field: attrs.Attribute[Any], extent: Position) -> None:
    if min(attrs.astuple(extent)) <= 0:
        raise invalid("An obstacle's extent is not positive.", "Give half of each side, in metres.")


@attrs.frozen
class Obstacle:
    """The keys of an `OrientedBoundingBox`, with a name."""

    name: str = attrs.field(validator=_not_reserved)
    center: Position = attrs.field(validator=in_metres)
    extent: Position = attrs.field(validator=_positive)
    """Half sizes."""
    orientation: Rotation = Rotation(1, 0, 0, 0)  # noqa: RUF009 - It is frozen.
    shape: Literal["box", "cylinder"] = "box"
    """A cylinder's axis is its own z, and its radius the larger of the extent's x and y."""

    @classmethod
    def of(cls, name: str, box: OrientedBoundingBox, shape: Literal["box", "cylinder"]) -> Obstacle:
        return cls(
            name, Position(**box["center"]), Position(**box["extent"]), Rotation(**box["orientation"]), shape
        )


@attrs.frozen
class Avoid:
    obstacles: tuple[Obstacle, ...] = attrs.field(default=(), validator=named_once)
    table_z: float | None = None
    """The height of a plane that nothing goes below. By default it lies under both the arm's base and its workspace."""
    clearance_m: float = between(0, 0.2, 0)
    """The room that a path leaves where it can. It must cover the errors of the cameras and of the arm's model.

    Zero means 12 mm in a simulator, and 25 mm on a real arm.
    """
    look: Literal["always", "when_blocked"] = "always"
    """`when_blocked` suits slow cameras where only the arm moves things. After its first look, the arm then uses the
    workflow's own frames, and takes more only before it would refuse a motion."""
    timeout_s: float = between(0.01, 600, 4)
    """How long the search for a way round may take."""
