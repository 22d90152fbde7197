"""The two ways to run a workflow from Python."""

from __future__ import annotations

import gc
import logging
import os
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gap_core.compiler import Compiler
from gap_core.connector import Connector
from gap_core.context import Scope
from gap_core.errors import BadInput, GraphValidationError, PipelineError, RunHalted, TaskCancelled
from gap_core.extensions import Setup
from gap_core.findings import listing
from gap_core.interrupts import Interrupts
from gap_core.loader import GraphSource, load_workflow
from gap_core.plugins import load_plugins
from gap_core.run import ExecutionResult, Run, current_run
from gap_core.scheduler import run_scope
from gap_core.validation import Check

logger = logging.getLogger("gap")

_OBJECTS_PER_COLLECTION = 500_000


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Building many objects that all stay alive sets off ever longer collections, which find nothing."""
    # Only the thread that will lower it again may raise it, or a race could leave it high for good.
    usual, *older = gc.get_threshold()
    if is_ours := 0 < usual < _OBJECTS_PER_COLLECTION:
        gc.set_threshold(_OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(usual, *older)


def prepare(graph: GraphSource, connector: Connector | None, options: Mapping[str, Any], entry: str) -> Setup:
    """Load the plugins and the workflow. The caller attaches the setup, and closes its `cleanup`."""
    if connector is not None and not hasattr(connector, "tools"):
        raise BadInput(
            f"A {type(connector).__name__} is not a connector. Open one with gap.connector.sim or .real."
        )
    plugins = load_plugins(options.get("plugins") or ())
    workflow = load_workflow(graph, plugins, options.get("folder"))
    return Setup(workflow, plugins, connector, options, entry)


@_collecting_rarely()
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

    @_collecting_rarely()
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
        self._close = weakref.finalize(self, setup.cleanup.close)
        self._inputs = dict(inputs or {})
        self.running: set[Run] = set()
        """The runs in progress."""
        try:
            setup.attach()
            self.check = Check(setup).run()
            if self.check.errors:
                raise GraphValidationError(self.check.errors)
            for finding in self.check.findings:
                logger.warning("%s", finding)
            if self.check.needed_inputs:
                setup.starters.insert(0, self.check.require_inputs)
            self._compiler = Compiler(setup, self.check.signature)
            self._plan = self._compiler.plan(setup.workflow)
        except BaseException:
            self.close()
            raise
        self._unreported = [name for name, node in self._plan.nodes.items() if not node.action.reported]
        # Taking over signals costs more than a small run does, so it is done where there is something to protect.
        self._guards_signals = bool(setup.connector or setup.sink_openers or entry != "executor")

    def execute(self, inputs: Mapping[str, Any] | None = None) -> ExecutionResult:
        """Run once, and raise if the run fails."""
        result = self.attempt(inputs)
        if result.error is not None:
            raise result.error
        return result

    def attempt(self, inputs: Mapping[str, Any] | None = None) -> ExecutionResult:
        """Run once, and return the result even if the run fails. Only `KeyboardInterrupt` is raised."""
        run = Run(self._compiler, {**self._inputs, **inputs} if inputs else self._inputs.copy())
        interrupts = Interrupts(run.stop)
        self.running.add(run)
        outer = current_run.set(run)
        try:
            try:
                if self._guards_signals:
                    interrupts.install()
                self._begin(run)
                self._walk(run)
                interrupts.raising = False
            except BaseException as fault:
                interrupts.raising = False
                run.stop(fault)
                if isinstance(fault, KeyboardInterrupt):
                    interrupts.deferred = fault
            result = run.finish()
        finally:
            interrupts.remove()
            current_run.reset(outer)
            self.running.discard(run)
        if isinstance(result.error, KeyboardInterrupt):
            raise result.error
        if interrupts.deferred:
            raise interrupts.deferred
        return result

    def _begin(self, run: Run) -> None:
        setup = self.setup
        starters = tuple(setup.starters)  # Before the check, as closing empties the list.
        if not self._close.alive:
            raise BadInput("This executor is closed. Make a new one.")
        for start in starters:
            start(run)
        for open_sink in setup.sink_openers:
            run.sinks += (open_sink(run),)
        if setup.connector:
            setup.connector.begin_run()
            run.connector = setup.connector

    def _walk(self, run: Run) -> None:
        scope, result = Scope(run, self._plan, run.inputs), run.result
        try:
            last = run_scope(scope)
            run.cancel_token.raise_if_set()
            if last.end is None:
                raise PipelineError(
                    f"The run ended at {listing(last.terminals)}, whose edge leads to END. "
                    "At the top level, every route must lead to a node of type 'end'."
                )
            result.exit_status = last.end.action.ends_run
            last.end.visit(scope)
            if result.exit_status == "failure":
                result.error = PipelineError(
                    f"The run ended at {last.end.name!r}, whose status is 'failure'."
                )
        finally:
            reported = scope.outputs.copy()
            del reported["in"]
            for name in self._unreported:
                reported.pop(name, None)
            reported.update(result.outputs)
            result.outputs = reported

    def cancel(self) -> None:
        """Stop the runs in progress, from any thread. Each ends with `TaskCancelled`."""
        for run in self.running.copy():
            run.stop(TaskCancelled("The run was cancelled."))

    def close(self) -> None:
        """Release threads, servers and scripts. An executor that is dropped does this itself."""
        self._close()

    def __enter__(self) -> WorkflowExecutor:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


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
