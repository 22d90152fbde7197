"""The bounds on every motion."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from gap_robot_connector.arm import TICK_S, Array, Refused

_BOUND_TOLERANCE = 1e-3
"""How far past a bound a path may lie, in metres or radians: inverse kinematics is not exact."""


@attrs.frozen
class Limits:
    """Where an arm may go, and how fast."""

    joint_ranges: tuple[tuple[float, float], ...]
    workspace: tuple[tuple[float, float], ...]
    """The ranges of x, y and z for the point between the fingertips."""
    max_step_rad: float = np.pi
    """The most that a joint may be asked to turn from one waypoint to the next."""
    max_step_m: float = 1.0
    """The furthest that the fingertips may be sent in one straight line."""
    joint_speed_rad_s: float = 1.5
    tip_speed_m_s: float = 0.6
    ramp_s: float = 0.24
    """The time taken to reach full speed, and to come to rest."""
    max_lag_rad: float = 0.1
    """A joint this far behind its path is blocked, and the motion ends."""
    max_force_n: float = 30.0
    """A greater force halts a motion that sets no limit of its own."""
    reflex_force_n: float = np.inf
    """The force at which the robot stops itself, so that no motion may allow as much."""
    control_step_s: float = TICK_S
    """The time that passes in the arm's `tick`. Paths have a row for each `TICK_S`, whatever this is."""
    turn_speed_rad_s: float = np.inf
    """How fast the hand may turn, whichever joints turn it."""

    def check_joints(self, path: Array, names: Sequence[str]) -> None:
        _check_ranges(path, self.joint_ranges, names, "rad", "its joint limits")

    def check_workspace(self, points: Array) -> None:
        _check_ranges(points, self.workspace, [f"Fingertip {axis}" for axis in "xyz"], "m", "the workspace")

    def check_joint_steps(self, waypoints: Array, names: Sequence[str]) -> None:
        steps = np.abs(np.diff(waypoints, axis=0)).max(axis=0)
        if not steps.max() <= self.max_step_rad:
            raise Refused(
                f"{names[steps.argmax()]} would turn {steps.max():.3g} rad in one step, and the step limit "
                f"is {self.max_step_rad:.3g} rad. Add a waypoint between."
            )

    def check_line_steps(self, points: Array) -> None:
        step_m = np.linalg.norm(np.diff(points, axis=0), axis=1).max()
        if not step_m <= self.max_step_m:
            raise Refused(
                f"The fingertips would move {step_m:.3g} m in one step, and the step limit is "
                f"{self.max_step_m:.3g} m. Add a pose between."
            )


def _check_ranges(
    rows: Array, ranges: Sequence[tuple[float, float]], names: Sequence[str], unit: str, what: str
) -> None:
    low, high = np.array(ranges).T
    excess = np.maximum(low - rows, rows - high)
    # The first row is where the arm is. An arm that starts outside a range may move back into it, but may
    # neither go further out nor leave the range again.
    no_further = (rows >= np.minimum(low, rows[0])) & (rows <= np.maximum(high, rows[0]))
    inside = (excess <= _BOUND_TOLERANCE) | (no_further & np.logical_and.accumulate(excess > 0))
    if not inside.all():
        row, column = np.unravel_index(np.where(inside, -np.inf, excess).argmax(), excess.shape)
        raise Refused(
            f"{names[int(column)]} would be {rows[row, column]:.4g} {unit}, outside {what} "
            f"({low[column]:.4g} to {high[column]:.4g})."
        )
