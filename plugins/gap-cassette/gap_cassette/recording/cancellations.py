"""Recording how far each branch had come when it was cancelled."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from gap_cassette.matching.branches import BranchProgress, BranchTracker
from gap_cassette.records import Cut
from gap_core.context import Frame
from gap_core.errors import TaskCancelled
from gap_core.events import BranchCancelled, BranchStarted, Event, NodeFinished


class CancellationLog(BranchTracker):
    def __init__(self) -> None:
        super().__init__()
        self._cancelled: list[BranchProgress] = []
        self._news: set[BranchProgress] = set()

    def handle(self, event: Event) -> None:
        with self._changed:
            if isinstance(event, BranchStarted) and not event.branch.detached:
                event.branch.state[self] = BranchProgress(event.branch.name)
            elif isinstance(event, BranchCancelled) and (
                progress := (branch := event.branch).state.get(self)
            ):
                progress.cut = Cut(event.by or "", [], 0, branch.expired, branch.has_returned)
                self._cancelled.append(progress)
                self._news.add(progress)
            elif isinstance(event, NodeFinished) and not event.ctx.detached:
                self._note_finished(event)

    def count_call(self, frame: Frame) -> None:
        with self._changed:
            super().count_call(frame)
            self._news.update(progress for _, progress in self._branches(frame) if progress.cut)

    def _note_finished(self, event: NodeFinished) -> None:
        if isinstance(event.error, TaskCancelled | KeyboardInterrupt):
            return
        counts = event.error is None  # A failure counts only in the branches that it does not end.
        for frame in event.ctx.lineage():
            if counts and self in frame.state:
                (progress := frame.state[self]).finished.add(event.ctx.address)
                self._news.update([progress] if progress.cut else ())
            counts = counts or frame.catches

    def cuts(self) -> dict[str, Cut]:
        with self._changed:
            return _cuts_of(self._cancelled)

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    def news(self) -> dict[str, Cut]:
        """The cuts that are new or have grown since it was last asked, for a record that must survive a kill."""
        with self._changed:
            news, self._news = self._news, set()
            return _cuts_of(news)


def _cuts_of(branches: Iterable[BranchProgress]) -> dict[str, Cut]:
    return {
        each.name: attrs.evolve(each.cut, finished=sorted(each.finished), calls=each.calls)
        for each in branches
        if each.cut
    }
