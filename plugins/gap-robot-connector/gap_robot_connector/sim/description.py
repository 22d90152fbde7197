"""What the simulator must be told of an arm, besides its MJCF model."""

from __future__ import annotations

from pathlib import Path

import attrs


@attrs.frozen
class GripperDescription:
    actuator: str
    controls: tuple[float, float]
    """The actuator's control when closed, and when open."""
    joint: str
    positions: tuple[float, float]
    """That joint's position when closed, and when open."""
    fingers: tuple[str, str]
    """Two bodies. What both touch, with any of their parts, is held."""
    stroke_s: float = 0.4
    """The time from open to closed."""


@attrs.frozen
class CameraDescription:
    """A camera of the model or the scene, which gives its pose and field of view."""

    name: str
    width: int = 320
    height: int = 240


@attrs.frozen
class ArmDescription:
    """An arm that stands at the origin, on a table whose top is z = 0, and works towards +x."""

    model: Path
    joints: tuple[str, ...]
    """From the base outward. A position actuator drives each."""
    gripper: GripperDescription
    fingertip_site: str
    """The point between the fingertips: z points out of the hand, and the fingers close along y."""
    hand_offset_m: float
    """How far behind that point the hand is."""
    cameras: tuple[CameraDescription, ...]
    home: tuple[float, ...]
    workspace: tuple[tuple[float, float], ...] = ((-0.9, 0.9), (-0.9, 0.9), (0.01, 1.2))
    """The ranges of x, y and z for the fingertip site. Its floor keeps the fingers off the table."""


PANDA = ArmDescription(
    model=Path(__file__).with_name("panda.xml"),
    joints=tuple(f"panda_joint{number}" for number in range(1, 8)),
    gripper=GripperDescription(
        actuator="gripper",
        controls=(0.0, 0.04),
        joint="panda_finger_joint1",
        positions=(0.0, 0.04),
        fingers=("left_finger", "right_finger"),
    ),
    fingertip_site="fingertips",
    hand_offset_m=0.1034,
    cameras=(CameraDescription("scene"), CameraDescription("wrist")),
    home=(0.0, -0.7854, 0.0, -2.3562, 0.0, 1.5708, 0.7854),
)
