"""Handing episodes to workers, here or on a cluster, and taking their replies as they come."""

from __future__ import annotations

import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Protocol, TypeVar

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


def run_all(
    pool: Pool, work: Iterable[_T], episode_of: Callable[[_T], Episode]
) -> Iterator[tuple[_T, Reply]]:
    """Only a few episodes wait ahead of the workers, so that memory does not grow with their number."""
    waiting = iter(work)
    out: dict[Any, tuple[_T, int]] = {}
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(item: _T, losses: int) -> None:
        future = pool.submit(encode(episode_of(item)))
        out[future] = item, losses
        future.add_done_callback(done.put)

    while True:
        for item in islice(waiting, max(0, 2 * max(1, pool.width()) - len(out))):
            submit(item, 0)
        if not out:
            return
        try:
            future = done.get(timeout=_LOOK_AGAIN_S)
        except queue.Empty:
            continue  # The cluster may have grown.
        item, losses = out.pop(future)
        packed = pool.collect(future)
        if packed is None and losses + 1 == MAX_LOSSES:
            yield item, Reply(failure=_KILLS_WORKERS)
        elif packed is None or (reply := decode(packed, Reply)).status == "lost":
            submit(item, losses + (packed is None))
        else:
            yield item, reply
