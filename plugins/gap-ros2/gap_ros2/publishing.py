"""Publishing once those who listen can hear it. DDS drops what is sent before a subscriber has been matched."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from gap_ros2 import RosFault
from gap_ros2.interfaces import load_type, to_message
from gap_ros2.names import advice_on_absent, agreed_type
from gap_ros2.node import RosNode
from gap_ros2.subscribing import Qos
from gap_ros2.waiting import Deadline

_DISCOVERY_S = 1.0
"""How long the graph takes to show every subscriber to a process that has just joined it."""


class Publishers:
    """They last as long as the process, and so do their latched messages."""

    def __init__(self, ros: RosNode) -> None:
        self._ros = ros
        self._made: dict[str, tuple[str, bool, Any]] = {}
        ros.before_closing.append(self._flush)

    def publish(
        self, topic: str, type_name: str | None, value: Any, latched: bool, least: int, deadline: Deadline
    ) -> int:
        """Returns how many subscribers it reached."""
        if type_name:  # A wrong field is reported without a wait.
            to_message(load_type(type_name), value, "message")
        if topic not in self._made:
            self._make(topic, type_name, latched, least, deadline)
        made_as, made_latched, publisher = self._made[topic]
        agreed_type(topic, type_name, [made_as])
        if latched != made_latched:
            raise RosFault(f"This process has published {topic!r} with latched={made_latched}. Keep to that.")
        message = to_message(publisher.msg_type, value, "message")
        if not deadline.wait(lambda: publisher.get_subscription_count() >= least):
            raise self._too_few(topic, publisher.get_subscription_count(), least, latched, deadline)
        publisher.publish(message)
        return int(publisher.get_subscription_count())

    def _make(self, topic: str, type_name: str | None, latched: bool, least: int, deadline: Deadline) -> None:
        node = self._ros.node
        deadline.wait(lambda: time.monotonic() > self._ros.joined_at + _DISCOVERY_S)
        if not least and not type_name and not node.count_subscribers(topic):
            raise RosFault(f"{topic!r} has no subscriber to take its type from. Give the type.")
        if least and not deadline.wait(lambda: node.count_subscribers(topic)):
            raise self._too_few(topic, 0, least, latched, deadline)
        subscribers = node.get_subscriptions_info_by_topic(topic)
        chosen = agreed_type(topic, type_name, [each.topic_type for each in subscribers])
        able = sum(each.topic_type == chosen and Qos.of(each).latched <= latched for each in subscribers)
        if least and not able:
            raise self._too_few(topic, 0, least, latched, deadline)

        def make() -> Any:
            if topic not in self._made:
                profile = Qos(reliable=True, latched=latched).profile(1 if latched else 100)
                self._made[topic] = chosen, latched, node.create_publisher(load_type(chosen), topic, profile)
            return self._made[topic][2]

        publisher = self._ros.call(make)
        Deadline(_DISCOVERY_S).wait(lambda: publisher.get_subscription_count() >= able)

    def _too_few(self, topic: str, matched: int, least: int, latched: bool, deadline: Deadline) -> RosFault:
        node = self._ros.node
        if not latched and any(Qos.of(each).latched for each in node.get_subscriptions_info_by_topic(topic)):
            return RosFault(f"A subscriber of {topic!r} takes only latched messages. Give latched=true.")
        advice = advice_on_absent(topic, [name for name, _ in node.get_topic_names_and_types()])
        return RosFault(
            f"After {deadline}, {topic!r} has {matched} of the {least} subscribers that it needs, so nothing was "
            f"sent. {advice} To send regardless, give subscribers=0."
        )

    def _flush(self) -> None:
        from rclpy.duration import Duration

        for *_, publisher in self._made.values():
            with suppress(RuntimeError):  # Not every middleware can.
                publisher.wait_for_all_acked(Duration(seconds=1))
