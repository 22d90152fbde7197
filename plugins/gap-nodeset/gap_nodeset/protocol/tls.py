"""The key that a server on TCP shares with its clients.

The key file holds a private key and its self-signed certificate. Each side presents that certificate, and
trusts no other, so a TLS 1.3 handshake succeeds only between two holders of the file.
"""

from __future__ import annotations

import datetime
import os
import socket
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

from gap_core.errors import BadInput

HANDSHAKE_S = 5.0


def default_key_file() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("GAP_NODESET_KEY_FILE") or config / "gap" / "nodeset.key")


def make_key(file: Path) -> None:
    """Write a new key, readable by its owner alone. One that is already there is kept."""
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=gap nodeset")
    # It never expires, and holds on a robot whose clock starts at 1970.
    valid = datetime.datetime(1969, 1, 1), datetime.datetime(9999, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *valid)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(private + builder.sign(key, None).public_bytes(pem))
            os.link(draft.name, file)
    except OSError as fault:
        raise BadInput(f"Cannot write the key file {file}: {fault.strerror}.") from fault


def context_for(file: Path, *, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    advice = "Copy the file that `gap nodeset serve` names as it starts."
    try:
        context.load_cert_chain(file, password="")
        context.load_verify_locations(file)
    except ssl.SSLError:
        raise BadInput(f"{file} is not a nodeset key. {advice}") from None
    except OSError as fault:
        raise BadInput(f"Cannot read the nodeset key {file}: {fault.strerror}. {advice}") from None
    if file.stat().st_mode & 0o077:
        raise BadInput(f"Other users can open the nodeset key {file}. Make it private with chmod 600.")
    return context


def tune(connection: socket.socket) -> None:
    """Send each message at once, and notice within about 10 s that the other machine has gone."""
    connection.settimeout(HANDSHAKE_S)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # The wait before the first probe is TCP_KEEPIDLE on Linux, and TCP_KEEPALIVE on macOS.
    options = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 4, "TCP_KEEPALIVE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
    for name, value in options.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
