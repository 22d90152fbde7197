"""What a run tells its trace sinks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from gap_core.model import Node
from gap_core.options import Option

if TYPE_CHECKING:
    from gap_core.context import Branch, ExecutionResult, Frame, NodeContext, Run
    from gap_core.extensions import Setup

__all__ = [
    "BranchCancelled",
    "BranchStarted",
    "CallFinished",
    "CallStarted",
    "ControlStep",
    "Event",
    "InputsResolved",
    "NodeFinished",
    "NodeStarted",
    "Note",
    "RouteTaken",
    "Sink",
    "StreamRead",
    "TerminalTaken",
    "TraceSink",
]


class Event:
    """A sink should ignore the kinds of event that it does not know."""


@attrs.define(eq=False)
class NodeStarted(Event):
    ctx: NodeContext


@attrs.define(eq=False)
class InputsResolved(Event):
    """The values are those that the references read. The node gets copies of them."""

    ctx: NodeContext
    inputs: dict[str, Any]


@attrs.define(eq=False)
class NodeFinished(Event):
    ctx: NodeContext
    output: Any
    """With an `error` this is None, unless the node returned after it had been cancelled."""
    error: BaseException | None


@attrs.define(eq=False)
class CallStarted(Event):
    ctx: NodeContext
    tool: str
    request: dict[str, Any]
    own: bool
    """Whether it is a tool node's own call, rather than a `ctx.tool` call."""


@attrs.define(eq=False)
class CallFinished(Event):
    call: CallStarted
    response: Any
    error: BaseException | None


@attrs.define(eq=False)
class RouteTaken(Event):
    """A conditional edge was looked up, for the visit at `address`. With no `target` the run fails."""

    node: Node
    address: str
    value: Any
    expected: list[str]
    target: str | None


@attrs.define(eq=False)
class StreamRead(Event):
    ctx: NodeContext
    stream: str
    seq: int
    """How many reads this visit made before."""
    value: Any
    sampled_at: float


@attrs.define(eq=False)
class Note(Event):
    """Anything else for the trace, about a visit or the whole run: a checkpoint's result, a server's output."""

    ctx: NodeContext | None
    kind: str
    data: dict[str, Any]


@attrs.define(eq=False)
class ControlStep(Event):
    """A connector has let one control step pass, for the code at `frame`."""

    frame: Frame
    duration_s: float
    simulated: bool
    read: Callable[[], dict[str, Any]]
    """Gives the arm's state now, such as `joints` and `gripper`. Call it before `handle` returns, or never."""


@attrs.define(eq=False)
class BranchStarted(Event):
    branch: Branch


@attrs.define(eq=False)
class BranchCancelled(Event):
    """Sent just before its token is set. The branches inside it are cancelled with it, and send nothing."""

    branch: Branch
    by: str | None
    """The address of the visit whose failure or result cancels it. None for a deadline, or any cause outside it."""


@attrs.define(eq=False)
class TerminalTaken(Event):
    """The operator is being asked something, or no longer is. Meanwhile nothing else should draw there."""

    taken: bool


class Sink(Protocol):
    """Follows one run. If it raises it is dropped, the run goes on, and `trace_error` says why."""

    def handle(self, event: Event) -> None:
        """Called on the node's own thread, so from several at once.

        The values are the live ones: copy what is kept, and leave out what `run.secrets` hides.
        """

    def close(self, result: ExecutionResult) -> None:
        """Called once, however the run ended. A node that ignored a stop may still be sending events."""


@attrs.frozen
class TraceSink:
    name: str
    prepare: Callable[[Setup], Callable[[Run], Sink] | None]
    """Called once for each executor. It returns None to stay off, or what opens a sink for each run.

    Either may raise `BadInput` to refuse the run before anything moves.
    """
    options: tuple[Option, ...] = ()
