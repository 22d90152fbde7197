"""A job: a spec on one source, and the unit that does its work."""

from __future__ import annotations

import logging
import math
import time as wall
from collections import Counter
from collections.abc import Collection

from gap_context_gate.cache import ContextReader
from gap_context_gate.graph import Graph, GraphUnit
from gap_context_gate.graph.connector_wait import ConnectorWait
from gap_context_gate.specs import ContextBinding, JobSpec, TransformBinding, streams_of
from gap_context_gate.status import JobResult, JobState, JobStatus
from gap_core.errors import RunHalted, describe
from gap_core.findings import listing
from gap_messages.message import Message, Unreadable, cannot_decode
from gap_messages.transforms import NoTransform, TransformTree

logger = logging.getLogger("gap")

UNIT_FAULTS = (Exception, RunHalted, SystemExit)
"""What a unit may raise without harming other jobs: everything but Ctrl-C."""

Context = dict[str, Message | None]
"""The message behind each context and aux input."""


class Worker:
    """One unit, and the context that it has been given. A reset replaces both."""

    def __init__(self, job: Job) -> None:
        make = job.spec.unit
        self.unit = make(job.id) if isinstance(make, Graph) else make()
        self.job = job
        self.finalize_failed = False
        self._given: Context | None = None

    def run(self, message: Message, context: Context) -> JobResult | None:
        """Feed the unit. Dynamic aux gives a result only if it fails."""
        job, unit = self.job, self.unit
        stream, time = message.stream, message.time
        if isinstance(unit, GraphUnit):
            unit.connector_wait = ConnectorWait(job.wait_left_s(message), lambda: job.worker is not self)
        try:
            self._give(context)
            unit.accumulate({job.input_of[stream]: message.value})
        except UNIT_FAULTS as fault:
            self.finalize_failed = False
            return JobResult(job.id, time, {}, fault)
        if stream != job.source:
            return None
        try:
            return JobResult(job.id, time, unit.finalize())
        except UNIT_FAULTS as fault:
            self.finalize_failed = True
            return JobResult(job.id, time, {}, fault)

    def _give(self, context: Context) -> None:
        # If the unit raises, what it holds is unknown, and the next call gives it everything.
        given, self._given = self._given, None
        changed = {
            name: message and message.value
            for name, message in context.items()
            if given is None or given[name] is not message
        }
        if changed:
            self.unit.set_context(changed)
        self._given = context

    def cancel(self) -> None:
        try:
            getattr(self.unit, "cancel", lambda: None)()
        except UNIT_FAULTS as fault:
            logger.warning("The job %r could not be cancelled: %s", self.job.id, describe(fault))


class Job:
    """Only its manager changes it."""

    def __init__(self, spec: JobSpec, source: str, start: float = -math.inf, end: float = math.inf) -> None:
        self.id = f"{spec.name}:{source}"
        self.spec = spec
        self.source = source
        self.start = start
        self.end = end
        bindings = spec.bindings_for(source)
        self.bindings = [each for each in bindings if isinstance(each, ContextBinding)]
        self.transforms = [each for each in bindings if isinstance(each, TransformBinding)]
        self.gating_streams = frozenset(binding.stream for binding in self.bindings)
        self.context_streams = frozenset(streams_of(bindings)).union(spec.aux.values())
        self.input_of = {source: spec.primary, **{stream: name for name, stream in spec.dynamic_aux.items()}}
        """The input that each accumulated stream goes to."""
        self.stage = self.state = JobState.scheduled
        """`state` is the stage, unless it is `warning` or `error`."""
        self.detail = ""
        self.missing: tuple[str, ...] = ()
        self.gated_at = 0.0, 0.0
        """By the wall clock, and in elapsed data time."""
        self.processed = self.failed = 0
        self.drops: Counter[str] = Counter()
        self.quiet_since: dict[str, Message] = {}
        """The last message of each context stream that a frame has since waited for in vain."""
        self.worker: Worker | None = Worker(self)
        self._missing_transforms: tuple[str, ...] = ()
        self._why_missing = ""

    def missing_context(self, available: Collection[str]) -> set[str]:
        return {stream for stream in self.gating_streams if stream not in available}

    def look_for_context(self, read: ContextReader, tree: TransformTree, time: float) -> None:
        """Bring `missing` up to date. Neither `None` nor an unreadable message is a value.

        A value at a frame's `time` counts too, as the newest message may be from a clock that has restarted.
        """
        available, unreadable = set(), ""
        for stream in self.gating_streams:
            for at in {time, math.inf}:
                message = read(stream, at)
                if message and isinstance(message.value, Unreadable):
                    unreadable = f" {cannot_decode(message)}"
                elif message and message.value is not None:
                    available.add(stream)
        unlinked = {}
        for binding in self.transforms:
            try:
                tree.newest_stamp(binding.frame, binding.in_)
            except NoTransform as fault:
                unlinked[binding.name] = f" {fault}"
        self._missing_transforms = tuple(unlinked)
        self._why_missing = "".join(dict.fromkeys([unreadable, *unlinked.values()]))
        self.missing = (*sorted(self.missing_context(available)), *unlinked)

    def wait_left_s(self, frame: Message) -> float:
        """How much longer a live frame may wait before it is too old to act on."""
        if frame.received is None or self.spec.max_wait_s is None:
            return math.inf
        return frame.received + self.spec.max_wait_s - wall.monotonic()

    def detach_worker(self) -> Worker | None:
        worker, self.worker = self.worker, None
        return worker

    def explain(self) -> str:
        waiting = f"It lacks {listing(self.missing)}.{self._why_missing}" if self.missing else ""
        return self.detail or waiting

    def status(self, waited_s: float) -> JobStatus:
        waiting_s = waited_s if self.stage is JobState.pending_context else 0.0
        counts = self.processed, self.failed, dict(self.drops)
        why = self.explain(), self._missing_transforms
        return JobStatus(self.id, self.source, self.state, self.missing, waiting_s, *counts, *why)
