"""The two ways to run a workflow from Python."""

from __future__ import annotations

import logging
import os
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from gap_core import context, hookspecs
from gap_core._engine.compiler import Compiler
from gap_core._engine.dispatch import Dispatcher
from gap_core._engine.frames import NodeContext, Scope
from gap_core._engine.run import Run
from gap_core._engine.scheduler import run_scope
from gap_core._engine.signals import Interrupts
from gap_core._graph.loader import GraphSource, read_workflow
from gap_core._plugins.discovery import discover
from gap_core._plugins.tables import Plugins
from gap_core.connector import Connector
from gap_core.context import ExecutionResult, current_frame
from gap_core.errors import BadInput, GraphValidationError, PipelineError, RunHalted, TaskCancelled
from gap_core.events import Note
from gap_core.extensions import Setup
from gap_core.model import INPUTS
from gap_core.validation import Check

logger = logging.getLogger("gap")


def load_plugins(extra: Iterable[object] = ()) -> Plugins:
    """The core's plugin, the installed ones, and `extra`: modules or objects with `@hookimpl` functions."""
    return discover(hookspecs, extra)


def prepare(graph: GraphSource, connector: Connector | None, options: Mapping[str, Any], entry: str) -> Setup:
    """Load the plugins and the workflow. The caller attaches the setup, and closes its `cleanup`."""
    if connector is not None and not hasattr(connector, "tools"):
        raise BadInput(
            f"A {type(connector).__name__} is not a connector. Open one with gap.connector.sim or .real."
        )
    plugins, caller = load_plugins(options.get("plugins") or ()), _caller()
    workflow = read_workflow(graph, plugins, options.get("folder"))
    return Setup(workflow, plugins, connector, options, entry, caller.run.setup if caller else None)


def _caller() -> NodeContext | None:
    """The visit that this code is a part of. A forked process is a part of none."""
    frame: Any = current_frame.get()
    visits = (each for each in frame.lineage() if isinstance(each, NodeContext)) if frame else iter(())
    if (visit := next(visits, None)) is None or visit.run.dispatcher.process != os.getpid():
        return None
    return visit if visit is frame else visit.moved(parent=frame, cancel_token=frame.cancel_token)


def validate(
    graph: GraphSource, connector: Connector | None = None, *, structure_only: bool = False, **options: Any
) -> Check:
    """Check a workflow without running it. The result has `findings`, `errors` and `needed_inputs`.

    With no connector, the tools of every installed one count as provided. A workflow that cannot be
    read raises `WorkflowValidationError`.
    """
    setup = prepare(graph, connector, options, "validate")
    with setup.cleanup:
        setup.attach()
        return Check(setup, structure_only=structure_only).run()


class WorkflowExecutor:
    """Loads, validates and compiles a workflow once, to run it any number of times, from any threads.

    `options` are those of the installed plugins, such as `trace`, `trace_dir`, `checkpoints` and `record`.
    """

    def __init__(
        self,
        graph: GraphSource,
        connector: Connector | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        tools: Iterable[Any] | None = None,
        max_node_workers: int | None = None,
        node_visit_cap: int | None = None,
        folder: str | os.PathLike[str] | None = None,
        entry: str = "executor",
        **options: Any,
    ) -> None:
        options.update(
            tools=tools, max_node_workers=max_node_workers, node_visit_cap=node_visit_cap, folder=folder
        )
        self.setup = setup = prepare(graph, connector, options, entry)
        self._close = weakref.finalize(self, _clean_up, setup.cleanup, os.getpid())
        self._inputs, self._running = {**setup.workflow.defaults, **(inputs or {})}, set[Run]()
        try:
            setup.attach()
            self._inputs = setup.default_inputs | self._inputs
            self.check = Check(setup).run()
            if self.check.errors:
                raise GraphValidationError(self.check.errors)
            for finding in self.check.findings:
                logger.warning("%s", finding)
            self._dispatcher = Dispatcher(setup)
            self._plan = Compiler(self.check, self._dispatcher).plan(setup.workflow)
        except BaseException:
            self.close()
            raise
        nodes = self._plan.nodes.values()
        self._unreported = [
            each.name for each in nodes if each.launch or not setup.kinds[each.node.type].reported
        ]
        # Taking over signals costs more than a small run does, so it is done where there is something to protect.
        self._guards_signals = bool(setup.connector or setup.sink_openers or entry != "executor")

    def execute(self, inputs: Mapping[str, Any] | None = None) -> ExecutionResult:
        """Run once, and raise if the run fails."""
        result = self.attempt(inputs)
        if result.error is not None:
            raise result.error
        return result

    def attempt(
        self, inputs: Mapping[str, Any] | None = None, on_start: Callable[[context.Run], object] | None = None
    ) -> ExecutionResult:
        """Run once, and return the result even if the run fails. Only `KeyboardInterrupt` is raised.

        `on_start` is given the run before anything else is, to stop it or follow it. It may raise to refuse it.
        """
        if self._dispatcher.process != os.getpid():
            refusal = "This executor was made before the process forked. Make a new one in this process."
            return ExecutionResult(error=BadInput(refusal))
        run = Run(self._dispatcher, {**self._inputs, **(inputs or {})}, _caller())
        interrupts = Interrupts(run.stop)
        self._running.add(run)
        outer = current_frame.set(run)
        try:
            try:
                if self._guards_signals:
                    interrupts.install()
                if on_start:
                    on_start(run)
                self._begin(run)
                self._walk(run)
                interrupts.raising = False
            except BaseException as fault:
                interrupts.raising = False
                run.stop(fault)
                if isinstance(fault, KeyboardInterrupt):
                    interrupts.received = fault
            result = run.finish()
        finally:
            interrupts.remove()
            current_frame.reset(outer)
            self._running.discard(run)
        if isinstance(result.error, KeyboardInterrupt):
            raise result.error
        if interrupts.received:
            raise interrupts.received
        return result

    def _begin(self, run: Run) -> None:
        if not self._close.alive:
            raise BadInput("This executor is closed. Make a new one.")
        self.check.require_inputs(run.inputs)
        if caller := run.caller:
            caller.cancel_token.raise_if_set()
            link = ExitStack()
            link.enter_context(
                caller.cancel_token.on_cancel(lambda: run.stop(TaskCancelled(caller.cancel_token.reason)))
            )
            run.on_finish(link.close)
        for start in self.setup.starters:
            start(run)
        for open_sink in self.setup.sink_openers:
            run.sinks += (open_sink(run),)
        if caller:
            noted = {"workflow": self.setup.workflow.name, "trace": run.result.trace_path}
            caller.run.emit(Note(caller, "child_run", noted))
        run.has_begun = True

    def _walk(self, run: Run) -> None:
        scope, result = Scope(run, self._plan, run.inputs), run.result
        try:
            last = run_scope(scope)
            run.cancel_token.raise_if_set()
            end = last.end_node()
            result.exit_status = self._plan.flow.ends[end.name]
            end.visit(scope)
            if result.exit_status == "failure":
                scope.halt_motions()  # Those of its recovery calls.
                result.error = PipelineError(f"The run ended at {end.name!r}, whose status is 'failure'.")
                result.error.__cause__ = scope.cause
        finally:
            reported = scope.outputs.copy()
            for name in (INPUTS, *self._unreported):
                reported.pop(name, None)
            result.outputs = reported | result.outputs

    def cancel(self) -> None:
        """Stop the runs in progress, from any thread. Each ends with `TaskCancelled`."""
        for run in self._running.copy():
            run.stop(TaskCancelled("The run was cancelled."))

    def close(self) -> None:
        """Release threads, servers and scripts. An executor that is dropped does this itself."""
        self._close()

    def __enter__(self) -> WorkflowExecutor:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _clean_up(cleanup: ExitStack, process: int) -> None:
    if process == os.getpid():  # A forked child would close its parent's servers.
        cleanup.close()


def execute(
    graph: GraphSource,
    connector: Connector | None = None,
    inputs: Mapping[str, Any] | None = None,
    **options: Any,
) -> ExecutionResult:
    """Run a workflow once, with the options of `WorkflowExecutor`. Only `KeyboardInterrupt` is raised."""
    began_at = time.perf_counter()
    try:
        with WorkflowExecutor(graph, connector, entry="execute", **options) as executor:
            return executor.attempt(inputs)
    except (Exception, RunHalted) as fault:
        return ExecutionResult(error=fault, duration_s=time.perf_counter() - began_at)
