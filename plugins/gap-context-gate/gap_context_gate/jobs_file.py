"""The jobs file."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import attrs
import cattrs

from gap_context_gate.factory import JobFactory
from gap_context_gate.graph import Graph
from gap_context_gate.manager import JobManager
from gap_context_gate.specs import DEFAULT_MAX_WAIT_S, Binding, ContextBinding, JobSpec, TransformBinding
from gap_context_gate.status import Listener
from gap_core.api import parse, read_json, strict_converter
from gap_core.errors import BadInput
from gap_core.findings import Finding

MAX_SPECS = MAX_JOBS = 10_000
MAX_INPUTS = 200_000
"""Of context and aux, summed over the jobs."""
_MAX_FAULTS_SHOWN = 20


@attrs.frozen
class _Spec:
    workflow: str
    primary: str
    aux: dict[str, str] = attrs.field(factory=dict)
    context: list[Binding] = attrs.field(factory=list)
    max_wait_s: float | None = DEFAULT_MAX_WAIT_S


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
            with _at(path, f"$.specs.{name}"):
                graph = stack.enter_context(Graph(path.parent / spec.workflow, **options))
                specs.append(
                    JobSpec(name, graph, spec.primary, spec.context, spec.aux, max_wait_s=spec.max_wait_s)
                )
        # Events are held back, so that a file with a fault in its last job announces none.
        held: list[Any] = []
        manager = stack.enter_context(JobManager(JobFactory(specs), on_event=held.append))
        for index, job in enumerate(file.jobs):
            with _at(path, f"$.jobs[{index}]"):
                manager.schedule(job.spec, job.source, start=job.start, end=job.end)
        manager.on_event = on_event
        for event in held:
            manager.on_event(event)
        yield manager


def _converter() -> cattrs.Converter:
    converter = strict_converter()

    def binding(entry: Any, hint: object) -> Binding:
        if not isinstance(entry, dict) or "stream" in entry or entry.keys().isdisjoint({"frame", "in"}):
            return converter.structure(entry, ContextBinding)
        fields = dict(entry)
        if not isinstance(base := fields.pop("in", None), str):  # No field can have a keyword's name.
            raise BadInput('A transform needs "in": the name of the frame in which its pose is wanted.')
        return converter.structure({**fields, "in_": base}, TransformBinding)

    converter.register_structure_hook(Binding, binding)
    return converter


def _read(path: Path) -> _File:
    faults: list[Finding] = []
    file = parse(read_json(path), _File, (), faults, _converter())
    if file is None:
        lines = [f"{path}: {fault.path}: {fault.message} {fault.fix}".strip() for fault in faults]
        raise BadInput("\n".join(lines[:_MAX_FAULTS_SHOWN]))
    if not file.jobs:
        raise BadInput(f'{path} has no jobs. Add one, as {{"spec": NAME, "source": STREAM}}.')
    # A binding that names its sources counts once for each of them, and any other input once for each job.
    jobs_of = Counter(job.spec for job in file.jobs)
    inputs = sum(
        len(spec.aux) * jobs_of[name] + sum(len(each.sources or ()) or jobs_of[name] for each in spec.context)
        for name, spec in file.specs.items()
    )
    for what, count, most in (
        ("specs", len(file.specs), MAX_SPECS),
        ("jobs", len(file.jobs), MAX_JOBS),
        ("inputs of context and aux, over all its jobs", inputs, MAX_INPUTS),
    ):
        if count > most:
            raise BadInput(f"{path} has {count:,} {what}, and the most is {most:,}. Split it.")
    return file


@contextmanager
def _at(path: Path, place: str) -> Iterator[None]:
    try:
        yield
    except BadInput as fault:
        raise BadInput(f"{path}: {place}: {fault}") from fault
