"""One child process, from its start to its end."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from gap_supervisor.forks import FORK_LOCK, close_in_forks
from gap_supervisor.watchdog import Watchdog


class Child:
    """A process in a session of its own, so that Ctrl-C reaches only its parent.

    When either of the two ends, the child's whole process group is killed. A fork of the parent has no
    hold on the child: there it counts as ended.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        environment: Mapping[str, str],
        output: int,
        on_exit: Callable[[], object] = lambda: None,
    ) -> None:
        """`output` is the descriptor for all that it prints. `on_exit` is called on another thread."""
        with FORK_LOCK, ExitStack() as on_failure:
            ours, theirs = socket.socketpair()
            self.socket = close_in_forks(on_failure.enter_context(ours))
            """Connected to the child's `parent_socket()` until the child ends. The caller closes it."""
            with theirs:
                self._process = subprocess.Popen(
                    [*command, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno()],
                    env=environment,
                    start_new_session=True,
                )
            on_failure.enter_context(self._process)
            on_failure.callback(self._process.kill)
            # A thread in the child could not do this job, as code that is stuck in C may hold the GIL.
            self._watchdog = Watchdog('kill -9 "-$1"', str(self._process.pid))
            on_failure.pop_all()
        self._parent_pid = os.getpid()
        self._ended = threading.Event()
        threading.Thread(target=self._watch, args=(on_exit,), name="gap-supervisor", daemon=True).start()

    @property
    def alive(self) -> bool:
        return os.getpid() == self._parent_pid and not self._ended.is_set()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait until it has ended and its group has been killed, and say whether that is so."""
        return not self.alive or self._ended.wait(timeout_s)

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Send it a signal, from any thread, without waiting."""
        if self.alive:
            self._process.send_signal(number)

    def describe_exit(self) -> str:
        """How it ended, in words that follow its name: "exited with status 3"."""
        if (status := self._process.returncode) < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def _watch(self, on_exit: Callable[[], object]) -> None:
        self._process.wait()
        self._watchdog.trigger()
        with suppress(OSError):  # A process that left its group may still hold the other end.
            self.socket.shutdown(socket.SHUT_RDWR)
        self._ended.set()
        on_exit()


def parent_socket() -> socket.socket:
    """In the child: its end of `Child.socket`, whose descriptor is its last argument. Call this once."""
    connection = socket.socket(fileno=int(sys.argv[-1]))
    connection.set_inheritable(False)
    return close_in_forks(connection)
