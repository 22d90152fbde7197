"""A server that `gap nodeset serve` runs, here or on another machine."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from gap_nodeset.protocol import tls
from gap_nodeset.protocol.wire import Channel
from gap_nodeset.spec import Spec


class RemoteServer:
    """It is not ours to start or stop, so it always counts as alive."""

    alive = True

    def __init__(self, spec: Spec) -> None:
        assert spec.address
        self._address = spec.address
        self._key_file = spec.key_file or tls.default_key_file()
        self._context = tls.context_for(self._key_file, server=False)

    @contextmanager
    def connecting(self) -> Iterator[Channel]:
        try:
            with socket.create_connection(self._address, tls.HANDSHAKE_S) as connection:
                tls.tune(connection)
                channel = Channel(self._context.wrap_socket(connection))
        except TimeoutError:
            raise ConnectionError(f"no greeting within {tls.HANDSHAKE_S:g} s") from None
        yield channel

    def give_up(self, reason: str) -> str:
        return f"{reason}."

    def explain(self, fault: OSError) -> str:
        if isinstance(fault, ssl.SSLCertVerificationError):
            return f"does not hold the key in {self._key_file}. Copy the file that the server names as it starts."
        return f"cannot be reached: {fault.strerror or fault}. See that `gap nodeset serve` is running there."

    def hang_up(self) -> None:
        pass

    def wait(self) -> None:
        pass
