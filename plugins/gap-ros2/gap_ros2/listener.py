"""Following /tf and /tf_static."""

from __future__ import annotations

import math
import threading

from gap_core.types import Se3Pose
from gap_messages import TF, TF_STATIC
from gap_messages.message import Message
from gap_messages.transforms import NoTransform, TransformTree
from gap_ros2 import RosFault
from gap_ros2.subscribing import RosLink
from gap_ros2.waiting import Deadline


class TransformListener:
    def __init__(self) -> None:
        self._tree, self._lock = TransformTree(), threading.Lock()
        link = RosLink()
        for topic in (TF_STATIC, TF):
            link.subscribe(topic, self._add, last_value=True)

    def look_up(
        self, frame: str, base: str, stamp: float | None, deadline: Deadline
    ) -> tuple[Se3Pose, float | None]:
        """With no `stamp`, it waits for a newer pose than it has, as the last one's publisher may be long dead."""
        reason, oldest = "", self._newest(frame, base)

        def look() -> tuple[Se3Pose, float | None] | None:
            nonlocal reason
            with self._lock:
                try:
                    newest = self._tree.newest_stamp(frame, base)
                    if stamp is None and newest == oldest < math.inf:
                        raise NoTransform(f"Nothing new has come on '/tf' since the stamp {newest:.3f}.")
                    at = stamp if stamp is not None else newest if newest < math.inf else None
                    return self._tree.pose(frame, base, at or 0.0), at
                except NoTransform as fault:
                    reason = str(fault)
                    return None

        if found := deadline.wait(look):
            return found
        raise RosFault(f"After {deadline} there is no pose of {frame!r} in {base!r}. {reason}")

    def _newest(self, frame: str, base: str) -> float:
        with self._lock:
            try:
                return self._tree.newest_stamp(frame, base)
            except NoTransform:
                return -math.inf

    def _add(self, message: Message) -> None:
        with self._lock:
            self._tree.add(message)
