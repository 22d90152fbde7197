"""Where code stands in a run, and what it can do from there. The engine implements the abstract methods."""

from __future__ import annotations

import logging
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from gap_core.errors import NodeExecutionError, TaskCancelled, describe
from gap_core.model import Node
from gap_core.values.secrets import Secrets

if TYPE_CHECKING:
    from gap_core.events import Event, Sink
    from gap_core.extensions import Setup

__all__ = [
    "Branch",
    "Call",
    "CancelToken",
    "ExecutionResult",
    "Frame",
    "Live",
    "NodeContext",
    "Run",
    "current_run",
]

logger = logging.getLogger("gap")
_T = TypeVar("_T")

Call = Callable[["NodeContext", dict[str, Any]], Any]
"""A tool's call or a node's visit: `call(ctx, arguments)` gives the result. Layers wrap these."""

LONGEST_WAIT_S = threading.TIMEOUT_MAX / 2
"""Stands for any longer time, such as `math.inf`, which a lock would refuse."""

current_frame: ContextVar[Frame | None] = ContextVar("gap_frame", default=None)


def current_run() -> Run | None:
    """The run that this code is a part of, on whichever of its threads."""
    frame = current_frame.get()
    return frame.run if frame else None


class CancelToken:
    """Set once, from any thread, alone or with its parent. Long loops call `raise_if_set` on each turn."""

    def __init__(self, parent: CancelToken | None = None) -> None:
        self.reason: str | None = None
        self._callbacks: dict[object, Callable[[], object]] = {}
        self._children: dict[weakref.ref[CancelToken], None] = {}
        if parent:
            self._parent = parent  # A token in between must live for as long as this one does.
            parent._children[weakref.ref(self, parent._children.pop)] = None
            self.reason = self.reason or parent.reason

    def is_set(self) -> bool:
        return self.reason is not None

    def raise_if_set(self) -> None:
        if self.reason is not None:
            raise TaskCancelled(self.reason)

    def cancel(self, reason: str = "The task was cancelled.") -> None:
        """Set this token and those below it, and then call their callbacks. The first reason is kept."""
        tokens = [self]
        for token in tokens:  # It grows as it is read.
            if token.reason is None:
                token.reason = reason
            tokens += filter(None, [child() for child in token._children.copy()])
        for token in tokens:
            for key in token._callbacks.copy():
                token._fire(key)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Sleep until the token is set or the time is up, and say whether it is set."""
        woken = threading.Event()
        with self.on_cancel(woken.set):
            return woken.wait(timeout_s and min(timeout_s, LONGEST_WAIT_S))

    @contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` once if the token is set before or during the block. It must not block."""
        key = object()
        try:
            self.add_callback(callback, key)
            yield
        finally:
            self._callbacks.pop(key, None)

    def add_callback(self, callback: Callable[[], object], key: object = None) -> None:
        """As `on_cancel`, for as long as the token lives."""
        self._callbacks[key := key or callback] = callback
        if self.reason is not None:
            self._fire(key)

    def _fire(self, key: object) -> None:
        # pop is atomic, so that of two racing threads only one gets the callback.
        if callback := self._callbacks.pop(key, None):
            try:
                callback()
            except Exception as fault:
                logger.error("A cancellation callback failed: %s", describe(fault))


@attrs.define(eq=False)
class ExecutionResult:
    success: bool = False
    exit_status: str | None = None
    """The status of the end node, if one was reached."""
    outputs: dict[str, Any] = attrs.field(factory=dict)
    """Each subgraph's bound outputs, and the result of each top-level tool, script or router node."""
    trace_path: Path | None = None
    checkpoint_results: list[Any] = attrs.field(factory=list)
    error: BaseException | None = None
    caught_errors: list[NodeExecutionError] = attrs.field(factory=list)
    """The failures that `on_error` routed, and those of recovery calls: the last 1,000."""
    duration_s: float = 0.0
    trace_error: str | None = None
    """Why the trace is incomplete, if it is. That never fails a run."""


class Clock:
    """What time limits count: a simulated step as its simulated duration, and no time while it is paused."""

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def paused(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def on_step(self, listener: Callable[[], object]) -> AbstractContextManager[None]:
        """During the block, call `listener` after each control step, before the next. It must not raise."""


class Live:
    """An output or input that keeps changing. References read through it."""

    @abstractmethod
    def newest(self, frame: Frame) -> Any:
        """The value that a reference goes on into. It may block, but must honour `frame.cancel_token`."""

    def whole(self, frame: Frame) -> Any:
        """What a reference that ends here gives."""
        return self.newest(frame)

    def close(self) -> None:
        """A new pass of a loop has cleared this output."""


class Frame:
    """A place in a run: the run itself, a scope, a branch, or a node's visit."""

    run: Run
    parent: Frame | None
    cancel_token: CancelToken
    state: dict[Any, Any]
    """For plugins to keep what lives as long as this frame."""
    outputs: dict[str, Any]
    """What references made here can read: the scope's node outputs, and its inputs under `in`."""
    catches = False
    """Whether a node's failure in here is handled, rather than stopping the run."""

    @property
    @abstractmethod
    def scope(self) -> Frame:
        """The top level, or the visit of a subgraph, that this lies in."""

    @property
    def address(self) -> str:
        """Names this place the same way on every run, whatever the threads do: `grasp@2/close@0`."""
        return self.parent.address if self.parent else ""

    @property
    def detached(self) -> bool:
        """Whether this lies inside a background task, whose timing no super-step governs."""
        return self.parent is not None and self.parent.detached

    @property
    def replaying(self) -> bool:
        """Whether a recording answers here and now: all through a replay, and until a resumed run goes live."""
        run = self.run
        return run.replays(self) or (run.caller is not None and run.caller.replaying)

    def lineage(self) -> Iterator[Frame]:
        """This frame and each that it lies in, on through the runs that started this one."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent or frame.run.caller

    @abstractmethod
    def branch(self, cancel_token: CancelToken | None = None, *, catches: bool = False) -> Branch:
        """A part of the work here that can be cancelled alone, also by setting `cancel_token`.

        `catches` says that the caller handles a node's failure in it, which otherwise stops the run.
        """

    @abstractmethod
    def run_copy(self, name: str, inputs: Mapping[str, Any] | None = None, copy: int | None = None) -> Any:
        """Visit a node of this scope here and now, with `inputs` over its own. It is traced as `name#copy`."""

    @abstractmethod
    def aside(self, name: str) -> Branch:
        """A branch that is `detached`, as a background task's is, for work that a replay is not to repeat."""

    def side_by_side(self, tasks: Sequence[Callable[[Frame], _T]]) -> list[_T]:
        """`Branch.gather` in a new branch. A lone task runs on this thread."""
        return self.branch().gather(tasks) if len(tasks) > 1 else [task(self) for task in tasks]

    @abstractmethod
    def until_failure(self, tasks: Sequence[Callable[[Frame], _T]]) -> dict[int, _T]:
        """`side_by_side`, but a copy whose edge can only lead to failure cancels the rest. Results are by index."""

    @abstractmethod
    def keep(self, task: Callable[[Branch], object], name: str) -> Branch:
        """Run `task` in the background until the scope ends, or the branch is closed. Its failure fails the scope."""

    @abstractmethod
    def contact(
        self, name: str, function: Callable[..., Any], /, optional: bool = False, **kwargs: Any
    ) -> Any:
        """Read the outside world by `function(ctx=self, **kwargs)`, through the layers, as if it were a tool.

        A cassette records the result, which must suit the codec, and a replay never calls the function.
        An `optional` contact must move nothing. It is made even after a stop, and gives None if not recorded.
        """

    @abstractmethod
    def stepped(
        self, duration_s: float, read: Callable[[], dict[str, Any]], simulated_in_s: float | None = None
    ) -> None:
        """For a connector, after each control step: see `ControlStep`. A simulator says how long it really took.

        Time limits and monitors act here, so check `cancel_token` before the next step.
        """

    @abstractmethod
    def on_halt(self, halt: Callable[[], object]) -> None:
        """For a tool that returns while its motion goes on. `halt` must end that motion, and wait until it has.

        It is called if this frame, or anything that it lies in, fails or is cancelled. Given again, it moves
        to the later frame.
        """

    @abstractmethod
    def halt_motions(self) -> None:
        """Halt each motion that began in this frame, and wait until it has. The core does so on a failure."""


class Branch(Frame):
    """Work that can be cancelled, or given a deadline. Parallel steps, Send and streams all run in one."""

    name: str
    """Like an address, it is the same on every run."""
    parallel = False
    """Whether the frames just inside it run at the same time."""
    has_returned = False
    """For that of a task of `until_failure`: whether the task is over."""
    expired = False
    """Whether its deadline has cancelled it."""
    left_behind = False
    """Whether the run has gone on while a task in it was stuck. What that task still does counts for nothing."""

    @property
    @abstractmethod
    def ctx(self) -> NodeContext:
        """The context of the visit that made the branch, with the branch's cancel token."""

    @abstractmethod
    def gather(self, tasks: Sequence[Callable[[Branch], _T]], timeout_s: float | None = None) -> list[_T]:
        """Run tasks on threads, within `max_node_workers`, and return their results in order.

        The first failure cancels the branch, and is raised once the others have returned. After `cancel`, this
        raises `TaskCancelled` instead. After `timeout_s` on the run's clock it raises `TimeoutError`.

        With a `timeout_s`, even `math.inf`, every task starts at once, whatever `max_node_workers` is, and one
        that is stuck is left behind when the branch has been cancelled for the grace time.
        """

    @abstractmethod
    def cancel(self, reason: str, by: str | None = None) -> None:
        """Cancel all that runs in it. `by` is the address of the visit in it whose result is the cause."""

    def expire(self) -> None:
        """Let its deadline pass now. In a replay no clock does so, and the cassette calls this."""
        self.expired = True
        self.cancel("Its time is up.")

    @abstractmethod
    def close(self) -> None:
        """Cancel it. A background task is given the grace time to return."""


class NodeContext(Frame):
    """What a script or a tool gets as `ctx`. There is one for each visit of a node."""

    parent: Frame
    node: Node
    copy: int | None
    """Its index, if it runs as a copy."""
    visit: int
    """How many times this node ran before in this scope."""
    in_recovery = False
    """Whether this is an end node, making its recovery calls."""
    publisher: Callable[[Any], None] | None = None
    """Receives what it publishes."""

    @property
    def node_id(self) -> str:
        """The node's name in traces: `close`, `grasp_sg.close` or `score#3`."""
        return self.node.id if self.copy is None else f"{self.node.id}#{self.copy}"

    @abstractmethod
    def tool(self, name: str, /, **kwargs: Any) -> Any:
        """Call a tool by name, through the trace, the guards and any cassette."""

    def sleep(self, seconds: float) -> None:
        """Wait for the outside world. A stop cuts the wait short and raises, and a replay does not wait at all."""
        if not self.replaying:
            self.cancel_token.wait(seconds)
        self.cancel_token.raise_if_set()

    def publish(self, value: Any) -> None:
        """Hand a snapshot to the readers of this streaming node."""
        if self.publisher is None:
            raise RuntimeError(f'{self.node_id!r} cannot publish, as it is not marked "streaming": true.')
        self.cancel_token.raise_if_set()
        self.publisher(value)

    @property
    def policy_executor(self) -> Any:
        """The cache of clients for policy servers."""
        return self.service("policy_executor")

    @abstractmethod
    def service(self, name: str) -> Any:
        """What a plugin offers to scripts under `name` (see `Setup.services`)."""

    @abstractmethod
    def stand_in(self, outputs: Mapping[str, Sequence[Any]]) -> None:
        """Count other nodes as completed, each with the outputs of its copies, once this visit is.

        The run then follows their edges and this node's static ones. The node's kind must have `hands_to`.
        """

    @abstractmethod
    def routes_for(self, failure: NodeExecutionError, output: Any) -> None:
        """Say that this visit gives `output` because of a caught error. It is the cause, if that route must fail."""

    @abstractmethod
    def take_connector(self) -> None:
        """Wait until this run holds the connector, as its first call of a connector's tool does."""

    def __repr__(self) -> str:
        return f"<NodeContext {self.address}>"


class Run(Frame):
    """The root frame. Plugins keep what they need for one run in `state`."""

    setup: Setup
    inputs: dict[str, Any]
    result: ExecutionResult
    secrets: Secrets
    clock: Clock
    """A child run shares its parent's."""
    replays: Callable[[Frame], bool]
    """What `replaying` asks. A plugin that resumes the run replaces it."""
    sinks: tuple[Sink, ...]
    caller: NodeContext | None
    """The visit that started it, if it is the child of another run."""
    threads: set[threading.Thread]
    """Its threads that are at work. Once it has ended, they are the stuck ones."""
    halted_by: BaseException | None
    """What `stop` was given."""

    def shared(self, key: Any, make: Callable[[], _T]) -> _T:
        """`state[key]`, made on first use. Threads that race all get the same one."""
        value: _T = self.state[key] if key in self.state else self.state.setdefault(key, make())
        return value

    @abstractmethod
    def emit(self, event: Event) -> None: ...

    @abstractmethod
    def traced_on_failure(self) -> AbstractContextManager[None]:
        """Keep this thread's events from the sinks, unless the block raises. It is for checks that repeat often."""

    def failure(self, node_id: str, cause: BaseException) -> NodeExecutionError:
        """A node's failure, worded with no secret in it."""
        return NodeExecutionError(node_id, cause, self.secrets.describe(cause))

    @abstractmethod
    def catch(self, fault: NodeExecutionError) -> None:
        """List a failure that was handled in the result's `caught_errors`."""

    @abstractmethod
    def on_finish(self, finisher: Callable[[], object]) -> None:
        """Call `finisher` as the run ends, the last added first, with `result` filled in.

        If it raises, a run that had not failed fails with that error.
        """

    @abstractmethod
    def start_thread(self, job: Callable[[], object], then: Callable[[], object]) -> None:
        """Run `job` and `then` on a daemon thread, outside `max_node_workers`, with the caller's context variables."""

    @abstractmethod
    def stop(self, cause: BaseException) -> None:
        """End the run with `cause`: cancel everything, refuse tool calls and stop the arm. The first cause wins."""

    @abstractmethod
    def finish(self) -> ExecutionResult:
        """Settle the result, run the finishers and close the sinks. Call it only to abandon a run that is stuck."""
