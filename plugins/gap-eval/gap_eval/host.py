"""One machine's part of an evaluation: a copy of the files, and the processes that run the episodes.

The same host serves `gap eval` on this machine, and each worker of a Dask cluster.
"""

from __future__ import annotations

import json
import shutil
import tempfile
import threading
from pathlib import Path

import attrs

from gap_eval import files, reads
from gap_eval.messages import Episode, Failure, Job, Order, Reply, decode, encode
from gap_eval.process import CRASHED, TRACE_FOLDER, Process
from gap_eval.request import Case
from gap_supervisor import Watchdog

MAX_MESSAGE_CHARS = 4000

_SHUTDOWN_WAIT_S = 0.25
_LEAST_FREE_BYTES = 2**21
# It tries twice, as an episode that is being killed may still write.
_REMOVE_FOLDER = 'rm -rf "$1" || { sleep 1; rm -rf "$1"; }'


class Host:
    """`run` may be called from many threads, and each call has a process to itself."""

    def __init__(self, packed_job: bytes, inside: str | None = None) -> None:
        job = decode(packed_job, Job)
        self._job = attrs.evolve(job, files={})
        self._folder = Path(tempfile.mkdtemp(prefix="gap-eval-", dir=inside)).resolve()
        self._cleanup = Watchdog(_REMOVE_FOLDER, str(self._folder))
        self._mirror = self._folder / "files"
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._idle: list[Process] = []
        self._busy: set[Process] = set()
        try:
            # A copy even on the user's machine, so that an edit made meanwhile changes no episode.
            files.lay_out(job.files, self._mirror)
            if job.in_place:
                files.link_the_rest(self._mirror)
            else:
                Path(self._copy_of(job.folder)).mkdir(parents=True, exist_ok=True)
        except BaseException:
            self.close()
            raise

    def _copy_of(self, path: str) -> str:
        return f"{self._mirror}{path}"

    def run(self, packed_episode: bytes) -> bytes:
        try:
            reply = self._run(decode(packed_episode, Episode))
            # A shutdown signals every process of a machine, and may reach the child just before us.
            if reply.failure and reply.failure.error == CRASHED:
                self._closed.wait(_SHUTDOWN_WAIT_S)
        except Exception:
            if not self._closed.is_set():
                raise
        return encode(Reply("lost") if self._closed.is_set() else reply)

    def _run(self, episode: Episode) -> Reply:
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as scratch:
            order, process, tainted = self._order(episode, scratch), self._take(), True
            try:
                reply = process.run(order, self._job.timeout_s)
                tainted = reply.tainted
            finally:
                self._release(process, tainted)
            return attrs.evolve(self._for_user(reply, scratch), files_read=self._files_read(scratch))

    def _files_read(self, scratch: str) -> dict[str, str]:
        if not self._job.in_place:
            # They are a worker's own, which cannot be checked from the user's machine.
            return {}
        return {
            path.removeprefix(str(self._mirror)).removeprefix(f"{self._job.folder}/"): state
            for path, state in reads.read_log(Path(scratch)).items()
        }

    def _for_user(self, reply: Reply, scratch: str) -> Reply:
        """The reply in the user's own paths, and with the trace of a failure."""

        def with_user_paths(text: str) -> str:
            return text.replace(str(self._mirror), "").replace(f"{scratch}/cassette/", "")

        reply = attrs.evolve(
            reply, warnings=[with_user_paths(text)[:MAX_MESSAGE_CHARS] for text in reply.warnings]
        )
        if reply.failure is None:
            return reply
        if shutil.disk_usage(scratch).free < _LEAST_FREE_BYTES:  # That is not the workflow's failure.
            message = f"The disk of {self._folder.parent} is full. Make room; the same command resumes."
            return Reply("unusable", Failure(None, "BadInput", message))
        node, error, message = attrs.astuple(reply.failure)
        failure = Failure(node, error[:MAX_MESSAGE_CHARS], with_user_paths(message)[:MAX_MESSAGE_CHARS])
        trace, links = files.read_trace(Path(scratch, TRACE_FOLDER))
        # Replaying and resuming look for the workflow where the trace says, and the copy will be gone.
        mirror = json.dumps(str(self._mirror))[1:-1].encode()
        trace |= {
            name: trace[name].replace(mirror, b"") for name in trace if name.endswith((".json", ".jsonl"))
        }
        return attrs.evolve(
            reply, failure=failure, output=with_user_paths(reply.output), trace=trace, links=links
        )

    def _order(self, episode: Episode, scratch: str) -> Order:
        job = self._job
        arguments = [
            self._copy_of(job.paths[i]) if i in job.paths else a for i, a in enumerate(job.arguments)
        ]
        if episode.cassette_name:
            files.write_all({episode.cassette_name: episode.cassette}, Path(scratch, "cassette"))
            arguments += ["--replay", f"{scratch}/cassette/{episode.cassette_name}"]
        else:
            arguments += Case(episode.seed, task=episode.task).arguments
        folder = job.folder if job.in_place else self._copy_of(job.folder)
        arguments.insert(0, self._copy_of(job.graphs[episode.graph]))
        return Order(arguments, folder, scratch, job.versions, None if episode.graph else job.fps)

    def _take(self) -> Process:
        with self._lock:
            if self._closed.is_set():
                raise RuntimeError("The host is closed.")
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().close()
            process = self._idle.pop() if self._idle else Process(self._job.environment, self._folder)
            self._busy.add(process)
            return process

    def _release(self, process: Process, tainted: bool) -> None:
        with self._lock:
            self._busy.remove(process)
            if tainted or self._closed.is_set():
                process.close()
            else:
                self._idle.append(process)

    def close(self) -> None:
        """End every process. The episodes that were running are lost, not failed."""
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
            for process in self._busy:
                process.kill()
            while self._idle:
                self._idle.pop().close()
            self._cleanup.trigger()
