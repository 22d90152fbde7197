"""One child process that runs episodes. Whatever an episode does to it, the parent gets a reply."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from gap_core.errors import PipelineError
from gap_eval.messages import Failure, Order, Reply, decode, encode
from gap_supervisor import Child, close_in_forks

NODE_FILE = "node"
TRACE_FOLDER = "trace"
CRASHED = "Crashed"
TIMED_OUT = "TimedOut"
MAX_OUTPUT_BYTES = 2**16

_START_TIMEOUT_S = 120.0
_EXIT_WAIT_S = 1.0
_LONGEST_WAIT_S = 2e6  # poll() counts milliseconds in 32 bits.

# The parent's search path, so that the child finds the same plugins.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:-1]; from gap_eval.child import main; main()"

# The processes already fill the cores, and a library's own threads would only fight over them.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def read_output(descriptor: int) -> str:
    """The last whole lines of what was printed. Half a line might hold half a secret, which nothing would hide."""
    start = max(0, os.fstat(descriptor).st_size - MAX_OUTPUT_BYTES)
    text = os.pread(descriptor, MAX_OUTPUT_BYTES, start).decode(errors="replace")
    return text.partition("\n")[2] if start else text


class Process:
    """It listens nowhere: its one connection is a socket pair."""

    def __init__(self, environment: Mapping[str, str], folder: Path) -> None:
        self._output = tempfile.TemporaryFile("a+b", dir=folder)  # noqa: SIM115 - `close` closes it
        self._child = Child(
            [sys.executable, "-u", "-c", _PROGRAM, *sys.path],
            environment={**_ONE_THREAD, **os.environ, **environment},
            output=self._output.fileno(),
        )
        self._connection = close_in_forks(Connection(os.dup(self._child.socket.fileno())))
        self._ready = False

    @property
    def alive(self) -> bool:
        return self._child.alive

    def run(self, order: Order, timeout_s: float) -> Reply:
        if not self._ready and self._receive(_START_TIMEOUT_S) is None:
            raise PipelineError(f"A worker process did not start.\n{read_output(self._output.fileno())}")
        self._ready = True
        os.ftruncate(self._output.fileno(), 0)
        self._output.seek(0)
        began_at = time.monotonic()
        with suppress(OSError):  # It has died, which shows next.
            self._connection.send_bytes(encode(order))
        timeout_s = min(timeout_s, _LONGEST_WAIT_S)
        has_succeeded = False
        # The time limit is the episode's. Drawing a success's frames comes after, with an empty message for each.
        while (packed := self._receive(timeout_s)) == b"":
            has_succeeded = True
        if packed is not None:
            return decode(packed, Reply)
        if has_succeeded:
            message = "A process died or hung while it drew frames for --lerobot. The same command resumes."
            return Reply("unusable", Failure(None, "BadInput", message), tainted=True)

        duration_s = time.monotonic() - began_at
        if duration_s >= timeout_s and self.alive:
            self._child.kill(signal.SIGUSR1)  # It prints where each of its threads is, and ends.
            self._end()
            error, message = TIMED_OUT, f"It was still running after {timeout_s:g} s."
        else:
            self._end()
            error, message = CRASHED, f"Its process {self._child.describe_exit()}."
        node = None
        with suppress(FileNotFoundError):
            node = Path(order.scratch, NODE_FILE).read_bytes().partition(b"\0")[0].decode(errors="replace")
        output = read_output(self._output.fileno())
        return Reply("ran", Failure(node or None, error, message), duration_s, output=output, tainted=True)

    def _receive(self, timeout_s: float) -> bytes | None:
        with suppress(EOFError, OSError):
            if self._connection.poll(timeout_s):
                return self._connection.recv_bytes()
        return None

    def _end(self) -> None:
        self._child.wait(_EXIT_WAIT_S)
        self._child.kill()
        self._child.wait()

    def kill(self) -> None:
        """End it and all that it started, from any thread."""
        self._child.kill()

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._child.socket.close()
        self._connection.close()
        self._output.close()
