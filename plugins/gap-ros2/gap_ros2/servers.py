"""Finding the server of a service or an action, and keeping a client of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from gap_ros2 import RosFault
from gap_ros2.interfaces import full_type, load_type
from gap_ros2.names import absolute, advice_on_absent, agreed_type
from gap_ros2.node import RosNode, SpinningNode
from gap_ros2.service_client import ServiceClient
from gap_ros2.waiting import Deadline


class Server(NamedTuple):
    name: str
    type_name: str
    type: Any
    client: Any


class Servers(ABC):
    """The servers of one kind that a node has used."""

    kind: ClassVar[str]
    noun: ClassVar[str]

    def __init__(self, ros: RosNode) -> None:
        self.ros = ros
        self._known: dict[str, Server] = {}

    def find(self, name: str, type_name: str | None, deadline: Deadline) -> Server:
        """Wait until it is ready. With no `type_name`, the server's own is used."""
        name, wanted = absolute(name), full_type(type_name, self.kind)
        known = self._known.get(name)
        if known and wanted in (None, known.type_name) and self.is_ready(known):
            return known
        if wanted:
            load_type(wanted)
        if found := deadline.wait(lambda: self._ready_server(name, wanted)):
            return found
        advice = advice_on_absent(name, self._served())
        raise RosFault(f"No server offered the {self.noun} {name!r} within {deadline}. {advice}")

    def _ready_server(self, name: str, wanted: str | None) -> Server | None:
        if not (types := self._served().get(name)):
            return None
        server = self.ros.call(lambda: self._connect(name, agreed_type(name, wanted, types)))
        return server if self.is_ready(server) else None

    def _connect(self, name: str, type_name: str) -> Server:
        known = self._known.get(name)
        if not known or known.type_name != type_name:
            kind = load_type(type_name)
            if known:  # DDS allows a process one type for each name.
                self._known.pop(name).client.destroy()
            self._known[name] = Server(name, type_name, kind, self._create(kind, name))
        return self._known[name]

    def _served(self) -> dict[str, list[str]]:
        """Each name's types. They are asked node by node, as the whole graph's list has clients in it too."""
        served: dict[str, list[str]] = defaultdict(list)
        for node, namespace in self.ros.node.get_node_names_and_namespaces():
            with suppress(RuntimeError):  # The node has just left.
                for name, types in self._served_by(node, namespace):
                    served[name] += types
        return served

    @abstractmethod
    def is_ready(self, server: Server) -> bool: ...

    @abstractmethod
    def _served_by(self, node: str, namespace: str) -> Any: ...

    @abstractmethod
    def _create(self, kind: Any, name: str) -> Any: ...


class Services(Servers):
    kind, noun = "srv", "service"

    def is_ready(self, server: Server) -> bool:
        return bool(server.client.is_ready())

    def _served_by(self, node: str, namespace: str) -> Any:
        return self.ros.node.get_service_names_and_types_by_node(node, namespace)

    def _create(self, kind: Any, name: str) -> Any:
        return ServiceClient(self.ros, kind, name)


class Actions(Servers):
    kind, noun = "action", "action"
    ros: SpinningNode

    def is_ready(self, server: Server) -> bool:
        return bool(server.client.server_is_ready())

    def _served_by(self, node: str, namespace: str) -> Any:
        from rclpy.action import get_action_server_names_and_types_by_node

        return get_action_server_names_and_types_by_node(self.ros.node, node, namespace)

    def _create(self, kind: Any, name: str) -> Any:
        from rclpy.action import ActionClient

        return ActionClient(self.ros.node, kind, name)
