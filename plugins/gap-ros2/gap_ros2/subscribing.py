"""Subscribing to topics with the type and the QoS that their publishers have."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import attrs

from gap_core.errors import describe
from gap_messages.message import Message, Unreadable, header_stamp
from gap_messages.ros import reshape
from gap_ros2 import RosFault
from gap_ros2.interfaces import load_type, to_plain
from gap_ros2.names import absolute, agreed_type
from gap_ros2.node import RosNode, SpinningNode

logger = logging.getLogger("gap")

_DEPTH = 100
_LOOK_S = 0.05
_HISTORY_ARRIVES_S = 1.0
"""What a latched topic gives this soon after subscribing may have been published at any time."""


class Qos(NamedTuple):
    reliable: bool
    latched: bool

    @classmethod
    def of(cls, endpoint: Any) -> Qos:
        profile = endpoint.qos_profile
        return cls(profile.reliability.name == "RELIABLE", profile.durability.name == "TRANSIENT_LOCAL")

    def profile(self, depth: int) -> Any:
        from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

        return QoSProfile(
            depth=depth,
            reliability=ReliabilityPolicy.RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if self.latched else DurabilityPolicy.VOLATILE,
        )


LATCHED = Qos(reliable=True, latched=True)


@attrs.define(eq=False)
class Subscription:
    """It asks for the most that all the publishers offer, as DDS gives nothing from one that offers less."""

    ros: RosNode
    topic: str = attrs.field(converter=absolute)
    deliver: Callable[[Message], object]
    """Called on the node's thread."""
    last_value: bool = False
    """Whether it is state, of which a latched value matters more than a repeated one."""
    type_name: str | None = None
    raw: bool = False
    """Whether images, poses and the like keep ROS's own fields."""
    stream: str = attrs.field(default=attrs.Factory(lambda self: self.topic, takes_self=True))
    depth: int = _DEPTH
    offered: set[Qos] = attrs.field(factory=set, init=False)
    """By every publisher that it has seen."""
    _entities: dict[Qos, Any] = attrs.field(factory=dict, init=False)

    def match_publishers(self) -> None:
        publishers = self.ros.node.get_publishers_info_by_topic(self.topic)
        offered = self.offered.union(map(Qos.of, publishers))
        if offered != self.offered:
            types = [each.topic_type for each in publishers]
            self.type_name = agreed_type(self.topic, self.type_name, types)
            wanted = {Qos(*map(all, zip(*offered, strict=True)))}
            if self.last_value and LATCHED in offered:
                wanted.add(LATCHED)
            self.ros.call(partial(self._keep_only, wanted))
            self.offered = offered

    def close(self) -> None:
        self.ros.call(partial(self._keep_only, set()))

    def _keep_only(self, wanted: set[Qos]) -> None:
        from rclpy.subscription import SubscriptionEventCallbacks

        for qos in wanted - self._entities.keys():
            has_history = qos.latched and self.last_value
            self._entities[qos] = self.ros.node.create_subscription(
                load_type(str(self.type_name)),
                self.topic,
                partial(self._take, time.time() + _HISTORY_ARRIVES_S if has_history else 0),
                qos.profile(self.depth),
                # Or rclpy warns of each publisher that another of these subscriptions is for.
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )
        for qos in self._entities.keys() - wanted:
            self.ros.node.destroy_subscription(self._entities.pop(qos))

    def _take(self, history_until: float, message: Any) -> None:
        arrival = time.time()
        header = getattr(message, "header", None)
        stamp = header_stamp({"header": to_plain(header)}) if hasattr(header, "stamp") else None
        try:
            value = to_plain(message, None if self.raw else reshape)
        except Exception as fault:
            value = Unreadable(describe(fault))
        # A latched value's age is unknown, so it must not pass for fresh.
        self.deliver(Message(self.stream, 0.0 if arrival < history_until else arrival, value, stamp))


class RosLink:
    """A node that follows topics as their publishers come and go. It is used as a `ZenohLink` is."""

    def __init__(self) -> None:
        self.ros = SpinningNode()
        self._subscriptions: list[Subscription] = []
        self._faults: dict[Subscription, str] = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="gap-ros2-graph", daemon=True)
        self._thread.start()
        self.ros.before_closing.append(self._stop_watching)

    def subscribe(
        self, stream: str, deliver: Callable[[Message], object], *, last_value: bool = False, **more: Any
    ) -> None:
        """Call `deliver` with each message. If the topic's type cannot be used, it gets one `Unreadable`.

        `more` holds further fields of its `Subscription`.
        """
        self._subscriptions.append(Subscription(self.ros, stream, deliver, last_value, stream=stream, **more))

    def topics(self) -> list[str]:
        return topics_of(self.ros)

    def close(self) -> None:
        self.ros.close()

    def _stop_watching(self) -> None:
        self._closed.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._closed.wait(_LOOK_S):
            for each in self._subscriptions:
                try:
                    each.match_publishers()
                except RosFault as fault:
                    if self._faults.get(each) != str(fault):
                        self._faults[each] = str(fault)
                        each.deliver(Message(each.stream, time.time(), Unreadable(str(fault))))


def topics_of(ros: RosNode) -> list[str]:
    """Those that have a publisher."""
    return [name for name, _ in ros.node.get_topic_names_and_types() if ros.node.count_publishers(name)]
