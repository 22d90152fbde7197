"""Scopes, branches and visits' contexts, and how a failure spreads through them."""

from __future__ import annotations

import contextvars
import copy
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from gap_core import context
from gap_core._engine.workers import Batch, WorkerLimit
from gap_core.context import CancelToken
from gap_core.errors import NodeExecutionError, PipelineError, TaskCancelled, describe
from gap_core.events import BranchCancelled, BranchStarted, ControlStep
from gap_core.findings import suggest
from gap_core.model import INPUTS, Node

if TYPE_CHECKING:
    from gap_core._engine.run import Run
    from gap_core._engine.steps import Plan

logger = logging.getLogger("gap")
_T = TypeVar("_T")


class Frame(context.Frame):
    run: Run
    parent: Frame | None
    visits: dict[str, int]
    """The number of the latest visit of each node, and of the latest branch of each kind, that began here."""
    siblings: Sequence[Branch] = ()
    """For a task of `until_failure`: the branches of all its tasks."""

    @property
    def scope(self) -> Scope:
        return cast(Frame, self.parent).scope

    def branch(self, cancel_token: CancelToken | None = None, *, catches: bool = False) -> Branch:
        branch = Branch(self, "try" if catches else "", catches)
        if cancel_token:
            cancel_token.add_callback(lambda: branch.cancel(cancel_token.reason or ""))
        return branch

    def run_copy(self, name: str, inputs: Mapping[str, Any] | None = None, copy: int | None = None) -> Any:
        plan = self.scope.plan
        if name not in plan.nodes or name in plan.flow.ends:
            advice = suggest(name, plan.nodes.keys() - plan.flow.ends)
            raise PipelineError(f"There is no node {name!r} to run in {plan.place}. {advice}")
        output = (node := plan.nodes[name]).visit(self, inputs, copy)
        if self.siblings and not (node.hands_on and isinstance(output, list)):
            self.pre_empt_if(name, node.choose(self, output, traced=False))
        return output

    def until_failure(self, tasks: Sequence[Callable[[Any], _T]]) -> dict[int, _T]:
        if not self.scope.plan.may_pre_empt:
            return dict(enumerate(self.side_by_side(tasks)))
        group, results = self.branch(), dict[int, _T]()
        branches = [Branch(group, "task") for _ in tasks]

        def run_task(index: int, _: Frame) -> None:
            (branch := branches[index]).siblings = branches
            try:
                branch.cancel_token.raise_if_set()
                results[index] = tasks[index](branch)
            except (TaskCancelled, NodeExecutionError) as fault:
                branch.escalate(fault)
                if group.cancel_token.is_set() or group.state.get(Branch, branch) is branch:
                    raise  # No sibling has cancelled it.
            branch.has_returned = True

        group.gather([partial(run_task, index) for index in range(len(tasks))])
        return dict(sorted(results.items()))

    def pre_empt_if(self, name: str, choice: Any) -> None:
        """If a node here has chosen a route to failure, cancel all else in its workflow, and wait for its motions."""
        if self.scope.failing or not self.scope.plan.leads_to_failure(name, choice):
            return
        frame = self
        while frame.parent and not (frame.catches and isinstance(frame, Branch)):
            if isinstance(frame, Scope) and not frame.plan.in_subgraph and frame.parent is not self.run:
                break  # The workflow that uses this one may have a route for its failure.
            if not frame._fails_first(self.address or name):
                return
            frame = frame.parent
        frame.halt_motions()

    def _fails_first(self, by: str) -> bool:
        """Of sibling tasks, the first to fail cancels the others. A later one waits here to be cancelled."""
        if self.siblings and cast(Frame, self.parent).state.setdefault(Branch, self) is not self:
            return not self.cancel_token.wait()
        # From the last, so that no worker which this frees finds a task to start.
        for sibling in (each for each in reversed(self.siblings) if each is not self):
            sibling.cancel("A node that ran beside this one failed.", by)
        return True

    def stepped(
        self, duration_s: float, read: Callable[[], dict[str, Any]], simulated_in_s: float | None = None
    ) -> None:
        self.run.emit(ControlStep(self, duration_s, simulated_in_s is not None, read))
        self.run.clock.step(0.0 if simulated_in_s is None else duration_s - simulated_in_s)

    def on_halt(self, halt: Callable[[], object]) -> None:
        self.run.halts[halt] = self

    def aside(self, name: str) -> Branch:
        branch = Background(self, name)
        branch.done.set()  # It has no task of its own to wait for.
        return branch

    def keep(self, task: Callable[[Branch], object], name: str) -> Branch:
        scope, branch = self.scope, Background(self, name)

        def run_task() -> None:
            try:
                task(branch)
            except BaseException as fault:
                if isinstance(fault, NodeExecutionError) and scope.plan.launches:
                    self.escalate(fault)
                elif not (branch.cancel_token.is_set() or isinstance(fault, TaskCancelled)):
                    self.run.stop(fault)

        scope.background = (*(each for each in scope.background if not each.done.is_set()), branch)
        branch._inside().run(self.run.start_thread, run_task, branch.done.set)
        return branch

    def contact(
        self, name: str, function: Callable[..., Any], /, optional: bool = False, **kwargs: Any
    ) -> Any:
        return self.run.dispatcher.contact(name, function, optional)(cast(NodeContext, self), kwargs)

    def halt_motions(self) -> None:
        for halt, began_in in self.run.halts.copy().items():
            if self in began_in.lineage():
                try:
                    halt()
                except Exception as fault:
                    self.run.stop(fault)  # No other route may run while the arm could be moving.
                if self.run.halts.get(halt) is began_in:
                    self.run.halts.pop(halt, None)

    def escalate(self, fault: BaseException) -> None:
        """Cancel now all that `fault` will end as it unwinds, so that no arm moves in the meantime."""
        if isinstance(fault, TaskCancelled):
            return
        frame, outermost = self, None
        while frame.parent and not frame.catches:
            if isinstance(fault, NodeExecutionError) and not frame._fails_first(fault.address):
                return
            outermost = frame if isinstance(frame, Branch) else outermost
            frame = frame.parent
        too_late = outermost is not None and not outermost.fail(fault)
        if not isinstance(fault, NodeExecutionError) or not (frame.catches or too_late):
            self.run.stop(fault)
        elif not too_late:
            frame.halt_motions()


class Scope(Frame):
    """One pass through a plan, which `run_scope` makes: the top level, or one visit of a subgraph or a workflow.

    `catches` says that the caller handles a node's failure in it, which otherwise stops the run.
    """

    background: tuple[Background, ...] = ()
    failing = False
    """Whether it has chosen a route that can only fail."""
    cause: NodeExecutionError | None = None
    """The caught error that made it choose so, if one did."""

    def __init__(
        self, parent: context.Frame, plan: Plan, inputs: dict[str, Any], catches: bool = False
    ) -> None:
        self.parent = parent  # type: ignore[assignment]
        self.run = parent.run  # type: ignore[assignment]
        self.cancel_token = parent.cancel_token
        self.outputs = {INPUTS: inputs}
        # A second attempt of the same visit counts on from the first, so that addresses stay unique.
        self.visits, self.state = parent.state.setdefault(Frame, {}), {}
        self.plan = plan
        self.catches = catches

    @property
    def scope(self) -> Scope:
        return self

    def close_background(self) -> None:
        branches, self.background = self.background, ()
        deadline = self.run.grace_deadline()
        for branch in branches:
            branch.cancel_token.cancel("Its scope has ended.")
        for branch in branches:
            branch.close(deadline)


class Branch(Frame, context.Branch):
    failure: BaseException | None = None
    """What cancelled it, if that was a failure in it."""

    def __init__(self, parent: Frame, kind: str, catches: bool = False) -> None:
        self.parent, self.run, self.outputs, self.visits = parent, parent.run, parent.outputs, parent.visits
        self.cancel_token = CancelToken(parent.cancel_token)
        self.catches, self.state = catches, {}
        number = self.visits[f"|{kind}"] = self.visits.get(f"|{kind}", -1) + 1
        self.name = f"{parent.address}|{kind}{number}"
        self._cancelling, self._cancelled = threading.RLock(), False
        self.run.emit(BranchStarted(self))

    @property
    def ctx(self) -> NodeContext:
        origin = next(frame for frame in self.lineage() if isinstance(frame, NodeContext))
        return origin.moved(parent=self, cancel_token=self.cancel_token)

    def _inside(self) -> contextvars.Context:
        """The context for its threads, in which a run that is started is cancelled with it."""
        inside = contextvars.copy_context()
        inside.run(context.current_frame.set, self)
        return inside

    def gather(self, tasks: Sequence[Callable[[Branch], _T]], timeout_s: float | None = None) -> list[_T]:
        self.parallel = len(tasks) > 1
        if timeout_s is None:
            batch = self._start(self.run.workers(), tasks)
            self.run.wait_for(batch.done)
        else:
            clock = self.run.clock
            deadline = math.inf if self.replaying else clock.now() + timeout_s

            def is_over() -> bool:
                nonlocal deadline
                if deadline == math.inf and not self.replaying:  # A resumed run has gone live.
                    deadline = clock.now() + timeout_s
                if not self.cancel_token.is_set() and clock.now() >= deadline:
                    self.expire()
                return self.cancel_token.is_set()

            with clock.on_step(is_over):  # A simulator takes many steps between two polls.
                batch = self._start(self.run.workers(len(tasks)), tasks)
                self.run.wait_for(batch.done, is_over)
            self.left_behind = not batch.done.is_set()
        if self.cancel_token.is_set():
            self.halt_motions()
        if self.failure:
            raise self.failure
        if self.expired and not cast(Frame, self.parent).cancel_token.is_set():
            raise TimeoutError(f"It took more than {timeout_s} s.")
        self.cancel_token.raise_if_set()
        return batch.results

    def _start(self, limit: WorkerLimit, tasks: Sequence[Callable[[Branch], Any]]) -> Batch:
        return self._inside().run(Batch, limit, tasks, self, self._task_failed)

    def _task_failed(self, fault: BaseException) -> None:
        if isinstance(fault, TaskCancelled) and self.cancel_token.is_set():
            return
        # Any other exception is for the visit that made this branch, which may handle it.
        if isinstance(fault, NodeExecutionError) or not isinstance(fault, Exception):
            self.escalate(fault)
        if not self.fail(fault):
            logger.warning("Also: %s", describe(fault))

    def fail(self, fault: BaseException) -> bool:
        """Cancel it because of `fault`, and say whether that is the first cause."""
        by = getattr(fault, "address", None) if isinstance(fault, NodeExecutionError) else None
        self.cancel("A node that ran beside this one failed.", by or self.name, fault)
        return self.failure is fault

    def cancel(self, reason: str, by: str | None = None, failure: BaseException | None = None) -> None:
        with self._cancelling:
            if not self._cancelled:
                self._cancelled, self.failure = True, failure
                self.run.emit(BranchCancelled(self, by))
        self.cancel_token.cancel(reason)

    def close(self) -> None:
        self.cancel("It was closed.")


class Background(Branch):
    """The branch of a background task, or of other work whose timing no super-step governs."""

    def __init__(self, parent: Frame, label: str) -> None:
        self.done, self._label = threading.Event(), label
        super().__init__(parent, f"{label}:", catches=True)

    @property
    def detached(self) -> bool:
        return True

    def close(self, deadline: float | None = None) -> None:
        self.cancel_token.cancel("It was closed.")
        if not self.done.wait((deadline or self.run.grace_deadline()) - time.monotonic()):
            logger.warning("%r did not stop within the grace time. It can call no more tools.", self._label)
        self.halt_motions()


class NodeContext(Frame, context.NodeContext):
    parent: Frame
    _address = ""

    def __init__(self, parent: Frame, node: Node, name: str, copy: int | None) -> None:
        self.parent = parent
        self.run = parent.run
        self.cancel_token = parent.cancel_token
        self.outputs = parent.outputs
        self.state = {}
        self.node = node
        self.copy = copy
        label, visits = name if copy is None else f"{name}#{copy}", parent.visits
        self.visit = visits[label] = visits.get(label, -1) + 1

    @property
    def visits(self) -> dict[str, int]:  # type: ignore[override]
        return cast("dict[str, int]", self.state.setdefault(Frame, {}))

    @property
    def address(self) -> str:
        label = self.node.name if self.copy is None else f"{self.node.name}#{self.copy}"
        return self._address or visit_address(self.parent, label, self.visit)

    def moved(self, **changes: Any) -> NodeContext:
        """The same visit, at the same address and with the same `state`, but with other attributes."""
        moved = copy.copy(self)
        vars(moved).update({"_address": self.address, **changes})
        return moved

    def tool(self, name: str, /, **kwargs: Any) -> Any:
        if self.cancel_token.reason is not None:
            self.cancel_token.raise_if_set()
        return self.run.dispatcher[name](self, kwargs)

    def service(self, name: str) -> Any:
        setup = self.run.setup
        if name not in setup.services:
            advice = setup.plugins.absent("service", name) or suggest(name, setup.services)
            raise PipelineError(f"No plugin gives ctx.{name}. {advice}")
        return setup.services[name](self)

    def stand_in(self, outputs: Mapping[str, Sequence[Any]]) -> None:
        self.scope.state["stood in", self.node.name] = outputs

    def routes_for(self, failure: NodeExecutionError, output: Any) -> None:
        scope, name = self.scope, self.node.name
        if not (scope.failing or scope.cause):
            with suppress(PipelineError):  # The scheduler reports an output that has no route.
                if scope.plan.leads_to_failure(
                    name, scope.plan.nodes[name].choose(self, output, traced=False)
                ):
                    scope.cause = failure

    def take_connector(self) -> None:
        if self.run.ownership:
            self.run.ownership.take(self)


def visit_address(parent: context.Frame, label: str, visit: int) -> str:
    above = parent.address
    return f"{above}/{label}@{visit}" if above else f"{label}@{visit}"
