"""A job: a spec on one source, with the context that its frames run with."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Collection
from typing import Any

import attrs

from gap_context_gate.cache import ContextReader
from gap_context_gate.graph import Graph
from gap_context_gate.messages import Message, Unreadable
from gap_context_gate.specs import JobSpec
from gap_context_gate.status import JobResult, JobState, JobStatus
from gap_core.errors import RunHalted, describe
from gap_core.findings import listing

logger = logging.getLogger("gap")

UNIT_FAULTS = (Exception, RunHalted, SystemExit)
"""All that a unit can raise and harm only its own job: everything but Ctrl-C."""


@attrs.define(eq=False)
class Context:
    """The message behind each context and aux input, for frames from `since` to `until`."""

    messages: dict[str, Message | None]
    since: float
    until: float


class Unfit(Exception):
    """A message cannot be run. The arguments are the cause that counts it, and the reason in words."""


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
        try:
            if context is not self._given:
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
        changed: dict[str, Any] = {}
        for name, message in context.messages.items():
            if given is None or given.messages[name] is not message:
                changed[name] = message and message.value
        if changed:
            self.unit.set_context(changed)
        self._given = context

    def cancel(self) -> None:
        try:
            getattr(self.unit, "cancel", lambda: None)()
        except UNIT_FAULTS as fault:
            logger.warning("The job %r could not be cancelled: %s", self.job.id, describe(fault))


class Job:
    """Its manager alone changes it."""

    def __init__(self, spec: JobSpec, source: str, start: float = -math.inf, end: float = math.inf) -> None:
        self.id = f"{spec.name}:{source}"
        self.spec = spec
        self.source = source
        self.start = start
        self.end = end
        self.has_schedule = math.isfinite(start) or math.isfinite(end)
        self.bindings = spec.bindings_for(source)
        self.gating_streams = frozenset(binding.stream for binding in self.bindings)
        self.context_streams = self.gating_streams.union(spec.aux.values())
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
        self.context: Context | None = None
        """That of its last frame, until new context arrives. Only a job that is past the gate has one."""
        self.worker: Worker | None = Worker(self)
        self._unreadable = ""

    def missing_context(self, available: Collection[str]) -> set[str]:
        return {stream for stream in self.gating_streams if stream not in available}

    def look_for_context(self, read: ContextReader, time: float) -> None:
        """Bring `missing` up to date. Neither `None` nor an unreadable message is a value.

        A value at a frame's `time` counts too, as the newest message may be from a clock that has restarted.
        """
        available, self._unreadable = set(), ""
        for stream in self.gating_streams:
            for at in {time, math.inf}:
                message = read(stream, at)
                if message and type(message.value) is Unreadable:
                    self._unreadable = f" {_cannot_decode(message)}"
                elif message and message.value is not None:
                    available.add(stream)
        self.missing = tuple(sorted(self.missing_context(available)))

    def dismiss_worker(self) -> None:
        worker, self.worker, self.context = self.worker, None, None
        if worker:
            worker.cancel()

    def explain(self) -> str:
        waiting = f"It lacks {listing(self.missing)}.{self._unreadable}" if self.missing else ""
        return self.detail or waiting

    def status(self, waited_s: float) -> JobStatus:
        waiting_s = waited_s if self.stage is JobState.pending_context else 0.0
        counts = self.processed, self.failed, dict(self.drops)
        return JobStatus(self.id, self.source, self.state, self.missing, waiting_s, *counts, self.explain())

    def context_at(self, time: float, read: ContextReader) -> Context:
        """The context of a frame, none of it stamped after the frame. It raises `Unfit` if some is lacking."""
        context = Context({}, -math.inf, math.inf)
        for name, stream in self.spec.aux.items():
            context.messages[name] = _narrow(context, stream, time, read)
        for binding in self.bindings:
            stream, max_age_s = binding.stream, binding.max_age_s
            message = context.messages[binding.input] = _narrow(context, stream, time, read)
            if message is None:
                raise Unfit("stale", f"{stream!r} has no value from before the message at {time:.3f}.")
            if message.value is None:
                raise Unfit("stale", f"{stream!r} has had no value since {message.time:.3f}.")
            if max_age_s is not None:
                # Seconds since 1970 are exact only to a part of a microsecond.
                expiry = message.time + max_age_s + 2 * math.ulp(time)
                if time > expiry:
                    age = f"{time - message.time:.3g} s old"
                    raise Unfit("stale", f"{stream!r} is {age}, and max_age_s is {max_age_s:g}.")
                context.until = min(context.until, expiry)
        return context


def _narrow(context: Context, stream: str, time: float, read: ContextReader) -> Message | None:
    """A stream's message at a time. `context` is narrowed to the span for which that is known to hold."""
    message = read(stream, math.inf)
    if message and message.time > time:
        message, context.until = read(stream, time), time
    if message:
        check_readable(message)
        context.since = max(context.since, message.time)
    return message


def check_readable(message: Message) -> None:
    if type(message.value) is Unreadable:
        raise Unfit("unreadable", _cannot_decode(message))


def _cannot_decode(message: Message) -> str:
    return f"Cannot decode {message.stream!r}: {message.value.reason}"
