"""Appearing as a subscriber in ROS 2's graph, which rmw_zenoh keeps in Zenoh's liveliness tokens.

Camera drivers and image_transport publish only while they count a subscriber. A node's token is
`@ros2_lv/DOMAIN/SESSION/NODE_ID/NODE_ID/NN/ENCLAVE/NAMESPACE/NODE`. A publisher's or a subscriber's has its own
id in second place, `MP` or `MS` for `NN`, and then `/TOPIC/TYPE/HASH/QOS`. In names, `%` stands for `/`.
"""

from __future__ import annotations

import threading
from typing import Any

import zenoh

_TOPIC_TO_QOS = slice(9, 13)


class RosNode:
    """It joins the graph only once a ROS publisher is seen on one of its topics."""

    def __init__(self, session: zenoh.Session) -> None:
        self._liveliness = session.liveliness()
        self._session_id = str(session.zid())
        self._lock = threading.Lock()
        self._closed = False
        self._watchers: list[Any] = []
        self._tokens: dict[str, zenoh.LivelinessToken] = {}

    def announce_subscriber(self, domain: int, topic: str) -> None:
        """Match each publisher of `topic`, now or later. Only it can say the type's hash, and a QoS that fits."""

        def match(sample: zenoh.Sample) -> None:
            if sample.kind == zenoh.SampleKind.PUT:
                self._declare(domain, "/".join(str(sample.key_expr).split("/")[_TOPIC_TO_QOS]))

        publishers = f"@ros2_lv/{domain}/*/*/*/MP/*/*/*/{topic.replace('/', '%')}/*/*/*/**"
        handler = zenoh.handlers.Callback(match, indirect=False)
        self._watchers.append(self._liveliness.declare_subscriber(publishers, handler, history=True))

    def close(self) -> None:
        with self._lock:
            self._closed = True
        while self._watchers:
            self._watchers.pop().undeclare()
        while self._tokens:
            self._tokens.popitem()[1].undeclare()  # type: ignore[no-untyped-call]

    def _declare(self, domain: int, subscription: str) -> None:
        prefix, name = f"@ros2_lv/{domain}/{self._session_id}/0", f"%/%/gap_{self._session_id[:8]}"
        with self._lock:
            if self._closed or subscription in self._tokens:
                return
            if not self._tokens:
                self._tokens[name] = self._liveliness.declare_token(f"{prefix}/0/NN/{name}")
            key = f"{prefix}/{len(self._tokens)}/MS/{name}/{subscription}"
            self._tokens[subscription] = self._liveliness.declare_token(key)
