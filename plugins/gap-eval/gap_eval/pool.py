"""Handing episodes to workers, here or on a cluster, and taking their replies as they come."""

from __future__ import annotations

import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Protocol, TypeVar

from gap_eval.host import Host
from gap_eval.messages import Episode, Failure, Reply, decode, encode

_T = TypeVar("_T")

MAX_LOSSES = 3

_LOOK_AGAIN_S = 1.0
_KILLS_WORKERS = Failure(None, "WorkerLost", "Every worker that it was given to died while running it.")


class Pool(Protocol):
    def width(self) -> int:
        """How many episodes can run at once just now."""

    def submit(self, packed_episode: bytes) -> Any:
        """A future, with `add_done_callback`."""

    def collect(self, future: Any) -> bytes | None:
        """The packed reply, or None if the worker died under the episode."""

    def close(self) -> None: ...


class LocalPool:
    """Each thread only waits on one of the host's processes."""

    def __init__(self, packed_job: bytes, processes: int) -> None:
        self._host, self._processes = Host(packed_job), processes
        self._threads = ThreadPoolExecutor(processes, "gap-eval")

    def width(self) -> int:
        return self._processes

    def submit(self, packed_episode: bytes) -> Any:
        return self._threads.submit(self._host.run, packed_episode)

    def collect(self, future: Any) -> bytes | None:
        packed: bytes = future.result()
        return packed

    def close(self) -> None:
        self._host.close()
        self._threads.shutdown(cancel_futures=True)


class _Lanes(Generic[_T]):
    """Work by task. Opening a task can take seconds, so a worker keeps to one for as long as it has work."""

    def __init__(self, work: Iterable[_T], task_of: Callable[[_T], str | None]) -> None:
        self._left: dict[str | None, deque[_T]] = {}
        for item in work:
            self._left.setdefault(task_of(item), deque()).append(item)
        self._not_begun = deque(self._left)

    def __len__(self) -> int:
        return len(self._left)

    def take(self, latest: str | None) -> _T:
        """For a worker whose latest episode was of that task."""
        task = latest
        if task not in self._left:
            unshared = self._not_begun
            task = unshared.popleft() if unshared else max(self._left, key=lambda each: len(self._left[each]))
        item = self._left[task].popleft()
        if not self._left[task]:
            del self._left[task]
        return item


def run_all(
    pool: Pool, work: Iterable[_T], episode_of: Callable[[_T], Episode], task_of: Callable[[_T], str | None]
) -> Iterator[tuple[_T, Reply]]:
    """Only a few episodes wait ahead of the workers, so that memory does not grow with their number."""
    waiting, latest = _Lanes(work, task_of), None
    # With none waiting ahead, an episode goes to the worker that has just become free.
    per_worker = 2 if len(waiting) == 1 else 1
    out: dict[Any, tuple[_T, int]] = {}
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(item: _T, losses: int) -> None:
        future = pool.submit(encode(episode_of(item)))
        out[future] = item, losses
        future.add_done_callback(done.put)

    while True:
        for _ in range(per_worker * max(1, pool.width()) - len(out)):
            if waiting:
                submit(waiting.take(latest), 0)
                latest = None
        if not out:
            return
        try:
            future = done.get(timeout=_LOOK_AGAIN_S)
        except queue.Empty:
            continue  # The cluster may have grown.
        item, losses = out.pop(future)
        packed, latest = pool.collect(future), task_of(item)
        if packed is None and losses + 1 == MAX_LOSSES:
            yield item, Reply(failure=_KILLS_WORKERS)
        elif packed is None or (reply := decode(packed, Reply)).status == "lost":
            submit(item, losses + (packed is None))
        else:
            yield item, reply
