"""One goal of an action, from its sending to its end."""

from __future__ import annotations

import math
import reprlib
import threading
import time
from collections.abc import Callable
from typing import Any

from gap_core.errors import describe
from gap_ros2 import RosFault
from gap_ros2.interfaces import to_plain
from gap_ros2.servers import Actions, Server

CANCEL_S = 5.0
"""How long a server has to end a goal that was cancelled."""
_SUCCEEDED = 4
_ENDINGS = {5: "was cancelled", 6: "was aborted"}  # By the numbers of action_msgs/GoalStatus.
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 300
_SHORT.maxdict = 12


class Goal:
    """Making one sends it. Any thread may use it, and only `end` waits."""

    def __init__(
        self,
        actions: Actions,
        server: Server,
        message: Any,
        on_feedback: Callable[[Any], object] | None = None,
    ) -> None:
        self.server = server
        self.sent_at, self.accepted_at, self.cancelled_at = time.monotonic(), math.inf, math.inf
        self.answered, self.over = threading.Event(), threading.Event()
        self.result: dict[str, Any] = {}
        self.failure = ""
        """Why it is over without having succeeded, as a sentence."""
        self.lost = False
        """Whether its server went without ending it."""
        self._actions = actions
        self._handle: Any = None
        actions.ros.soon(lambda: self._send(message, on_feedback))

    def cancel(self) -> None:
        """If the server has yet to accept the goal, it is cancelled as soon as it does."""
        if self.cancelled_at == math.inf and not self.over.is_set():
            self.cancelled_at = time.monotonic()
            self._actions.ros.soon(self._send_cancel)

    def is_over(self) -> bool:
        """Whether it has ended, or its server has."""
        # A server's result may come just after it has left the graph.
        if not (self.over.is_set() or self._actions.is_ready(self.server) or self.over.wait(0.1)):
            self.cancel()  # In case only the network has failed, and comes back.
            self.lost = True
            self._finish("was lost: its server has gone")
        return self.over.is_set()

    def end(self) -> None:
        """Cancel it if it is still running, and wait for the answer."""
        self.cancel()
        while not self.is_over():
            if time.monotonic() > self.cancelled_at + CANCEL_S:
                raise RosFault(
                    f"The server of {self.server.name!r} did not end its goal within {CANCEL_S:g} s of being told "
                    "to cancel it. It may still be running."
                )
            self.over.wait(0.05)

    def _send(self, message: Any, on_feedback: Callable[[Any], object] | None) -> None:
        if self.cancelled_at < math.inf:
            self._finish("was cancelled before it was sent")
            return
        callback = on_feedback and (lambda update: on_feedback(update.feedback))
        try:
            self.server.client.send_goal_async(message, callback).add_done_callback(self._answered)
        except Exception as fault:
            self._finish(f"could not be sent ({describe(fault)})")

    def _answered(self, future: Any) -> None:
        if not future.result().accepted:
            self._finish("was rejected by its server")
            return
        self._handle, self.accepted_at = future.result(), time.monotonic()
        self._handle.get_result_async().add_done_callback(self._ended)
        self._send_cancel()
        self.answered.set()

    def _send_cancel(self) -> None:
        if self._handle and self.cancelled_at < math.inf:
            handle, self._handle = self._handle, None
            handle.cancel_goal_async()

    def _ended(self, future: Any) -> None:
        status, self.result = future.result().status, to_plain(future.result().result)
        ending = _ENDINGS.get(status, "ended with an unknown status")
        self._finish("" if status == _SUCCEEDED else f"{ending}, with the result {_SHORT.repr(self.result)}")

    def _finish(self, failure: str) -> None:
        if not self.over.is_set():
            self.failure = failure and f"The goal of {self.server.name!r} {failure}."
            self.over.set()
            self.answered.set()
