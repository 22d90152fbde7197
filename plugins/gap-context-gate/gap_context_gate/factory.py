"""Making jobs from specs."""

from __future__ import annotations

import math
from collections.abc import Iterable

from gap_context_gate.graph import Graph
from gap_context_gate.job import Job
from gap_context_gate.specs import JobSpec, streams_of
from gap_core.errors import BadInput
from gap_core.findings import suggest


class JobFactory:
    """Makes jobs from specs. The gate set of each is derived from the bindings that apply to its source."""

    def __init__(self, specs: Iterable[JobSpec]) -> None:
        self.specs: dict[str, JobSpec] = {}
        for spec in specs:
            if self.specs.setdefault(spec.name, spec) is not spec:
                raise BadInput(f"Two specs are named {spec.name!r}. Rename one.")
        bound = streams_of(binding for spec in self.specs.values() for binding in spec.context)
        self.context_streams = bound.union(*(spec.aux.values() for spec in self.specs.values()))
        """The streams to cache, so that a job that is added later finds what came before it."""

    def create(self, spec: str, source: str, *, start: float | None = None, end: float | None = None) -> Job:
        """The job takes messages from `start` up to, but not including, `end`."""
        if spec not in self.specs:
            raise BadInput(f"There is no spec {spec!r}. {suggest(spec, self.specs)}")
        if not source:
            raise BadInput(f"A job of {spec!r} has no source. Name the stream that it runs on.")
        start, end = -math.inf if start is None else start, math.inf if end is None else end
        if not start < end:
            raise BadInput(f"The job would start at {start} and end at {end}. Give a start before its end.")
        chosen = self.specs[spec]
        if isinstance(chosen.unit, Graph):
            chosen.unit.check_inputs(chosen, source)
        return Job(chosen, source, start, end)
