"""The gate: jobs go from scheduled, through pending_context, to active, and only then see data."""

from __future__ import annotations

import logging
import math
import threading
import time as wall
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from gap_context_gate.cache import ContextCache, ContextReader, ContextStore, ReaderStore
from gap_context_gate.diagnosis import explain, still_waiting
from gap_context_gate.factory import JobFactory
from gap_context_gate.graph.connector_wait import FrameTooOld
from gap_context_gate.job import UNIT_FAULTS, Context, Job, Worker
from gap_context_gate.pairing.context import MAX_LAG_S, FrameDropped, context_of
from gap_context_gate.pairing.waiting import WaitingFrames
from gap_context_gate.scheduling.clock import DataClock
from gap_context_gate.scheduling.job_thread import JobThread
from gap_context_gate.scheduling.routes import Routes
from gap_context_gate.scheduling.timetable import Timetable
from gap_context_gate.status import JobResult, JobState, JobStatus, Listener, StateChange
from gap_core.errors import BadInput, describe
from gap_core.findings import listing, suggest
from gap_messages import TF, TF_STATIC
from gap_messages.message import ContextOnly, Message, Skipped
from gap_messages.sources import Source, Wanted
from gap_messages.sources.push import PushSource
from gap_messages.transforms import TransformTree

logger = logging.getLogger("gap")

_GRACE_S = 2.0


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
        self.factory = factory
        self.live = live
        self.on_event = on_event
        cache = ContextCache()
        self._cache = None if context_reader else cache
        self._store: ContextStore = ReaderStore(context_reader) if context_reader else cache
        self._tree = TransformTree()
        self._clock = DataClock()
        self._lock = threading.RLock()
        self._jobs: dict[str, Job] = {}
        self._timetable = Timetable(self._clock, self._start, self._expire)
        self._data_routes, self._context_routes = Routes(), Routes()
        self._wanted: Wanted | None = None
        """What the running source was asked for, if it leaves out the rest."""
        self._waiting = WaitingFrames(self._store, self._tree, self._dispatch)
        self._timer: threading.Timer | None = None
        self._threads: dict[Job, JobThread] = {}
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
            self._data_routes.add(job, job.input_of)
            self._context_routes.add(job, job.context_streams)
            self._timetable.add(job)
            self.on_event(StateChange(job.id, job.state, (), ""))
            if job.start == -math.inf:
                self._start(job)
            self._timetable.act()
        return job.id

    def process(self, batch: Iterable[Message]) -> None:
        """One tick. Messages are taken in order of time, and context before the frames of the same time.

        Unless the manager is live, every frame of the batch has been run or dropped when this returns.
        """
        self._tick(batch, more_to_come=self.live)
        if self._waiting:  # No further tick may come to release them.
            self._start_timer()

    def run(self, source: Source) -> None:
        """Process a source until its end, the last job's or `abort`, and wait for the work that is left."""
        if self.live and not source.live:
            self.drain()
        self.live = source.live
        warned: set[str] = set()
        next_check = 0.0
        with self._reading_from(source) as wanted:
            for batch in source.batches(wanted):
                self._tick(batch, more_to_come=source.live or bool(batch))
                if self._aborted or not self._data_routes:
                    break
                if source.live and wall.monotonic() > next_check:
                    next_check = wall.monotonic() + 1
                    for message in still_waiting(self.statuses(), source.seen, warned):
                        logger.warning("%s", message)
        self.drain()

    def drain(self) -> None:
        """Wait until every job has worked through its backlog."""
        with self._lock:
            self._waiting.expire()
        self._wait_for_threads(hurry=False)
        self._tick((), more_to_come=self.live)

    def stop(self, job_id: str) -> None:
        """Finish a job now. It keeps its status until it is removed."""
        with self._lock:
            job = self._job(job_id)
            self._unroute(job)
            self._abandon_work(job)
            if thread := self._threads.get(job):
                thread.close()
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
                self._threads.pop(job, None)

    def status(self, job_id: str) -> JobStatus:
        job = self._job(job_id)
        return job.status(self._waited_s(job))

    def statuses(self) -> list[JobStatus]:
        """It never waits for a job that is at work."""
        return [job.status(self._waited_s(job)) for job in self._jobs.copy().values()]

    def abort(self) -> None:
        """Cancel all work at once, without waiting for a tick to end. Statuses stay as they are until `close`."""
        self._aborted = True
        workers = [job.detach_worker() for job in self._jobs.copy().values()]
        for worker in filter(None, workers):
            worker.cancel()

    def close(self) -> None:
        """Stop every job, with no more events, and give work in progress a moment to end."""
        with self._lock:
            self.on_event = lambda event: None
            self.abort()
            for job_id in list(self._jobs):
                self.stop(job_id)
        self._wait_for_threads(hurry=True)

    def __enter__(self) -> JobManager:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @contextmanager
    def _reading_from(self, source: Source) -> Iterator[Wanted]:
        with self._lock:
            wanted = Wanted(self._data_routes.streams(), self._context_routes.streams())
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

    def _wait_for_threads(self, *, hurry: bool) -> None:
        deadline = wall.monotonic() + _GRACE_S
        for thread in self._threads.copy().values():
            thread.wait_idle(deadline, hurry=hurry)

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
        job.look_for_context(self._store.read, self._tree, time)
        self._move(job, JobState.pending_context if job.missing else JobState.active)

    def _expire(self, job: Job) -> None:
        self._unroute(job)
        self._waiting.flush(job)
        if thread := self._threads.get(job):  # Its backlog is from before the end.
            thread.close(partial(self._from_thread, self._move, job, JobState.finished))
        else:
            self._move(job, JobState.finished)

    def _move(self, job: Job, stage: JobState) -> None:
        job.stage = stage
        if stage is JobState.finished:
            job.worker = None
        if job.worker or stage is JobState.finished:  # One whose reset failed stays in `error`.
            self._enter(job, stage)

    def _enter(self, job: Job, state: JobState, detail: str = "") -> None:
        before, job.state, job.detail = job.state, state, detail
        if state is not before:
            self.on_event(StateChange(job.id, state, job.missing, job.explain()))

    def _unroute(self, job: Job) -> None:
        self._timetable.remove(job)
        self._data_routes.remove(job, job.input_of)
        self._context_routes.remove(job, job.context_streams)

    def _abandon_work(self, job: Job) -> None:
        thread = self._threads.get(job)
        if waiting := self._waiting.discard(job) + (thread.clear() if thread else 0):
            job.drops["stopped"] += waiting
        if worker := job.detach_worker():
            worker.cancel()

    # From a message to a result.

    def _tick(self, batch: Iterable[Message], *, more_to_come: bool) -> None:
        context_streams = self.factory.context_streams
        messages = sorted(batch, key=lambda message: (message.time, message.stream not in context_streams))
        if not all(math.isfinite(message.time) and math.isfinite(message.stamp or 0) for message in messages):
            raise BadInput("A message's time or stamp is not a finite number. Give it in seconds.")
        # Read before the lock: context that arrives while this tick waits for it is only in the next batch.
        now = wall.monotonic()
        if self.live:
            messages = [message.received_now() for message in messages]
        with self._lock:
            if self._listener_fault:
                raise self._listener_fault
            self._clock.observe(messages)
            for message in messages:
                if not self.live:
                    self._waiting.expire(message.time)
                if message.stream in context_streams:
                    self._take_context(message)
                for job in self._data_routes.jobs_on(message.stream):
                    self._take_frame(job, message, now if self.live else message.time)
            if not more_to_come:
                self._waiting.expire()
            elif self.live:
                self._waiting.expire(now, note_quiet=True)
            self._timetable.act()

    def _start_timer(self) -> None:
        def ring() -> None:
            self._timer = None
            self.process(())

        with self._lock:
            if not self._timer:
                self._timer = threading.Timer(MAX_LAG_S / 4, self._from_thread, [ring])
                self._timer.daemon = True
                self._timer.start()

    def _take_context(self, message: Message) -> None:
        if self._cache:
            self._cache.record(message)
        if message.stream in (TF, TF_STATIC):
            self._tree.add(message)
        for job in self._context_routes.jobs_on(message.stream):
            if job.stage is JobState.pending_context:
                self._try_gate(job)
            self._waiting.retry(job)

    def _take_frame(self, job: Job, frame: Message, now: float) -> None:
        if isinstance(frame, Skipped) and job.stage is JobState.active:
            self._count_behind(job, frame.count)
        if isinstance(frame, ContextOnly) or not self._timetable.covers(job, frame.stream, frame.time):
            return
        if job.stage is JobState.pending_context:
            self._try_gate(job, frame.time)
        self._start(job)
        if job.stage is JobState.active and job.worker:
            self._waiting.add(job, frame, now)
        elif job.stage is not JobState.finished and not self._aborted:
            job.drops["gated" if job.worker else "broken"] += 1

    def _dispatch(self, job: Job, frame: Message) -> None:
        """Pair a frame with its context, and run it: here, or on the job's thread."""
        if not (worker := job.worker):  # The manager was aborted while the frame waited.
            job.drops["stopped"] += 1
            return
        try:
            context = context_of(frame, job, self._store, self._tree)
        except FrameDropped as dropped:
            job.drops[dropped.cause] += 1
            self._enter(job, JobState.warning, str(dropped))
            return
        if not self.live:
            self._settle(worker, worker.run(frame, context))
            return
        if job not in self._threads:
            self._threads[job] = JobThread(job.id)
        self._count_behind(
            job, self._threads[job].put(partial(self._run_live, worker, frame, context), frame.value)
        )

    def _run_live(self, worker: Worker, frame: Message, context: Context) -> None:
        job = worker.job
        if worker is not job.worker:
            self._from_thread(self._settle, worker, None)
        elif job.wait_left_s(frame) < 0:
            self._from_thread(self._count_behind, job, 1)
        else:
            self._from_thread(self._settle, worker, worker.run(frame, context))

    def _count_behind(self, job: Job, count: int) -> None:
        if count:
            if not job.drops["behind"]:
                logger.warning("The job %r cannot keep up, and drops its oldest messages.", job.id)
            job.drops["behind"] += count

    def _from_thread(self, act: Callable[..., None], *arguments: object) -> None:
        with self._lock:
            try:
                act(*arguments)
            except BaseException as fault:  # From `on_event`. The next tick raises it.
                self._listener_fault = fault

    def _settle(self, worker: Worker, result: JobResult | None) -> None:
        job = worker.job
        if worker is not job.worker:
            job.drops["stopped"] += 1
        elif result and isinstance(result.error, FrameTooOld):
            # The next frames are nearly as old, and would lose their place in the connector's queue as quickly.
            thread = self._threads.get(job)
            self._count_behind(job, 1 + (thread.skip_to_newest() if thread else 0))
        elif result:
            job.processed += 1
            if result.error is not None:
                job.failed += 1
                state = JobState.error if worker.finalize_failed else JobState.warning
                self._enter(job, state, explain(result.error))
            elif job.state is not JobState.active:
                self._enter(job, JobState.active)
            self.on_event(result)
