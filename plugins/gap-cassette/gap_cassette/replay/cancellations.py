"""Cancelling each branch of a replay at the point where the recorded run cancelled it.

A cancellation is held back until the branch has come as far. Visits that get there first wait to be cancelled.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from gap_cassette.matching.branches import BranchProgress, BranchTracker
from gap_cassette.records import Ending
from gap_core.context import Call, Frame, NodeContext
from gap_core.events import BranchCancelled, BranchStarted, Event, NodeFinished, NodeStarted

MAX_WAIT_S = 60.0
_STALL_S = 0.5
"""With every visit waiting for this long, the workflow no longer does what was recorded."""


class CancellationReplay(BranchTracker):
    def __init__(self, ending: Ending) -> None:
        super().__init__()
        self._cuts = dict(ending.cuts)
        """Those that still apply."""
        self._finished = {name: frozenset(cut.finished) for name, cut in ending.cuts.items()}
        self._started: dict[str, BranchProgress] = {}
        self._awaited: set[tuple[Frame | None, str]] = set()
        self._running: set[str] = set()
        self._waiting: list[str] = []
        self._active_at = time.monotonic()

    def handle(self, event: Event) -> None:
        if isinstance(event, BranchStarted) and (branch := event.branch).name in self._cuts:
            with self._changed:
                branch.state[self] = self._started[branch.name] = BranchProgress(branch.name)
            self._cancel_if_due(branch)
        elif isinstance(event, BranchCancelled):
            self._hold_cancellation(event)
        elif isinstance(event, NodeStarted) and not event.ctx.detached:
            with self._changed:
                self._running.add(event.ctx.address)
                self._active_at = time.monotonic()
        elif isinstance(event, NodeFinished) and not event.ctx.detached:
            self._finish(event.ctx, event.error)

    def visit(self, call: Call, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        """A visit layer. A visit that was cancelled in the recorded run may not end before it is again."""
        try:
            return call(ctx, arguments)
        finally:
            self.hold(ctx, may_enclose=True)

    def _finish(self, ctx: NodeContext, error: BaseException | None) -> None:
        self.hold(ctx, may_enclose=True)  # One whose inputs did not resolve has passed no layer.
        with self._changed:
            for branch, progress in self._branches(ctx):
                if ctx.address in self._finished[branch.name]:
                    progress.finished.add(ctx.address)
                elif (
                    error is None
                    and (cut := self._cuts.get(branch.name))
                    and _is_within(cut.failed, ctx.address)
                ):
                    del self._cuts[branch.name]  # What failed then has not now.
            self._running.discard(ctx.address)
            self._active_at = time.monotonic()
            self._changed.notify_all()
            self._await_sibling(ctx)
        self._cancel_if_due(ctx)

    def _await_sibling(self, frame: Frame) -> None:
        """A task that has done all that it did before another cancelled it must not get to fail first."""
        for branch, _ in self._branches(frame):
            cut, has_siblings = self._cuts.get(branch.name), getattr(branch.parent, "parallel", False)
            if cut and cut.failed and has_siblings and not cut.returned and self._has_caught_up(branch.name):
                self._wait(branch, frame.address, lambda: False, _STALL_S)

    def count_call(self, frame: Frame) -> None:
        super().count_call(frame)
        self._cancel_if_due(frame)

    def _has_caught_up(self, name: str) -> bool:
        cut, progress = self._cuts.get(name), self._started[name]
        return cut is None or (progress.calls >= cut.calls and len(progress.finished) == len(cut.finished))

    def _cancel_if_due(self, frame: Frame) -> None:
        """Nothing in a replay would repeat a deadline, or any other cause from outside the branch."""
        for branch, _ in self._branches(frame):
            cut = self._cuts.get(branch.name)
            if cut and not cut.failed and self._has_caught_up(branch.name):
                if cut.expired:
                    branch.expire()
                else:
                    branch.cancel("The recorded run was cancelled here.")

    def _hold_cancellation(self, event: BranchCancelled) -> None:
        with self._changed:
            if self._cuts.get(event.branch.name) and (event.branch.parent, event.by) in self._awaited:
                return  # One cause cancels its siblings in turn, and the first has waited for them all.
            self._awaited.add((event.branch.parent, event.by or event.branch.name))
            # In version 2, the branch that a failure cut may be one inside this.
            names = [
                name
                for name in self._started.keys() & self._cuts.keys()
                if name == event.branch.name or self._cuts[name].failed == event.by
            ]
            address = event.by if event.by and event.by != event.branch.name else event.branch.address
            self._wait(event.branch, address, lambda: all(map(self._has_caught_up, names)), _STALL_S)
            if event.by and event.branch.parent:
                self._await_sibling(event.branch.parent)

    def hold(self, frame: Frame, *, may_enclose: bool = False) -> None:
        """If the recorded run was cancelled in this visit, wait for that again."""
        with self._changed:
            for branch, _ in () if frame.detached else self._branches(frame):
                cut = self._cuts.get(branch.name)
                if cut is None or frame.address in self._finished[branch.name] or frame.address == cut.failed:
                    continue
                if may_enclose and _is_within(cut.failed, frame.address):
                    continue
                # Longer than the cancellation is held back, so that it gives up first.
                name = branch.name
                if not self._wait(frame, frame.address, lambda: name not in self._cuts, 2 * _STALL_S):  # noqa: B023
                    self._cuts.pop(name, None)

    def await_others(self, frame: Frame, done: Callable[[], bool]) -> None:
        with self._changed:
            self._wait(frame, frame.address, done, _STALL_S)

    def _wait(self, frame: Frame, address: str, done: Callable[[], bool], stall_s: float) -> bool:
        """Wait until `done()` or a cancellation, and say whether either came."""
        token, clock = frame.cancel_token, frame.run.clock  # That clock stands still at a breakpoint.
        self._active_at, give_up_at = time.monotonic(), clock.now() + MAX_WAIT_S
        self._waiting.append(address)
        try:
            with token.on_cancel(self._wake):
                while not (token.is_set() or done()):
                    stalled = time.monotonic() - self._active_at > stall_s and self._all_wait()
                    if stalled or clock.now() > give_up_at:
                        return False
                    self._changed.wait(_STALL_S / 10)
            return True
        finally:
            self._waiting.remove(address)
            self._active_at = time.monotonic()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _all_wait(self) -> bool:
        return all(any(_is_within(each, address) for each in self._waiting) for address in self._running)


def _is_within(inner: str, outer: str) -> bool:
    return inner == outer or inner.startswith(f"{outer}/")
