"""A server that is a child process of ours."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gap_nodeset.output import Relay
from gap_nodeset.spec import Spec
from gap_nodeset.trays import Trays, new_trays
from gap_nodeset.wire import Channel

_EXIT_WAIT_S = 1.0
_SOCKET_BUFFER_BYTES = 4 << 20
"""Room for a whole frame, so that the two processes need not take turns over it."""

# Any Python can run this far. The working folder leaves sys.path, so that its files shadow no library.
_PROGRAM = """
import sys
sys.path[:] = filter(None, sys.path)
try:
    from gap_nodeset.child import main
except ImportError as fault:
    sys.exit("%s cannot be a server (%s). Install gap-core and plugins/gap-nodeset there, from gap's source."
             % (sys.executable, fault))
main(*sys.argv[1:])
"""


def _environment(spec: Spec) -> dict[str, str]:
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}
    environment["PYTHONFAULTHANDLER"] = "1"
    if spec.python:
        # These describe our interpreter's libraries, which would hide those of the other.
        for name in ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
            environment.pop(name, None)
        environment["PATH"] = os.pathsep.join([str(spec.python.parent), *os.get_exec_path()])
    return environment


class LocalServer:
    """One process, from its start to its end. Making one does not wait for it to be ready."""

    def __init__(self, spec: Spec, relay: Relay) -> None:
        self._control, control = socket.socketpair()
        reading, writing = os.pipe()
        self._relay = relay
        self._output = relay.listen(reading, spec.name)
        try:
            self._process = subprocess.Popen(
                [spec.python or sys.executable, "-c", _PROGRAM, spec.source, str(control.fileno())],
                stdin=subprocess.PIPE,
                stdout=writing,
                stderr=writing,
                pass_fds=[control.fileno()],
                env=_environment(spec),
                start_new_session=True,  # Ctrl-C is for the run, which then cancels its calls.
            )
        except OSError:
            self._control.close()
            raise
        finally:
            control.close()
            os.close(writing)
        self._lock = threading.Lock()
        self._channels = weakref.WeakSet[Channel]()
        self._killed_because = ""
        self._ended = threading.Event()
        threading.Thread(target=self._watch, name="gap-nodeset-watch", daemon=True).start()

    @property
    def alive(self) -> bool:
        with self._lock:
            if self._killed_because or self._ended.is_set():
                return False
            # The server never writes here, so this is its end, which `_watch` may not have seen yet.
            return not Channel(self._control).readable()

    @contextmanager
    def connecting(self) -> Iterator[Channel]:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
        # macOS drops a socket in transit if its sender closes it, so it stays open until the greeting.
        with theirs, new_trays() as memory:
            channel = Channel(ours, Trays(*memory, parent=True) if memory else None)
            try:
                with self._lock:
                    self._channels.add(channel)
                socket.send_fds(self._control, [b"+"], [theirs.fileno(), *memory])
            except OSError:
                channel.close()
                raise
            yield channel

    def give_up(self, reason: str) -> str:
        self._kill(reason)
        return self._with_output(f"{reason}, so it was stopped.")

    def explain(self, fault: OSError) -> str:
        if not self._ended.wait(_EXIT_WAIT_S):
            return self.give_up("closed the connection")
        if self._killed_because:
            return f"was stopped, as it {self._killed_because} in another call."
        if (status := self._process.returncode) < 0:
            return self._with_output(f"was killed by signal {-status} ({signal.strsignal(-status)}).")
        return self._with_output(f"exited with status {status}.")

    def hang_up(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def wait(self) -> None:
        if not self._ended.wait(_EXIT_WAIT_S):
            self._kill("did not exit")

    def _kill(self, reason: str) -> None:
        self._killed_because = self._killed_because or reason
        self._process.kill()
        self._ended.wait(_EXIT_WAIT_S)

    def _with_output(self, sentence: str) -> str:
        last = self._relay.last_words(self._output)
        return f"{sentence} Its last output:\n{textwrap.indent(last, '  ')}" if last else sentence

    def _watch(self) -> None:
        assert self._process.stdin
        self._process.wait()
        with suppress(OSError):  # Its own children go too.
            os.killpg(self._process.pid, signal.SIGKILL)
        with self._lock:
            self._process.stdin.close()
            self._control.close()
            self._ended.set()
            for channel in self._channels:
                channel.abort()
