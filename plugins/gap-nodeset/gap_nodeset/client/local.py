"""A server that is a child process of ours."""

from __future__ import annotations

import os
import socket
import sys
import textwrap
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gap_nodeset.client.output import Relay
from gap_nodeset.protocol.wire import Channel
from gap_nodeset.spec import Spec
from gap_supervisor import Child

_EXIT_WAIT_S = 1.0
_SOCKET_BUFFER_BYTES = 4 << 20
"""Room for a whole frame, so that the two processes need not take turns over it."""

# Any Python can run this far. The working folder leaves sys.path, so that its files shadow no library.
_PROGRAM = """
import sys
sys.path[:] = filter(None, sys.path)
try:
    from gap_nodeset.server.child import main
except ImportError as fault:
    sys.exit("%s cannot be a server (%s). Install gap there, from its source: "
             "pip install . plugins/gap-codec plugins/gap-supervisor plugins/gap-nodeset"
             % (sys.executable, fault))
main(sys.argv[1])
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
        self._relay = relay
        self._lock = threading.Lock()
        self._channels = weakref.WeakSet[Channel]()
        self._killed_because = ""
        reading, writing = os.pipe()
        self._output = relay.listen(reading, spec.name)
        command = [str(spec.python or sys.executable), "-c", _PROGRAM, spec.source]
        try:
            with self._lock:  # `_on_exit` needs `_child`, and may be called at once.
                self._child = Child(
                    command, environment=_environment(spec), output=writing, on_exit=self._on_exit
                )
        finally:
            os.close(writing)

    @property
    def alive(self) -> bool:
        with self._lock:
            if self._killed_because or not self._child.alive:
                return False
            # The server never writes to this socket, so it is readable only if the server has just died.
            return not Channel(self._child.socket).readable()

    @contextmanager
    def connecting(self) -> Iterator[Channel]:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
        # macOS drops a socket in transit if its sender closes it, so it stays open until the greeting.
        with theirs:
            channel = Channel(ours)
            try:
                with self._lock:
                    self._channels.add(channel)
                socket.send_fds(self._child.socket, [b"+"], [theirs.fileno()])
            except OSError:
                channel.close()
                raise
            yield channel

    def give_up(self, reason: str) -> str:
        self._kill(reason)
        return self._with_output(f"{reason}, so it was stopped.")

    def explain(self, fault: OSError) -> str:
        if not self._child.wait(_EXIT_WAIT_S):
            return self.give_up("closed the connection")
        if self._killed_because:
            return f"was stopped, as it {self._killed_because} in another call."
        return self._with_output(f"{self._child.describe_exit()}.")

    def hang_up(self) -> None:
        with suppress(OSError):
            self._child.socket.shutdown(socket.SHUT_WR)

    def wait(self) -> None:
        if not self._child.wait(_EXIT_WAIT_S):
            self._kill("did not exit")

    def _kill(self, reason: str) -> None:
        self._killed_because = self._killed_because or reason
        self._child.kill()
        self._child.wait(_EXIT_WAIT_S)

    def _with_output(self, sentence: str) -> str:
        last = self._relay.last_lines(self._output)
        return f"{sentence} Its last output:\n{textwrap.indent(last, '  ')}" if last else sentence

    def _on_exit(self) -> None:
        with self._lock:
            self._child.socket.close()
            for channel in self._channels:
                channel.abort()
