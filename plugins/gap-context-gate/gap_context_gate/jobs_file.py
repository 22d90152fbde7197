"""The jobs file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import attrs

from gap_context_gate.factory import JobFactory
from gap_context_gate.graph import Graph
from gap_context_gate.manager import JobManager
from gap_context_gate.specs import ContextBinding, JobSpec
from gap_context_gate.status import Listener
from gap_core.errors import BadInput
from gap_core.findings import Finding, format_path
from gap_core.parsing import parse, read_json

MAX_ENTRIES = 10_000
"""Of specs, of jobs, and of each spec's inputs."""
_MOST_FAULTS_SHOWN = 20


@attrs.frozen
class _Binding:
    stream: str
    input: str
    sources: list[str] | None = None
    max_age_s: float | None = None


@attrs.frozen
class _Spec:
    workflow: str
    primary: str
    aux: dict[str, str] = attrs.field(factory=dict)
    context: list[_Binding] = attrs.field(factory=list)


@attrs.frozen
class _Job:
    spec: str
    source: str
    start: float | None = None
    end: float | None = None


@attrs.frozen
class _File:
    specs: dict[str, _Spec]
    jobs: list[_Job]
    version: Literal[1] = 1


@contextmanager
def load_jobs(
    path: str | os.PathLike[str], *, on_event: Listener = lambda event: None, **options: Any
) -> Iterator[JobManager]:
    """A manager with a file's jobs scheduled. `options` are those of each spec's `Graph`."""
    path = Path(path)
    file = _read(path)
    with ExitStack() as stack:
        specs = []
        for name, spec in file.specs.items():
            with _at(path, "specs", name):
                bindings = [ContextBinding(**attrs.asdict(binding)) for binding in spec.context]
                graph = stack.enter_context(Graph(path.parent / spec.workflow, **options))
                specs.append(JobSpec(name, graph, spec.primary, bindings, spec.aux))
        # Events are held back, so that a file with a fault in its last job announces none.
        held: list[Any] = []
        manager = stack.enter_context(JobManager(JobFactory(specs), on_event=held.append))
        for index, job in enumerate(file.jobs):
            with _at(path, "jobs", index):
                manager.schedule(job.spec, job.source, start=job.start, end=job.end)
        manager.on_event = on_event
        for event in held:
            manager.on_event(event)
        yield manager


def _read(path: Path) -> _File:
    faults: list[Finding] = []
    file = parse(read_json(path), _File, (), faults)
    if file is None:
        lines = [f"{path}: {fault.path}: {fault.message} {fault.fix}" for fault in faults]
        raise BadInput("\n".join(lines[:_MOST_FAULTS_SHOWN]))
    if not file.jobs:
        raise BadInput(f'{path} has no jobs. Add one, as {{"spec": NAME, "source": STREAM}}.')
    inputs = (len(spec.aux) + len(spec.context) for spec in file.specs.values())
    if max(len(file.specs), len(file.jobs), *inputs) > MAX_ENTRIES:
        raise BadInput(f"{path} has more than {MAX_ENTRIES} specs, jobs or bindings. Split it.")
    return file


@contextmanager
def _at(path: Path, *place: str | int) -> Iterator[None]:
    try:
        yield
    except BadInput as fault:
        raise BadInput(f"{path}: {format_path(place)}: {fault}") from fault
