"""Calling a service on the caller's own thread, with no executor.

An executor's spin, or waking another thread, takes longer than all else that gap adds to a call. So this waits
on the client's handle, as rclpy's own `wait_for_message` does on a subscription's.
"""

from __future__ import annotations

import threading
from typing import Any

from gap_ros2 import RosFault
from gap_ros2.node import RosNode, rclpy_faults
from gap_ros2.waiting import Deadline

_LEAVES_S = 1.0
"""Ample time for a thread to come back from waiting in ROS."""


class ServiceClient:
    """Any number of threads may call at once. One of them waits in ROS, and hands the others their responses."""

    def __init__(self, ros: RosNode, kind: Any, name: str) -> None:
        from rclpy.impl.implementation_singleton import rclpy_implementation

        self._ros, self._kind, self._name = ros, kind, name
        self._client = ros.node.create_client(kind, name)
        self._wait_set = rclpy_implementation.WaitSet(0, 0, 0, 1, 0, 0, ros.node.context.handle)
        self._changed = threading.Condition()
        self._responses: dict[int, Any] = {}
        """By the sequence number of each call that is waiting. None until it comes."""
        self._receiving = self._closed = False
        ros.before_closing.append(self._close)

    def is_ready(self) -> bool:
        with self._changed:
            return not self._closed and bool(self._client.service_is_ready())

    def call(self, request: Any, deadline: Deadline) -> Any:
        with self._changed, rclpy_faults():
            self._check_open()
            number = self._client.handle.send_request(request)
            self._responses[number] = None
        try:
            response = deadline.wait(lambda: self._responses[number], lambda s: self._receive(number, s))
        finally:
            with self._changed:
                del self._responses[number]
        if response is None:
            raise RosFault(f"The service {self._name!r} did not answer within {deadline}. It may still act.")
        return response

    def destroy(self) -> None:
        self._close()
        self._ros.node.destroy_client(self._client)

    def _receive(self, number: int, timeout_s: float) -> None:
        """Wait for a response to come, be it to the call of this `number` or to another."""
        with self._changed:
            if self._responses[number] is not None:
                return
            self._check_open()
            if self._receiving:
                self._changed.wait(timeout_s)
                return
            self._receiving = True
        header = response = None
        try:
            with rclpy_faults():
                self._wait_set.clear_entities()
                self._wait_set.add_client(self._client.handle)
                self._wait_set.wait(int(timeout_s * 1e9))
                header, response = self._client.handle.take_response(self._kind.Response)
        finally:
            with self._changed:
                self._receiving = False
                if header is not None and (answered := header.request_id.sequence_number) in self._responses:
                    self._responses[answered] = response
                self._changed.notify_all()

    def _close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._receiving, _LEAVES_S)

    def _check_open(self) -> None:
        if self._closed:
            raise RosFault(f"The client of {self._name!r} has been closed.")
