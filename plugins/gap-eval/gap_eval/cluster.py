"""An existing Dask cluster as a pool. Each of its workers gets a host, and each task is one episode."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, SchedulerPlugin, WorkerPlugin, get_worker

from gap_core.errors import BadInput, PipelineError, describe
from gap_eval.host import Host
from gap_eval.messages import Reply, encode

logger = logging.getLogger("gap")

_COUNT_EVERY_S = 1.0


class _HostPlugin(WorkerPlugin):
    """The scheduler keeps it, so a worker that joins or restarts later gets the files too."""

    def __init__(self, packed_job: bytes) -> None:
        self.packed_job = packed_job

    def setup(self, worker: Any) -> None:
        # Dask removes a worker's own folder, even after that worker was killed.
        self.host = Host(self.packed_job, worker.local_directory)

    def teardown(self, worker: Any) -> None:
        self.host.close()


class _Sweeper(SchedulerPlugin):
    """Clears the workers when the client goes, even if it was killed."""

    def __init__(self, name: str, client_id: str) -> None:
        self.name, self.client_id = name, client_id

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client_id:
            scheduler.loop.add_callback(self._sweep, scheduler)

    async def _sweep(self, scheduler: Any) -> None:
        scheduler.remove_plugin(self.name)
        if self.name in scheduler.worker_plugins:
            await scheduler.unregister_worker_plugin(None, self.name)


def run_episode(plugin_name: str, packed_episode: bytes) -> bytes:
    plugin = get_worker().plugins.get(plugin_name)
    if not isinstance(plugin, _HostPlugin):  # The worker is closing.
        return encode(Reply("lost"))
    return plugin.host.run(packed_episode)


class ClusterPool:
    def __init__(self, packed_job: bytes, address: str) -> None:
        self._address, self._name = address, f"gap-eval-{uuid.uuid4().hex}"
        self._threads, self._counted_at = -1, -_COUNT_EVERY_S
        try:
            self._client: Any = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
        except Exception as fault:
            raise BadInput(
                f"Cannot reach a Dask scheduler at {address!r}: {describe(fault)}. "
                "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
            ) from fault
        try:
            with self._explained():
                self._client.register_plugin(_Sweeper(self._name, self._client.id))
                self._client.register_plugin(_HostPlugin(packed_job), name=self._name)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PipelineError:
            raise
        except Exception as fault:
            # A worker's error may arrive as a plain Exception that holds its text.
            if "No module named" in str(fault.__cause__ or fault):
                raise BadInput(
                    f"The cluster cannot run episodes: {fault.__cause__ or fault}. "
                    "Install gap-eval for its scheduler, and for each worker with the workflow's plugins."
                ) from fault
            raise PipelineError(
                f"The cluster at {self._address} failed: {describe(fault)}\nThe same command resumes."
            ) from fault

    def width(self) -> int:
        if time.monotonic() - self._counted_at >= _COUNT_EVERY_S:
            with self._explained():
                before, self._threads = self._threads, sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
            if before and not self._threads:
                logger.warning("The cluster at %s has no workers. Waiting for one.", self._address)
        return self._threads

    def submit(self, packed_episode: bytes) -> Any:
        with self._explained():
            return self._client.submit(run_episode, self._name, packed_episode, pure=False)

    def collect(self, future: Any) -> bytes | None:
        # Dask itself runs a dead worker's tasks again. It gives up on one after `allowed-failures` deaths,
        # but counts against every task that the worker held, so one such verdict proves nothing.
        with self._explained(), suppress(KilledWorker):
            packed: bytes = future.result()
            return packed
        return None

    def close(self) -> None:
        self._client.close()
