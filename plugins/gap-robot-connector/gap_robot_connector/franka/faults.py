"""franky's exceptions, as messages that say what to do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import franky  # type: ignore[import-untyped]

from gap_robot_connector.arm import CLOSED, Refused

_ERRORS = (franky.Exception, RuntimeError)
"""franky gives a plain RuntimeError for a closed socket, and for its own MotionPlannerException."""


class Faults:
    """After a fault of the arm or the hand nothing moves again: a person should look at the arm first."""

    def __init__(self) -> None:
        self._first: str | None = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record an error from franky, and raise it as `Refused`."""
        try:
            yield
        except ReferenceError:
            raise Refused(CLOSED) from None
        except _ERRORS as error:
            self._first = self._first or f"{_summary(error)}: {_reason(error)}."
            raise Refused(f"{self._first} Check the arm, and connect again.") from error

    def check(self) -> None:
        if self._first:
            raise Refused(f"Nothing moves after a fault. {self._first} Check the arm, and connect again.")


@contextmanager
def connecting(what: str) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        fix = "Check the address and the cable, and that FCI is active in Desk."
        if isinstance(error, franky.RealtimeException):
            fix = 'Use a real-time kernel. For a simulator, set "realtime": false in the cell file.'
        elif isinstance(error, franky.IncompatibleVersionException):
            fix = "Install the build of franky that matches the robot's server version."
        raise Refused(f"Cannot connect to {what}: {_reason(error)}. {fix}") from error


def _summary(error: Exception) -> str:
    if isinstance(error, franky.NetworkException):
        return "The connection to the robot was lost"
    if isinstance(error, franky.Exception):
        return "The robot stopped with an error"
    if str(error).startswith("Motion planner failed"):
        return "franky could not compute the motion, and abandoned it"
    return "The link to the robot failed"


def _reason(error: Exception) -> str:
    return str(error).removeprefix("libfranka: ").partition("\n")[0].rstrip(".")
