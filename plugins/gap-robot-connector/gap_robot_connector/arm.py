"""What the `robot.*` tools need of an arm, simulated or real."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from gap_core.types import ArmState, Observation, Se3Pose, Vec3, Wrench

if TYPE_CHECKING:
    from gap_robot_connector.kinematics import Kinematics
    from gap_robot_connector.limits import Limits

Array: TypeAlias = NDArray[np.float64]

TICK_S = 0.02
"""One control tick: the unit of every `*_steps` parameter."""
CLOSED = "The connector is closed. Open a new one."


class Refused(Exception):
    """A request cannot be met. The tool that made it raises a `ToolError` with this text."""


class Arm(Protocol):
    """An arm with a gripper and cameras. It checks nothing: paths reach it already within `limits`.

    `hold` and the readings, such as `lag`, come from any thread at any time; the others from one thread at a time.
    Any method but `hold` may raise `Refused`.

    The protocols below are optional. An arm leaves out what it cannot do, and a request that needs it is refused.
    """

    @property
    def kinematics(self) -> Kinematics: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def home(self) -> Array | None: ...

    def joints(self) -> Array:
        """The measured joint positions."""

    def gripper_fraction(self) -> float:
        """The measured opening, from 0 (closed) to 1 (open)."""

    def observe(self) -> Observation:
        """Every camera's frame, and the arm's state at that moment."""

    def camera_poses(self) -> dict[str, Se3Pose]: ...

    def follow(self, path: Array) -> None:
        """Start along `path`, one row of joint positions each tick, in place of any earlier one."""

    def following(self) -> bool:
        """Whether some of the path is still to come."""

    def lag(self) -> Array:
        """How far each joint is from where the path now has it."""

    def grip(self, fraction: float) -> None:
        """Start moving the gripper to this opening. It keeps squeezing whatever stops it."""

    def gripping(self) -> bool:
        """Whether a tool must wait for the gripper, even after the ticks that it was told to."""

    def tick(self) -> None:
        """Let one control tick pass."""

    def hold(self) -> None:
        """Abandon the path and stop, keeping the grip. Returns at once."""


@runtime_checkable
class Setpoints(Protocol):
    """An arm that tells what it is being commanded to do, for the trace."""

    def command(self) -> tuple[Array, float]:
        """The joint positions that its path has reached, and the opening that its gripper was sent to."""


@runtime_checkable
class WrenchSensor(Protocol):
    """An arm that feels what acts on its hand."""

    def wrench(self) -> Array | None:
        """The force, and the torque about the fingertips, that the world exerts on the hand, along the world's axes.

        The hand's own weight is left out. None means that this arm turns out to have no sensor.
        """


@runtime_checkable
class TorqueSensors(Protocol):
    """An arm that feels a contact on any link."""

    def external_torques(self) -> Array:
        """The torque that the world exerts about each joint, less the arm's own weight and inertia."""


@runtime_checkable
class MeasuredGripper(Protocol):
    """A gripper whose width is known."""

    def finger_gap_m(self, fraction: float) -> float:
        """The distance between the fingers at an opening."""


@runtime_checkable
class ForceGripper(Protocol):
    """A gripper whose force can be chosen."""

    def squeeze(self, force_n: float) -> None:
        """As `grip(0)`, but with this force. It refuses one that it cannot apply."""


@runtime_checkable
class CompliantArm(Protocol):
    """An arm that can give way."""

    def follow_compliantly(self, path: Array, stiffness: Array) -> None:
        """As `follow`, but a spring draws the fingertips along the path, and stays until `hold`.

        `stiffness` is 6 x 6, in N/m and Nm/rad, along the world's axes.
        """


@runtime_checkable
class SimulatedContacts(Protocol):
    """A simulator that knows what the arm touches. That is for messages alone, and never decides a motion."""

    def touching(self) -> list[str]: ...


def wrench_of(arm: Arm) -> Array | None:
    return arm.wrench() if isinstance(arm, WrenchSensor) else None


def state_of(arm: Arm) -> ArmState:
    state = arm.kinematics.arm_state(arm.joints(), arm.gripper_fraction())
    if (wrench := wrench_of(arm)) is not None:
        state["wrench"] = as_wrench(wrench)
    return state


def as_wrench(wrench: Array) -> Wrench:
    return {"force": as_vec3(wrench[:3]), "torque": as_vec3(wrench[3:])}


def as_vec3(vector: Array) -> Vec3:
    x, y, z = vector.tolist()
    return {"x": x, "y": y, "z": z}
