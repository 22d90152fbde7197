"""Live ROS 2 topics as a source for jobs: `ros2:`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing

from gap_core.errors import BadInput
from gap_messages.message import Message
from gap_messages.sources import Wanted
from gap_messages.sources.push import PushSource
from gap_ros2 import RosFault
from gap_ros2.node import require_rclpy
from gap_ros2.subscribing import RosLink


class RosSource:
    live = True

    def __init__(self, address: str) -> None:
        if address.partition(":")[2]:
            raise BadInput(
                f"{address!r} is not a source. Give ros2: alone, and choose the domain with ROS_DOMAIN_ID."
            )
        try:
            require_rclpy()
        except RosFault as fault:
            raise BadInput(str(fault)) from None
        self._inbox = PushSource()
        self._others: set[str] = set()
        """The published topics that no job reads. One may be what a misspelt name meant."""

    @property
    def seen(self) -> set[str]:
        return self._inbox.seen | self._others

    def batches(self, wanted: Wanted) -> Iterator[list[Message]]:
        streams, next_listing = wanted.context | wanted.data, 0.0
        try:
            with closing(RosLink()) as link:
                for stream in sorted(wanted.context) + sorted(wanted.data - wanted.context):
                    link.subscribe(stream, self._inbox.put, last_value=stream in wanted.context)
                for batch in self._inbox.batches(wanted):
                    if time.monotonic() > next_listing:
                        self._others, next_listing = set(link.topics()) - streams, time.monotonic() + 1
                    yield batch
        except RosFault as fault:
            raise BadInput(str(fault)) from None

    def close(self) -> None:
        """End the source, from any thread."""
        self._inbox.close()
