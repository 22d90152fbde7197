"""The `ros2.*` tools."""

from __future__ import annotations

import os
import reprlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypedDict, TypeVar

from gap_core.context import NodeContext
from gap_core.errors import ToolError
from gap_core.events import Note
from gap_core.tools import Tool, tool
from gap_core.types import Se3Pose
from gap_messages.message import Message, Unreadable, cannot_decode
from gap_ros2 import RosFault
from gap_ros2.goals import Goal
from gap_ros2.interfaces import full_type, load_type, to_message, to_plain
from gap_ros2.listener import TransformListener
from gap_ros2.names import absolute, advice_on_absent
from gap_ros2.node import RosNode, SpinningNode
from gap_ros2.publishing import Publishers
from gap_ros2.servers import Actions, Services
from gap_ros2.subscribing import LATCHED, Subscription, topics_of
from gap_ros2.waiting import Deadline

_T = TypeVar("_T")
_ACTS = ("sim_step", Tool.REAL)
"""So tagged, a tool refuses unknown keywords, guards count it, and a simulated run does not call it."""
_HISTORY_S = 0.1
"""How long the rest of a latched topic's history may take to follow its oldest message."""
_parts: dict[tuple[int, object], Any] = {}
_making = threading.RLock()


class Reading(TypedDict):
    message: Any
    stamp: float | None


class Published(TypedDict):
    subscribers: int


class Transform(TypedDict):
    pose: Se3Pose
    stamp: float | None


@tool(name="ros2.call_service", tags=_ACTS)
def call_service(
    ctx: NodeContext,
    service: str,
    request: dict[str, Any] | None = None,
    type: str | None = None,
    timeout_s: float | None = 5.0,
) -> dict[str, Any]:
    """Call a ROS 2 service, and give its response."""
    with _faults_of("ros2.call_service"):
        deadline, services = Deadline(timeout_s, ctx.cancel_token), _on_a_node(Services, RosNode)
        server = services.find(service, type, deadline)
        message = to_message(server.type.Request, {} if request is None else request, "request")
        ctx.cancel_token.raise_if_set()
        response: dict[str, Any] = to_plain(server.client.call(message, deadline))
        return response


@tool(name="ros2.run_action", tags=_ACTS)
def run_action(
    ctx: NodeContext,
    action: str,
    goal: dict[str, Any] | None = None,
    type: str | None = None,
    timeout_s: float | None = 60.0,
    wait_s: float | None = 5.0,
) -> dict[str, Any]:
    """Send a goal to a ROS 2 action, and give its result. `wait_s` is for the server to appear and accept it."""
    with _faults_of("ros2.run_action"):
        token, actions = ctx.cancel_token, _on_a_node(Actions)
        to_start, to_finish = Deadline(wait_s, token), Deadline(timeout_s, token)
        server = actions.find(action, type, to_start)
        message = to_message(server.type.Goal, {} if goal is None else goal, "goal")
        updates: deque[Any] = deque()

        def is_over() -> bool:
            over = sent.is_over()
            while updates:
                feedback = to_plain(updates.popleft())
                ctx.run.emit(Note(ctx, "ros2_feedback", {"action": server.name, "feedback": feedback}))
            return over

        with _running(ctx, lambda: Goal(actions, server, message, updates.append)) as sent:
            if not Deadline(wait_s, token).wait(
                lambda: sent.answered.is_set() or is_over(), sent.answered.wait
            ):
                raise RosFault(f"The server of {server.name!r} did not answer the goal within {to_start}.")
            if not to_finish.wait(is_over, sent.over.wait):
                raise RosFault(
                    f"The goal of {server.name!r} did not finish within {to_finish}, and was cancelled."
                )
        token.raise_if_set()
        if sent.failure:
            raise RosFault(sent.failure)
        return sent.result


@tool(name="ros2.publish", tags=_ACTS)
def publish(
    ctx: NodeContext,
    topic: str,
    message: dict[str, Any] | None = None,
    type: str | None = None,
    latched: bool = False,
    subscribers: int = 1,
    timeout_s: float | None = 5.0,
) -> Published:
    """Publish one message on a ROS 2 topic, once it has this many `subscribers`."""
    with _faults_of("ros2.publish"):
        _check("latched", latched, bool, "true or false")
        _check("subscribers", subscribers, int, "a whole number")
        publishers, deadline = _on_a_node(Publishers), Deadline(timeout_s, ctx.cancel_token)
        value, type_name = {} if message is None else message, full_type(type, "msg")
        return {
            "subscribers": publishers.publish(
                absolute(topic), type_name, value, latched, subscribers, deadline
            )
        }


@tool(name="ros2.read_topic", external=True)
def read_topic(
    ctx: NodeContext, topic: str, type: str | None = None, raw: bool = False, timeout_s: float | None = 5.0
) -> Reading:
    """Give a ROS 2 topic's next message, or its latched one. Unless `raw`, images and poses take gap's forms."""
    with _faults_of("ros2.read_topic"):
        _check("raw", raw, bool, "true or false")
        ros, deadline = _shared("topics", SpinningNode), Deadline(timeout_s, ctx.cancel_token)
        if type_name := full_type(type, "msg"):
            load_type(type_name)
        latest: deque[Message] = deque(maxlen=1)
        with closing(Subscription(ros, topic, latest.append, True, type_name, raw)) as subscription:

            def has_come() -> bool:
                subscription.match_publishers()
                return bool(latest)

            if not deadline.wait(has_come):
                name = subscription.topic
                if subscription.offered:
                    raise RosFault(f"{name!r} has a publisher, but no message came within {deadline}.")
                advice = advice_on_absent(name, topics_of(ros))
                raise RosFault(f"{name!r} had no publisher within {deadline}. {advice}")
            if LATCHED in subscription.offered:
                ctx.sleep(_HISTORY_S)
        if isinstance(latest[0].value, Unreadable):
            raise RosFault(f"{cannot_decode(latest[0])} For its plain fields, give raw=true.")
        return {"message": latest[0].value, "stamp": latest[0].stamp}


@tool(name="ros2.get_transform", external=True)
def get_transform(
    ctx: NodeContext, frame: str, in_frame: str, stamp: float | None = None, timeout_s: float | None = 5.0
) -> Transform:
    """Give the pose of `frame` in `in_frame` from /tf and /tf_static: the next to come, or that at a header stamp."""
    with _faults_of("ros2.get_transform"):
        _check("frame", frame, str, "a frame's name")
        _check("in_frame", in_frame, str, "a frame's name")
        _check("stamp", stamp, int | float | None, "seconds")
        listener = _shared(TransformListener, TransformListener)
        pose, at = listener.look_up(frame, in_frame, stamp, Deadline(timeout_s, ctx.cancel_token))
        return {"pose": pose, "stamp": at}


class _Halt:
    """Lets the core wait for a goal's end before another route runs, even if it has given up on the tool."""

    goal: Goal | None = None

    def __call__(self) -> None:
        with _faults_of("ros2.run_action"):
            if goal := self.goal:
                goal.end()


@contextmanager
def _running(ctx: NodeContext, send: Callable[[], Goal]) -> Iterator[Goal]:
    """However the block is left, the goal is over, or else the run is stopped."""
    # They are reused, as the run keeps each with the frame that last gave it.
    idle: list[_Halt] = ctx.run.shared(_Halt, list)
    with _making:
        halt = idle.pop() if idle else _Halt()
    ctx.on_halt(halt)
    ctx.cancel_token.raise_if_set()
    halt.goal = goal = send()
    try:
        with ctx.cancel_token.on_cancel(goal.cancel):
            yield goal
    finally:
        goal.end()
        halt.goal = None
        idle.append(halt)


def _shared(key: object, make: Callable[[], _T]) -> _T:
    """One for the whole process, as joining the graph and finding a server take far longer than a call."""
    key = os.getpid(), key
    if key not in _parts:
        with _making:
            if key not in _parts:
                _parts[key] = make()
    part: _T = _parts[key]
    return part


def _on_a_node(kind: Callable[[RosNode], _T], node: type[RosNode] = SpinningNode) -> _T:
    """Each kind has its own, so that decoding an image never delays the cancelling of a goal."""
    return _shared(kind, lambda: kind(node()))


def _check(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind) or value != value:
        raise RosFault(f"{name} is {reprlib.repr(value)}. Give {wanted}.")


@contextmanager
def _faults_of(tool_name: str) -> Iterator[None]:
    try:
        yield
    except RosFault as fault:
        raise ToolError(tool_name, str(fault)) from None
