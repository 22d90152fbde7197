"""Messages on a stream socket: a local socket pair, or TLS over TCP.

A message is a header, the sizes of its buffers, the codec's body, then the buffers.
"""

from __future__ import annotations

import math
import select
import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gap_codec import CodecError, decode, encode
from gap_supervisor import close_in_forks

VERSION = 2
MAX_BODY_BYTES = 1 << 30
MAX_MESSAGE_BYTES = 16 << 30
MAX_BUFFERS = MAX_MESSAGE_BYTES >> 14

_MAGIC = b"gap"
_HEADER = struct.Struct(">3sBII")
_SIZE = struct.Struct(">Q")
_CHUNK_BYTES = 1 << 16
_POLL_MS = 5
_TOO_LARGE = (
    f"a message may hold {MAX_MESSAGE_BYTES >> 30} GiB, of which {MAX_BODY_BYTES >> 30} GiB outside arrays"
)

Packet = list[bytes | memoryview]


class ProtocolError(ConnectionError):
    """The peer sent what this protocol does not allow."""


def packet(*message: object) -> Packet:
    """A message, ready to send. It raises `CodecError`."""
    body, buffers = encode(list(message))
    if len(body) > MAX_BODY_BYTES or len(body) + sum(map(len, buffers)) > MAX_MESSAGE_BYTES:
        raise CodecError(f"Cannot send so much at once: {_TOO_LARGE}.")
    head = _HEADER.pack(_MAGIC, VERSION, len(body), len(buffers))
    return [b"".join([head, *map(_SIZE.pack, map(len, buffers)), body]), *buffers]


class Channel:
    """One connection. Whatever goes wrong with it is an `OSError`, after which it can only be closed."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = close_in_forks(connection)
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._deadline = math.inf
        self._chunk = memoryview(bytearray(_CHUNK_BYTES))
        self._ahead = bytearray()

    def set_timeout(self, timeout_s: float | None) -> None:
        """Raise `TimeoutError` if the peer is silent for this long, or is still sending this long from now."""
        self._deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
        if timeout_s != self._socket.gettimeout():
            self._socket.settimeout(timeout_s)

    def send(self, parts: Packet) -> None:
        for part in parts:
            self._check_deadline()
            self._socket.sendall(part)

    def receive(self) -> Any:
        """The next message. After a `CodecError` the connection is still usable."""
        magic, version, body_bytes, buffer_count = _HEADER.unpack(self._read(_HEADER.size))
        if magic != _MAGIC:
            raise ProtocolError("bytes that are not a message")
        if version != VERSION:
            raise ProtocolError(
                f"version {version} of the protocol, not {VERSION}. Use one release of gap for both"
            )
        if body_bytes > MAX_BODY_BYTES or buffer_count > MAX_BUFFERS:
            raise ProtocolError(f"too much: {_TOO_LARGE}")
        sizes = (
            struct.unpack(f">{buffer_count}Q", self._read(_SIZE.size * buffer_count)) if buffer_count else ()
        )
        if body_bytes + sum(sizes) > MAX_MESSAGE_BYTES:
            raise ProtocolError(f"too much: {_TOO_LARGE}")
        return decode(self._read(body_bytes), self._read_buffers(sizes) if sizes else ())

    def readable(self, *, wait: bool = False) -> bool:
        """Whether the peer has sent something, or hung up. It takes nothing from the connection."""
        return bool(self._ahead or self._poller.poll(None if wait else 0))

    def await_message(self, check: Callable[[], object]) -> None:
        """Wait until `readable`, calling `check` meanwhile. If that raises, the connection is still usable."""
        check()
        while not (self._ahead or self._poller.poll(_POLL_MS)):
            check()
            self._check_deadline()

    def abort(self) -> None:
        """Make whatever another thread is doing with the connection fail at once."""
        with suppress(OSError):
            # SSLSocket's own shutdown would switch encryption off under that thread.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self.abort()  # Closing alone would not wake a thread that is waiting on the socket.
        self._socket.close()

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def _arrived(self, count: int) -> int:
        if not count:
            raise ConnectionError("the connection was closed")
        self._check_deadline()
        return count

    def _read(self, size: int) -> bytearray:
        # It reads ahead, so that a small message takes one system call, and grows only with what arrives.
        ahead = self._ahead
        while len(ahead) < size:
            ahead += self._chunk[: self._arrived(self._socket.recv_into(self._chunk))]
        data = ahead[:size]
        del ahead[:size]
        return data

    def _read_buffers(self, sizes: Sequence[int]) -> list[memoryview]:
        import numpy as np

        try:
            # Unlike a bytearray these are not cleared first, and the decoded arrays take them over.
            buffers = [np.empty(size, np.uint8).data for size in sizes]
        except MemoryError:
            raise ProtocolError(f"arrays of {sum(sizes):,} bytes, for which there is no memory") from None
        for buffer in buffers:
            filled = min(len(buffer), len(self._ahead))
            buffer[:filled] = self._read(filled)
            while filled < len(buffer):
                filled += self._arrived(self._socket.recv_into(buffer[filled:]))
        return buffers
