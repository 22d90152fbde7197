"""The program of a server that an executor starts.

It listens nowhere: for each connection, its parent sends it one end of a socket pair.
"""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Callable, Iterator
from functools import partial

from gap_core.errors import BadInput
from gap_nodeset.protocol.wire import Channel
from gap_nodeset.server.calls import Server
from gap_nodeset.sources import load_tools
from gap_supervisor import parent_socket


def main(source: str) -> None:
    parent = parent_socket()
    try:
        server = Server(load_tools(source), instance=os.urandom(16))
    except BadInput as fault:
        sys.exit(str(fault))
    server.run(_connections(parent))


def _connections(parent: socket.socket) -> Iterator[Callable[[], Channel]]:
    while descriptors := socket.recv_fds(parent, 1, 1)[1]:
        os.set_inheritable(descriptors[0], False)
        yield partial(Channel, socket.socket(fileno=descriptors[0]))
