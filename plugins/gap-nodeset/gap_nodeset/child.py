"""The program of a server that an executor starts.

It listens nowhere: its parent hands it one end of a socket pair for each connection, and its trays.
"""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Callable, Iterator
from functools import partial

from gap_core.errors import BadInput
from gap_nodeset.server import Server
from gap_nodeset.sources import load_tools
from gap_nodeset.trays import Trays
from gap_nodeset.wire import Channel


def main(source: str, control_fd: str) -> None:
    control = socket.socket(fileno=int(control_fd))
    control.set_inheritable(False)
    _die_with_parent()
    try:
        server = Server(load_tools(source))
    except BadInput as fault:
        sys.exit(str(fault))
    server.run(_handed_over(control))


def _die_with_parent() -> None:
    """Standard input ends when the parent does, however it does. A shell then kills our process group.

    A thread could not be relied on for this, as a tool that is stuck in C code may hold the GIL.
    """
    os.posix_spawn("/bin/sh", ["sh", "-c", "read line; kill -s KILL 0"], {})
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def _handed_over(control: socket.socket) -> Iterator[Callable[[], Channel]]:
    while descriptors := socket.recv_fds(control, 1, 2)[1]:
        connection, trays = socket.socket(fileno=descriptors[0]), None
        connection.set_inheritable(False)
        for memory in descriptors[1:]:
            trays = Trays(memory, parent=False)
            os.close(memory)
        yield partial(Channel, connection, trays)
