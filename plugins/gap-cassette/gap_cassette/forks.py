"""Branches that run side by side, where one failure cancels the others at a moment that timing decides.

`Witness` notes how far each had come in the recorded run. `Conductor` brings a replay to the same point: it holds
the failure back until the other branches have come as far, and holds those there until they are cancelled.
Both are trace sinks, which is how they see visits begin and end.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

import attrs

from gap_cassette.order import is_fork
from gap_cassette.records import Cut, Ending
from gap_core.context import Frame, NodeContext
from gap_core.events import Event, NodeFinished, NodeStarted
from gap_core.run import ExecutionResult

MAX_WAIT_S = 60.0
_STALL_S = 0.5
"""With every branch waiting for this long, the workflow no longer does what was recorded."""


@attrs.define(eq=False)
class _Fork:
    name: str
    calls: int = 0
    finished: set[str] = attrs.field(factory=set)
    failed: str | None = None


class _Follower:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._forks = WeakKeyDictionary[Frame, _Fork]()
        self._ordinals = WeakKeyDictionary[Frame, Iterator[int]]()

    def _forks_above(self, frame: Frame, *, uncaught: bool = False) -> list[_Fork]:
        """The forks that a place lies in, innermost first; with `uncaught`, those that its failure cancels."""
        forks = []
        while (parent := frame.parent) and not (uncaught and frame.catches):
            if is_fork(frame):
                if frame not in self._forks:
                    ordinal = next(self._ordinals.setdefault(parent, itertools.count()))
                    self._forks[frame] = _Fork(f"{parent.address}|{ordinal}")
                forks.append(self._forks[frame])
            frame = parent
        return forks

    def count_call(self, frame: Frame) -> None:
        with self._changed:
            for fork in self._forks_above(frame):
                fork.calls += 1
            self._changed.notify_all()

    def close(self, result: ExecutionResult) -> None:
        pass


class Witness(_Follower):
    def __init__(self) -> None:
        super().__init__()
        self._cut: list[_Fork] = []
        self._node_ended_run = False
        self._visit_was_stopped = False

    def handle(self, event: Event) -> None:
        if type(event) is not NodeFinished or event.ctx.detached:
            return
        ctx = event.ctx
        with self._changed:
            forks = self._forks_above(ctx)
            if ctx.cancel_token.is_set():
                self._visit_was_stopped |= event.error is not None and ctx.run.cancel_token.is_set()
                return
            doomed = self._forks_above(ctx, uncaught=True) if event.error else []
            for fork in forks[len(doomed) :]:
                fork.finished.add(ctx.address)
            if doomed and doomed[-1].failed is None:
                doomed[-1].failed = ctx.address
                self._cut.append(doomed[-1])
            self._node_ended_run |= isinstance(event.error, Exception) and not _is_caught(ctx)

    def cuts(self) -> dict[str, Cut]:
        with self._changed:
            return {
                fork.name: Cut(fork.failed or "", sorted(fork.finished), fork.calls) for fork in self._cut
            }

    def interrupted_by(self, error: BaseException) -> bool:
        """Whether the run's error came from outside its nodes."""
        return not isinstance(error, Exception) or (self._visit_was_stopped and not self._node_ended_run)


def _is_caught(frame: Frame) -> bool:
    return frame.catches or (frame.parent is not None and _is_caught(frame.parent))


class Conductor(_Follower):
    def __init__(self, ending: Ending) -> None:
        super().__init__()
        self._cuts = dict(ending.cuts)
        self._finished = {name: frozenset(cut.finished) for name, cut in ending.cuts.items()}
        self._running: set[str] = set()
        self._waiting: list[str] = []
        self._active_at = time.monotonic()

    def handle(self, event: Event) -> None:
        if not isinstance(event, NodeStarted | NodeFinished) or event.ctx.detached:
            return
        with self._changed:
            self._running.add(event.ctx.address)
            forks = self._forks_above(event.ctx)
            if isinstance(event, NodeFinished):
                for fork in forks:
                    self._arrive(event.ctx, event.error, fork)
                self._running.discard(event.ctx.address)
            self._active_at = time.monotonic()
            self._changed.notify_all()

    def _arrive(self, ctx: NodeContext, error: BaseException | None, fork: _Fork) -> None:
        if (cut := self._cuts.get(fork.name)) is None:
            return
        finished = self._finished[fork.name]
        if ctx.address in finished:
            fork.finished.add(ctx.address)
        elif ctx.address != cut.failed and not _encloses(ctx.address, cut.failed):
            self._await_cancellation(ctx, fork)
        elif error is None:
            del self._cuts[fork.name]
        elif ctx.address == cut.failed:
            self._wait(ctx, lambda: fork.calls >= cut.calls and len(fork.finished) == len(finished), _STALL_S)

    def hold(self, frame: Frame) -> None:
        """For a call past the end of the recording: if its branch was cancelled there, wait for that again."""
        with self._changed:
            for fork in self._forks_above(frame):
                cut = self._cuts.get(fork.name)
                if cut and frame.address != cut.failed and frame.address not in self._finished[fork.name]:
                    self._await_cancellation(frame, fork)

    def await_others(self, frame: Frame, done: Callable[[], bool]) -> None:
        with self._changed:
            self._wait(frame, done, _STALL_S)

    def _await_cancellation(self, frame: Frame, fork: _Fork) -> None:
        # Longer than the failure is held back, so that it gives up first and still cancels this branch.
        if not self._wait(frame, lambda: fork.name not in self._cuts, 2 * _STALL_S):
            self._cuts.pop(fork.name, None)

    def _wait(self, frame: Frame, done: Callable[[], bool], stall_s: float) -> bool:
        """Wait until `done()` or a cancellation, and say whether either came."""
        token, began_at = frame.cancel_token, time.monotonic()
        self._active_at = began_at
        self._waiting.append(frame.address)
        try:
            with token.on_cancel(self._wake):
                while not (token.is_set() or done()):
                    now = time.monotonic()
                    if now - began_at > MAX_WAIT_S or (now - self._active_at > stall_s and self._all_wait()):
                        return False
                    self._changed.wait(_STALL_S / 10)
            return True
        finally:
            self._waiting.remove(frame.address)
            self._active_at = time.monotonic()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _all_wait(self) -> bool:
        return all(
            any(address == waiting or _encloses(address, waiting) for waiting in self._waiting)
            for address in self._running
        )


def _encloses(outer: str, inner: str) -> bool:
    return inner.startswith(f"{outer}/")
