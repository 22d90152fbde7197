"""What a tool call gives the navigator, besides its goal."""

from collections.abc import Callable

import attrs

from gap_robot_connector.arm import Array
from gap_robot_connector.avoidance.touch import Touch


@attrs.frozen(eq=False)
class Request:
    start: Array
    touch: Touch
    poll: Callable[[], object]
    """Raises if the call is cancelled."""
    opening: float | None = None
    """To plan with in place of the gripper's own."""
