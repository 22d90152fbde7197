"""Joint positions from `/joint_states`, which are given only while they are fresh."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence

import numpy as np

from gap_core.findings import suggest
from gap_messages.message import Message, Unreadable, cannot_decode
from gap_robot_connector.arm import Array, Refused
from gap_ros2.names import absolute, advice_on_absent
from gap_ros2.subscribing import RosLink

_DEPTH = 10
"""If Python falls behind a fast publisher, old states are dropped rather than queued."""
_JUMP_RAD, _JUMP_RAD_S = 0.1, 5.0
"""No joint moves further between two states: this much, and this much more for each second between them."""
_DISTRUST_S = 2.0


class JointStates:
    """Some joints of one topic, whose messages may list them in any order, or split them up."""

    def __init__(
        self, link: RosLink, topic: str, names: Sequence[str], max_age_s: float, *, may_jump: bool = False
    ) -> None:
        self.names, self._topic, self._max_age_s, self._link = list(names), absolute(topic), max_age_s, link
        self._changed = threading.Condition()
        self._latest: dict[str, tuple[float, float]] = {}
        """The stamp and the position of every joint on the topic."""
        self._arrived_at = -math.inf
        self._problem = self._jump = ""
        self._may_jump, self._distrusted_until = may_jump, -math.inf
        link.subscribe(self._topic, self._keep, depth=_DEPTH, type_name="sensor_msgs/msg/JointState")

    def read(self, other_than: float | None = None, wait_s: float | None = None) -> tuple[float, Array]:
        """The oldest of the joints' stamps, once it is `other_than` a given one, and their positions.

        It waits a little for fresh ones, as it may be this process that has paused.
        """
        with self._changed:
            patience_s = self._max_age_s if wait_s is None else wait_s
            if not self._changed.wait_for(
                lambda: self._is_fresh() and not self._has_jumped() and self._stamp() != other_than,
                patience_s,
            ):
                raise Refused(self._why_not())
            return self._stamp(), np.array([self._latest[name][1] for name in self.names])

    def _stamp(self) -> float:
        return min(self._latest.get(name, (-math.inf, 0))[0] for name in self.names)

    def _is_fresh(self) -> bool:
        return abs(time.time() - self._stamp()) <= self._max_age_s

    def _has_jumped(self) -> bool:
        return time.monotonic() < self._distrusted_until

    def _why_not(self) -> str:
        if self._link.ros.closed:
            return "The connector is closed. Open a new one."
        if self._has_jumped():
            return (
                f"{self._jump} on {self._topic!r}, faster than an arm moves. Check that only the arm's driver "
                "publishes its joints there, and not also a joint_state_publisher or another arm."
            )
        if missing := [name for name in self.names if name not in self._latest]:
            if self._problem:
                return self._problem
            if not self._latest:
                advice = advice_on_absent(self._topic, self._link.topics())
                return f"No joint states came on {self._topic!r}. {advice}"
            return (
                f"{self._topic!r} has no position for {missing[0]!r}. {suggest(missing[0], self._latest)} "
                "Correct ros_names, joint_states or gripper_states in the cell file."
            )
        name = min(self.names, key=lambda each: self._latest[each][0])
        age_s = time.time() - self._stamp()
        advice = "Check its driver."
        if time.time() - self._arrived_at < self._max_age_s:
            advice = "Messages do arrive, so check that their clock agrees with this machine's."
        return (
            f"The joint states are stale: {name!r} on {self._topic!r} was last stamped {abs(age_s):.3g} s "
            f"{'ago' if age_s > 0 else 'ahead'}, and max_state_age_s is {self._max_age_s:g}. {advice}"
        )

    def _keep(self, message: Message) -> None:
        if isinstance(message.value, Unreadable):
            self._problem = cannot_decode(message)
            return
        # A broadcaster gives NaN for a joint that its hardware has yet to read.
        given = zip(message.value["name"], message.value["position"], strict=False)
        stamp = message.stamp or message.time
        fresh = {name: (stamp, position) for name, position in given if math.isfinite(position)}
        with self._changed:
            if not self._may_jump:
                self._notice_jumps(fresh)
            self._latest |= fresh
            if fresh.keys() & self.names:
                self._arrived_at = message.time
            self._changed.notify_all()

    def _notice_jumps(self, fresh: dict[str, tuple[float, float]]) -> None:
        """A path that began at a second publisher's positions would throw the arm there in one tick."""
        for name in fresh.keys() & self._latest.keys() & set(self.names):
            (then, before), (now, after) = self._latest[name], fresh[name]
            if abs(after - before) > _JUMP_RAD + _JUMP_RAD_S * abs(now - then):
                self._jump = f"{name!r} jumped from {before:.3g} to {after:.3g}"
                self._distrusted_until = time.monotonic() + _DISTRUST_S
