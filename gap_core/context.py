"""Where code stands in a run, and the moves that it can make from there."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gap_core.cancel import CancelToken
from gap_core.errors import NODE_FAULTS, NodeExecutionError, PipelineError, TaskCancelled
from gap_core.findings import suggest
from gap_core.workers import Batch

if TYPE_CHECKING:
    from gap_core.model import Node
    from gap_core.run import Run
    from gap_core.scheduler import Plan

logger = logging.getLogger("gap")
_T = TypeVar("_T")


class _Kept(NamedTuple):
    name: str
    token: CancelToken
    done: threading.Event


class Frame:
    """A place in a run: a scope, a branch of one, or a node's visit. Node kinds work through these moves."""

    run: Run
    parent: Frame | None
    outputs: dict[str, Any]
    """What references made here can read: the scope's node outputs, and its inputs under `in`."""
    cancel_token: CancelToken
    visits: dict[str, int]
    state: dict[Any, Any]
    """For plugins to keep what lives as long as this frame."""
    catches = False
    """Whether a node's failure below here is handled, rather than ending the run."""
    publisher: Callable[[Any], None] | None = None
    """Receives what the nodes that are visited from this frame publish."""
    detached = False
    """Whether this lies inside a kept task, whose timing no super-step governs."""

    @property
    def scope(self) -> Scope:
        frame: Any = self
        while not isinstance(frame, Scope):
            frame = frame.parent
        return frame

    @property
    def address(self) -> str:
        """Names this place the same way on every run, whatever the threads do: `grasp@2/close@0`."""
        return self.parent.address if self.parent else ""

    def branch(self, cancel_token: CancelToken | None = None, *, catches: bool = False) -> Frame:
        """The same place under another cancel token, or with failures handled by the caller."""
        frame = Frame()
        frame.run, frame.parent, frame.outputs, frame.visits = self.run, self, self.outputs, self.visits
        frame.cancel_token, frame.catches = cancel_token or self.cancel_token, catches
        frame.detached, frame.state = self.detached, {}
        return frame

    def run_copy(self, name: str, inputs: Mapping[str, Any] | None = None, copy: int | None = None) -> Any:
        """Run a node of this scope here and now, with `inputs` over its own. It is traced as `name#copy`."""
        plan = self.scope.plan
        if name not in plan.nodes or plan.nodes[name].action.ends_run:
            runnable = [other for other, node in plan.nodes.items() if not node.action.ends_run]
            raise PipelineError(
                f"There is no node {name!r} to run in {plan.place}. {suggest(name, runnable)}"
            )
        self.cancel_token.raise_if_set()
        node = plan.nodes[name]
        try:
            return self.run.compiler.copier(node, plan.graph)(self, inputs, copy)
        except NODE_FAULTS as cause:
            raise node.failure(self, cause, "" if copy is None else f"#{copy}")  # noqa: B904 - cause is kept

    def side_by_side(self, tasks: Sequence[Callable[[Frame], _T]]) -> list[_T]:
        """Run tasks on threads, within `max_node_workers`, and return their results in order.

        The first failure cancels the others, and is raised once they have stopped.
        """
        if len(tasks) < 2:
            return [task(self) for task in tasks]
        with self.cancel_token.child() as token:

            def failed(fault: BaseException) -> None:
                self.escalate(fault)
                token.cancel("A node that ran beside this one failed.")

            batch = Batch(self.run.seats, tasks, self.branch(token), failed)
            self.run.wait_for(batch.done)
        for later in batch.errors[1:]:
            if isinstance(later, Exception):
                logger.warning("Also: %s", self.run.secrets.scrub(str(later)))
        if batch.errors:
            raise batch.errors[0]
        return batch.results

    def keep(self, task: Callable[[Frame], object], name: str) -> None:
        """Run `task` on its own thread until the scope ends. Then it is cancelled and given the grace time.

        A failure that it lets out ends the run, unless the scope has already ended.
        """
        scope, token, done = self.scope, CancelToken(), threading.Event()
        frame = self.branch(token, catches=True)
        frame.detached = True

        def run_task() -> None:
            try:
                with scope.cancel_token.on_cancel(lambda: token.cancel(scope.cancel_token.reason or "")):
                    task(frame)
            except BaseException as fault:
                if not (token.is_set() and isinstance(fault, Exception | TaskCancelled)):
                    self.run.stop(fault)

        scope.kept.append(_Kept(name, token, done))
        self.run.setup.pool.start(run_task, done.set)

    def escalate(self, fault: BaseException) -> None:
        """Stop the run now if nothing above will handle `fault`, so that no arm moves while it unwinds."""
        frame: Frame | None = self
        while frame and not frame.catches:
            frame = frame.parent
        handled = frame is not None and isinstance(fault, NodeExecutionError)
        if not handled and not isinstance(fault, TaskCancelled):
            self.run.stop(fault)


class Scope(Frame):
    """One pass through a plan, which `run_scope` makes: the top level, or one visit of a subgraph."""

    def __init__(self, parent: Frame, plan: Plan, inputs: dict[str, Any], catches: bool = False) -> None:
        self.run = parent.run
        self.parent = parent
        self.outputs = {"in": inputs}
        self.cancel_token = parent.cancel_token
        self.detached = parent.detached
        self.visits, self.state = {}, {}
        self.plan = plan
        self.catches = catches
        self.kept: list[_Kept] = []

    def end_kept(self) -> None:
        for task in self.kept:
            task.token.cancel("Its scope has ended.")
        for name in self.run.wait_out({task.name: task.done for task in self.kept}):
            logger.warning("%r did not stop within the grace time. It can call no more tools.", name)


class NodeContext(Frame):
    """What a script or a tool gets as `ctx`. There is one for each visit of a node."""

    in_recovery = False
    """Whether this is an end node, making its recovery calls."""

    def __init__(self, parent: Frame, node: Node, copy: int | None = None) -> None:
        self.run = parent.run
        self.parent: Frame = parent
        self.outputs = parent.outputs
        self.cancel_token = parent.cancel_token
        self.detached = parent.detached
        self.visits, self.state = {}, {}
        self.node = node
        self.copy = copy
        self._label = label = node.name if copy is None else f"{node.name}#{copy}"
        self.visit = parent.visits[label] = parent.visits.get(label, -1) + 1
        """How many times this node ran before in this scope."""

    def tool(self, name: str, /, **kwargs: Any) -> Any:
        """Call a tool by name, through the trace, the guards and any cassette."""
        run = self.run
        # A stop reaches the run's token first, and this visit's later.
        if run.cancel_token.reason is not None:
            run.cancel_token.raise_if_set()
        return run.setup.dispatcher[name](self, kwargs)

    def sleep(self, seconds: float) -> None:
        """Wait for the outside world. A stop cuts the wait short and raises, and a replay does not wait at all."""
        if not self.run.setup.offline:
            self.cancel_token.wait(seconds)
        self.cancel_token.raise_if_set()

    def publish(self, value: Any) -> None:
        """Hand a snapshot to the readers of this streaming node."""
        if self.parent.publisher is None:
            raise RuntimeError(f'{self.node_id!r} cannot publish, as it is not marked "streaming": true.')
        self.cancel_token.raise_if_set()
        self.parent.publisher(value)

    @property
    def policy_executor(self) -> Any:
        """The cache of clients for policy servers."""
        return self.service("policy_executor")

    def service(self, name: str) -> Any:
        """What a plugin offers to scripts under `name` (see `Setup.services`)."""
        setup = self.run.setup
        if name not in setup.services:
            advice = setup.plugins.absent("service", name) or suggest(name, setup.services)
            raise PipelineError(f"No plugin gives ctx.{name}. {advice}")
        return setup.services[name](self)

    def stand_in(self, outputs: Mapping[str, Sequence[Any]]) -> None:
        """Count other nodes as completed, each with the outputs of its copies, once this visit is.

        The run then follows their edges and this node's static ones. The action must set `stands_in`.
        """
        self.scope.state["stood in", self.node.name] = outputs

    @property
    def node_id(self) -> str:
        """The node's name in traces: `close`, `grasp_sg.close` or `score#3`."""
        return self.node.id if self.copy is None else f"{self.node.id}#{self.copy}"

    @property
    def address(self) -> str:
        return visit_address(self.parent, self._label, self.visit)

    def __repr__(self) -> str:
        return f"<NodeContext {self.address}>"


def visit_address(parent: Frame, label: str, visit: int) -> str:
    above = parent.address
    return f"{above}/{label}@{visit}" if above else f"{label}@{visit}"
