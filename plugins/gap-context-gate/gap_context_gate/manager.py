"""The gate: jobs go from scheduled, through pending_context, to active, and only then see data."""

from __future__ import annotations

import logging
import math
import threading
import time as wall
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from operator import attrgetter

from gap_context_gate.cache import ContextCache, ContextReader
from gap_context_gate.clock import DataClock
from gap_context_gate.diagnosis import explain, still_waiting
from gap_context_gate.factory import JobFactory
from gap_context_gate.job import UNIT_FAULTS, Context, Job, Unfit, Worker, check_readable
from gap_context_gate.lane import Lane
from gap_context_gate.messages import ContextOnly, Message, Unreadable
from gap_context_gate.routes import Routes
from gap_context_gate.sources import Source, Wanted
from gap_context_gate.sources.push import PushSource
from gap_context_gate.status import JobResult, JobState, JobStatus, Listener, StateChange
from gap_context_gate.timetable import Timetable
from gap_core.errors import BadInput, describe
from gap_core.findings import listing, suggest

logger = logging.getLogger("gap")

_GRACE_S = 2.0
_ACTIVE = JobState.active
_time_of = attrgetter("time")


class JobManager:
    """Routes messages to jobs. Any thread may call it, and so may `on_event`, which gets one event at a time.

    It caches the context that it is sent, unless `context_reader` reads a store that the caller keeps.
    With `live`, each job works on its own thread and drops what it cannot keep up with.
    """

    def __init__(
        self,
        factory: JobFactory,
        context_reader: ContextReader | None = None,
        *,
        on_event: Listener = lambda event: None,
        live: bool = False,
    ) -> None:
        cache = ContextCache()
        self.factory = factory
        self.context_reader = context_reader or cache.read
        self.live = live
        self._record = None if context_reader else cache.record
        self.on_event = on_event
        self._clock = DataClock()
        self._lock = threading.RLock()
        self._jobs: dict[str, Job] = {}
        self._timetable = Timetable(self._clock, self._start, self._expire)
        self._fed, self._reading = Routes(), Routes()
        """The jobs that take each stream as data, and those that take it as context."""
        self._wanted: Wanted | None = None
        """What the running source was asked for, if it leaves out the rest."""
        self._lanes: dict[Job, Lane] = {}
        self._listener_fault: BaseException | None = None
        self._aborted = False

    def schedule(
        self, spec: str, source: str, *, start: float | None = None, end: float | None = None
    ) -> str:
        """Add a job, and return its id. With no `start` it starts at once."""
        job = self.factory.create(spec, source, start=start, end=end)
        with self._lock:
            self._check_streams_are_read(job)
            if self._jobs.setdefault(job.id, job) is not job:
                raise BadInput(
                    f"There is already a job {job.id!r}. Remove it, or use a spec of another name."
                )
            self._fed.add(job, job.input_of)
            self._reading.add(job, job.context_streams)
            self._timetable.add(job)
            self.on_event(StateChange(job.id, job.state, (), ""))
            if job.start == -math.inf:
                self._start(job)
            self._timetable.act()
        return job.id

    def process(self, batch: Iterable[Message]) -> None:
        """One tick. Messages are taken in order of time, and context before the frames of the same time."""
        kept = self.factory.context_streams
        messages = sorted(batch, key=lambda message: message.stream not in kept)
        messages.sort(key=_time_of)
        if not all(map(math.isfinite, map(_time_of, messages))):
            raise BadInput("A message's time is not a finite number. Give it in seconds.")
        with self._lock:
            if self._listener_fault:
                raise self._listener_fault
            self._clock.observe(messages)
            fed, live = self._fed, self.live
            for message in messages:
                stream, time, value = message.stream, message.time, message.value
                if stream in kept:
                    self._take_context(message)
                    if type(message) is ContextOnly:
                        continue
                for job in fed.get(stream, ())[:]:
                    if job.has_schedule and not self._timetable.covers(job, stream, time):
                        continue
                    context = job.context
                    if not (context and context.since <= time <= context.until) or type(value) is Unreadable:
                        context = self._admit(job, message)
                    worker = job.worker
                    if context and worker and live:
                        self._hand_over(worker, message, context)
                    elif context and worker:
                        self._settle(worker, worker.run(message, context))
            self._timetable.act()

    def run(self, source: Source) -> None:
        """Process a source until its end, the last job's or `abort`, and wait for the work that is left."""
        if self.live and not source.live:
            self.drain()
        self.live = source.live
        warned: set[str] = set()
        next_look = 0.0
        with self._reading_from(source) as wanted:
            for batch in source.batches(wanted):
                self.process(batch)
                if self._aborted or not self._fed:
                    break
                if source.live and wall.monotonic() > next_look:
                    next_look = wall.monotonic() + 1
                    for message in still_waiting(self.statuses(), source.seen, warned):
                        logger.warning("%s", message)
        self.drain()

    def drain(self) -> None:
        """Wait until every job has worked through its backlog."""
        self._wait_for_lanes(hurry=False)
        self.process(())

    def stop(self, job_id: str) -> None:
        """Finish a job now. It keeps its status until it is removed."""
        with self._lock:
            job = self._job(job_id)
            self._unroute(job)
            self._abandon_work(job)
            if lane := self._lanes.get(job):
                lane.close()
            self._move(job, JobState.finished)

    def reset(self, job_id: str) -> None:
        """Give a job a fresh unit, which gets all the context again. The job keeps its stage and its counts."""
        with self._lock:
            job = self._job(job_id)
            if job.state is JobState.finished:
                return
            self._abandon_work(job)
            try:
                job.worker = Worker(job)
            except UNIT_FAULTS as fault:
                self._enter(job, JobState.error, f"It runs no more until a reset works: {describe(fault)}")
            else:
                self._enter(job, job.stage)

    def remove(self, job_id: str) -> None:
        with self._lock:
            self.stop(job_id)
            if job := self._jobs.pop(job_id, None):
                self._lanes.pop(job, None)

    def status(self, job_id: str) -> JobStatus:
        job = self._job(job_id)
        return job.status(self._waited_s(job))

    def statuses(self) -> list[JobStatus]:
        """It never waits for a job that is at work."""
        return [job.status(self._waited_s(job)) for job in self._jobs.copy().values()]

    def abort(self) -> None:
        """Cancel all work at once, without waiting for a tick to end. Statuses stay as they are until `close`."""
        self._aborted = True
        for job in self._jobs.copy().values():
            job.dismiss_worker()

    def close(self) -> None:
        """Stop every job, with no more events, and give work in progress a moment to end."""
        with self._lock:
            self.on_event = lambda event: None
            for job_id in list(self._jobs):
                self.stop(job_id)
        self._wait_for_lanes(hurry=True)

    def __enter__(self) -> JobManager:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @contextmanager
    def _reading_from(self, source: Source) -> Iterator[Wanted]:
        with self._lock:
            wanted = Wanted(frozenset(self._fed), frozenset(self._reading))
            self._wanted = None if isinstance(source, PushSource) else wanted
        try:
            with closing(source):
                yield wanted
        finally:
            self._wanted = None

    def _check_streams_are_read(self, job: Job) -> None:
        if self._wanted is None:
            return
        data, context = self._wanted
        if unread := (job.input_of.keys() - data - context) | (job.context_streams - context):
            raise BadInput(
                f"The running source does not read {listing(sorted(unread))}. Schedule {job.id!r} before `run`."
            )

    def _wait_for_lanes(self, *, hurry: bool) -> None:
        deadline = wall.monotonic() + _GRACE_S
        for lane in self._lanes.copy().values():
            lane.wait_idle(deadline, hurry=hurry)

    def _job(self, job_id: str) -> Job:
        if job := self._jobs.get(job_id):
            return job
        raise BadInput(f"There is no job {job_id!r}. {suggest(job_id, self._jobs.copy())}")

    def _waited_s(self, job: Job) -> float:
        wall_s, data_s = job.gated_at
        return wall.monotonic() - wall_s if self.live else self._clock.elapsed_s - data_s

    # The stages. A job only ever moves forward through them.

    def _start(self, job: Job) -> None:
        if job.stage is JobState.scheduled:
            job.gated_at = wall.monotonic(), self._clock.elapsed_s
            self._try_gate(job)

    def _try_gate(self, job: Job, time: float = math.inf) -> None:
        job.look_for_context(self.context_reader, time)
        self._move(job, JobState.pending_context if job.missing else _ACTIVE)

    def _expire(self, job: Job) -> None:
        self._unroute(job)
        if lane := self._lanes.get(job):  # Its backlog is from before the end.
            lane.close(partial(self._from_lane, self._move, job, JobState.finished))
        else:
            self._move(job, JobState.finished)

    def _move(self, job: Job, stage: JobState) -> None:
        job.stage = stage
        if stage is JobState.finished:
            job.worker = job.context = None
        if job.worker or stage is JobState.finished:  # One whose reset failed stays in `error`.
            self._enter(job, stage)

    def _enter(self, job: Job, state: JobState, detail: str = "") -> None:
        before, job.state, job.detail = job.state, state, detail
        if state is not before:
            self.on_event(StateChange(job.id, state, job.missing, job.explain()))

    def _unroute(self, job: Job) -> None:
        self._timetable.remove(job)
        self._fed.remove(job, job.input_of)
        self._reading.remove(job, job.context_streams)

    def _abandon_work(self, job: Job) -> None:
        if job in self._lanes and (waiting := self._lanes[job].clear()):
            job.drops["stopped"] += waiting
        job.dismiss_worker()

    # The way of a message.

    def _take_context(self, message: Message) -> None:
        if self._record:
            self._record(message)
        for job in self._reading.get(message.stream, ())[:]:
            job.context = None
            if job.stage is JobState.pending_context:
                self._try_gate(job)

    def _admit(self, job: Job, message: Message) -> Context | None:
        """The context to run a message with. Without one, the message has been dropped and counted."""
        if job.stage is JobState.pending_context:
            self._try_gate(job, message.time)
        self._start(job)
        if job.stage is _ACTIVE and job.worker:
            try:
                check_readable(message)
                context = job.context_at(message.time, self.context_reader)
                job.context = context if self._record else None  # The caller's own store changes unseen.
                return context
            except Unfit as unfit:
                cause, reason = unfit.args
                job.drops[cause] += 1
                self._enter(job, JobState.warning, reason)
        elif job.stage is not JobState.finished and not self._aborted:
            job.drops["gated" if job.worker else "broken"] += 1
        return None

    def _hand_over(self, worker: Worker, message: Message, context: Context) -> None:
        def work() -> None:
            result = worker.run(message, context) if worker is job.worker else None
            self._from_lane(self._settle, worker, result)

        job = worker.job
        lane = self._lanes.get(job) or self._lanes.setdefault(job, Lane(job.id))
        if dropped := lane.put(work, message.value):
            if not job.drops["behind"]:
                logger.warning("The job %r cannot keep up, and drops its oldest messages.", job.id)
            job.drops["behind"] += dropped

    def _from_lane(self, act: Callable[..., None], *arguments: object) -> None:
        with self._lock:
            try:
                act(*arguments)
            except BaseException as fault:  # From `on_event`. The next tick raises it.
                self._listener_fault = fault

    def _settle(self, worker: Worker, result: JobResult | None) -> None:
        job = worker.job
        if worker is not job.worker:
            job.drops["stopped"] += 1
        elif result:
            job.processed += 1
            if result.error is not None:
                job.failed += 1
                state = JobState.error if worker.finalize_failed else JobState.warning
                self._enter(job, state, explain(result.error))
            elif job.state is not _ACTIVE:
                self._enter(job, _ACTIVE)
            self.on_event(result)
