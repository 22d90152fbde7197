"""Subscribing to streams over Zenoh, with no scouting and no port of our own."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import zenoh
import zenoh.ext

from gap_core.errors import BadInput
from gap_messages.message import ContextOnly, Decoded, Decoder, Message, decode_json, try_decode
from gap_messages.rmw_graph import RosNode

LOCAL_ROUTER = "tcp/127.0.0.1:7447"

_ENDPOINT = re.compile(r"(tcp|udp|tls|quic|ws)/\S+:\d{1,5}([?#]\S*)?|unixsock-stream/.+")
_RMW_TYPE = re.compile(r"/(\w+)::msg::dds_::(\w+)_/[^/]+$")


def zenoh_config(endpoints: Sequence[str] = ()) -> zenoh.Config:
    """Reaches `endpoints`, or else this machine's router. Zenoh's own default scouts, and listens everywhere."""
    for endpoint in endpoints:
        if not _ENDPOINT.fullmatch(endpoint):
            raise BadInput(f"{endpoint!r} is not a Zenoh endpoint. Write one such as {LOCAL_ROUTER}.")
    settings: dict[str, Any] = {
        # A router forwards everything to a client, but a client has only one link.
        "mode": "peer" if len(endpoints) > 1 else "client",
        "connect": {"endpoints": list(endpoints) or [LOCAL_ROUTER]},
        "listen": {"endpoints": []},
        "scouting": {"multicast": {"enabled": False}, "gossip": {"enabled": False}},
        "transport": {"shared_memory": {"enabled": False}},
    }
    return zenoh.Config.from_json5(json.dumps(settings))


def keys_of(stream: str) -> list[zenoh.KeyExpr]:
    """The stream's own name as a key, and the keys that ROS 2's rmw_zenoh gives a topic of that name."""
    key = stream.removeprefix("/")
    if re.search(r"[*$?#]|//|^/|/$|^$", key):
        raise BadInput(
            f"{stream!r} cannot be a Zenoh key. Give one stream's name, without wildcards or a last '/'."
        )
    return [zenoh.KeyExpr(key), zenoh.KeyExpr(f"{_ros_domain()}/{key}/*/*")]


def _ros_domain() -> int:
    domain = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    if not domain.isdecimal():
        raise BadInput(f"ROS_DOMAIN_ID is {domain!r}. Set it to a whole number.")
    return int(domain)


class ZenohLink:
    """A session. Making one raises `ConnectionError` if its one endpoint does not answer; later it reconnects."""

    def __init__(self, endpoints: Sequence[str] = ()) -> None:
        try:
            self._session = zenoh.open(zenoh_config(endpoints))
        except zenoh.ZError as fault:
            raise ConnectionError(
                f"No Zenoh node answers at {', '.join(endpoints) or LOCAL_ROUTER}."
            ) from fault
        self._subscribers: list[Any] = []
        self._ros_node = RosNode(self._session)

    def subscribe(
        self, stream: str, deliver: Callable[[Message], object], *, last_value: bool = False
    ) -> None:
        """Call `deliver` with each decoded sample, stamped on arrival, on Zenoh's own thread.

        With `last_value`, it also gets what a publisher or a storage has kept, and the sender's stamps count.
        """

        def take(sample: zenoh.Sample, unstamped: float | None = None) -> None:
            stamp = arrival = time.time()
            if last_value and sample.timestamp:
                stamp = min(sample.timestamp.get_time().timestamp(), arrival)
            elif unstamped is not None:
                stamp = unstamped
            if sample.kind == zenoh.SampleKind.PUT:
                deliver(Message(stream, stamp, *_decode(sample)))
            elif last_value:
                deliver(ContextOnly(stream, stamp, None))  # It was deleted.

        def take_kept(reply: zenoh.Reply) -> None:
            if reply.ok:
                take(reply.ok, unstamped=0.0)  # Its age is unknown, so it must not pass for fresh.

        for key in keys_of(stream):
            # Direct callbacks keep the order of arrival across streams, and have no hidden queue.
            handler = zenoh.handlers.Callback(take, indirect=False)
            if last_value:
                history = zenoh.ext.HistoryConfig(detect_late_publishers=True, max_samples=1)
                subscriber = zenoh.ext.declare_advanced_subscriber(
                    self._session, key, handler, history=history
                )
                self._subscribers.append(subscriber)
                self._session.get(key, zenoh.handlers.Callback(take_kept, indirect=False))
            else:
                self._subscribers.append(self._session.declare_subscriber(key, handler))
        self._ros_node.announce_subscriber(_ros_domain(), "/" + stream.removeprefix("/"))

    def close(self) -> None:
        self._ros_node.close()
        while self._subscribers:
            self._subscribers.pop().undeclare()
        self._session.close()  # type: ignore[no-untyped-call]


def _decode(sample: zenoh.Sample) -> Decoded:
    """CDR where an rmw_zenoh key or the encoding `application/cdr;TYPE` names a ROS 2 type, and otherwise JSON."""
    encoding, _, type_name = str(sample.encoding).partition(";")
    if named := _RMW_TYPE.search(str(sample.key_expr)):
        encoding, type_name = "application/cdr", f"{named[1]}/msg/{named[2]}"
    if encoding == "application/cdr":
        return try_decode(lambda payload: _ros2_decoder(type_name)(payload), sample.payload.to_bytes())
    return try_decode(decode_json, sample.payload.to_bytes())


@lru_cache(maxsize=256)
def _ros2_decoder(type_name: str) -> Decoder:
    from gap_messages.ros import ros_decoder

    return ros_decoder(type_name)
