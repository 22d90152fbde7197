"""A workflow as a job's unit: compiled once, and run for each primary message."""

from __future__ import annotations

import difflib
import logging
import os
import threading
from pathlib import Path
from typing import Any

from gap_context_gate.graph import connector_wait
from gap_context_gate.graph.connector_wait import ConnectorWait
from gap_context_gate.graph.traces import JobTraces
from gap_context_gate.specs import JobSpec
from gap_core.api import WorkflowExecutor
from gap_core.connector import Connector
from gap_core.context import Run
from gap_core.errors import BadInput, TaskCancelled
from gap_core.findings import listing, suggest
from gap_core.values.plain import PlainWalker

logger = logging.getLogger("gap")


class Graph:
    """The `unit` of a spec that runs a workflow. The spec's jobs share its one executor.

    It is traced only with `trace_dir`. With `plain`, outputs come as JSON values without the run's secrets.
    The workflow and the other options are those of `WorkflowExecutor`.
    """

    def __init__(
        self,
        workflow: Any,
        connector: Connector | None = None,
        *,
        trace_dir: str | os.PathLike[str] | None = None,
        plain: bool = False,
        **options: Any,
    ) -> None:
        if options.get("record") or options.get("replay"):
            raise BadInput("A cassette holds one run, and a job makes many. Record its streams instead.")
        if options.get("trace") and not trace_dir:
            raise BadInput("Each run of a job has a trace of its own. Give trace_dir, a folder for them all.")
        self.plain = plain
        self.trace_dir = (
            Path(trace_dir).absolute() if trace_dir and options.get("trace") is not False else None
        )
        self.runs: set[Run] = set()
        """Those in progress."""
        options.update(trace=bool(self.trace_dir), plugins=[*(options.get("plugins") or ()), connector_wait])
        if self.trace_dir:
            options.update(trace_dir=lambda run: run.state[JobTraces].next_folder(), trace_required=False)
        self._constants = set(options.get("inputs") or ())
        self.executor = WorkflowExecutor(workflow, connector, **options)
        self._traces: dict[str, JobTraces] = {}

    def __call__(self, job_id: str = "job") -> GraphUnit:
        if self.trace_dir and job_id not in self._traces:
            self._traces[job_id] = JobTraces(self.trace_dir, job_id)
        return GraphUnit(self, self._traces.get(job_id))

    def check_inputs(self, spec: JobSpec, source: str) -> None:
        """Refuse a job that leaves one of the workflow's inputs unbound, or binds one that it never reads."""
        about = f"The spec {spec.name!r}"
        if spec.dynamic_aux:
            raise BadInput(f"{about} has dynamic aux, which a workflow cannot accumulate. Make it aux.")
        needed = self.executor.check.needed_inputs
        context = [*spec.aux, *(binding.input for binding in spec.bindings_for(source))]
        bound = {spec.primary, *context, *self._constants}
        for name in sorted(needed.keys() - bound):
            fix = "Bind it as the primary, as aux or as context."
            if others := [
                each for binding in spec.context if binding.input == name for each in binding.sources or ()
            ]:
                fix = f"Its binding is only for the sources {listing(others)}."
            elif close := difflib.get_close_matches(name, bound - needed.keys(), n=1):
                fix = f"It binds {close[0]!r}: is that a misspelling?"
            raise BadInput(f"{about} does not bind in.{name} on {source!r}, and its workflow reads it. {fix}")
        nodes = self.executor.setup.workflow.nodes.values()
        if any(ref.reads_input and not ref.parts for node in nodes for ref in node.refs):
            return  # It reads all its inputs at once.
        for name in context:
            if name not in needed:
                fix = suggest(name, needed.keys() - bound, "Remove the binding, or read the input.")
                raise BadInput(f"{about} binds in.{name}, which its workflow never reads. {fix}")
        if spec.primary not in needed:
            logger.warning("%s never reads its primary in.%s, which only triggers it.", about, spec.primary)

    def close(self) -> None:
        self.executor.close()

    def __enter__(self) -> Graph:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class GraphUnit:
    def __init__(self, graph: Graph, traces: JobTraces | None) -> None:
        self.connector_wait = ConnectorWait()
        """For the next frame."""
        self._traces = traces
        self._graph = graph
        self._context: dict[str, Any] = {}
        self._outputs: Any = None
        self._run: Run | None = None
        self._cancelled = False

    def set_context(self, values: dict[str, Any]) -> None:
        self._context.update(values)

    def accumulate(self, data: dict[str, Any]) -> None:
        graph = self._graph
        result = graph.executor.attempt({**self._context, **data}, on_start=self._begin)
        run, self._run = self._run, None
        graph.runs.discard(run)
        if self._traces:
            self._traces.keep(result)
        if result.error is not None:
            raise result.error
        self._outputs = (
            PlainWalker(run.secrets).convert(result.outputs) if graph.plain and run else result.outputs
        )

    def finalize(self) -> Any:
        return self._outputs

    def _begin(self, run: Run) -> None:
        self._run = run
        self._graph.runs.add(run)
        run.state.update({JobTraces: self._traces, ConnectorWait: self.connector_wait})
        if self._cancelled:
            raise TaskCancelled("The job was stopped.")

    def cancel(self) -> None:
        self._cancelled = True
        if run := self._run:
            run.stop(TaskCancelled("The job was stopped."))
            # A node that hangs must not keep the connector, or the trace, for ever.
            finisher = threading.Timer(run.setup.grace_s, run.finish)
            finisher.daemon = True
            finisher.start()
