"""`gap nodeset`."""

from __future__ import annotations

import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from gap_core.api import Plugins
from gap_core.cli.output import complain, printable
from gap_core.errors import BadInput
from gap_nodeset.protocol import tls
from gap_nodeset.protocol.wire import Channel
from gap_nodeset.proxy import Proxy
from gap_nodeset.server.calls import Server
from gap_nodeset.spec import LONGEST_TIMEOUT_S, Spec

DEFAULT_PORT = 7461


def nodeset_command(plugins: Plugins) -> click.Command:
    return click.Group("nodeset", [serve], help="Run tool packs as servers.")


@click.command()
@click.argument("source")
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets other machines in.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="0 takes a free one.",
)
@click.option(
    "--key-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Made if it is not there. Else GAP_NODESET_KEY_FILE, else ~/.config/gap/nodeset.key.",
)
def serve(source: str, host: str, port: int, key_file: Path | None) -> None:
    """Serve SOURCE until Ctrl-C: an installed nodeset's name, or a Python file or folder."""
    if not host:  # To a socket that means every interface, but it is more likely an unset variable.
        raise BadInput("--host is empty. Give 127.0.0.1 for this machine alone, or 0.0.0.0 for any.")
    key_file = key_file or tls.default_key_file()
    if not key_file.exists():
        tls.make_key(key_file)
    context = tls.context_for(key_file, server=True)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as fault:
        raise BadInput(
            f"Cannot listen on {host}:{port}: {fault}. Choose another --host or --port."
        ) from fault
    address = f"tcp://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    # How long to wait is for each client to say.
    proxy = Proxy(Spec(source, source, timeout_s=LONGEST_TIMEOUT_S, start_timeout_s=LONGEST_TIMEOUT_S))
    with closing(proxy):
        server = Server(proxy.tools(), instance=None)
        click.echo(printable(f"Serving {', '.join(server.tools)} at {address}"))
        click.echo(printable(f"Clients need a copy of the key file {key_file}"))
        server.run(_accepted(listener, context))


def _accepted(listener: socket.socket, context: ssl.SSLContext) -> Iterator[Callable[[], Channel]]:
    while True:
        try:
            connection, (host, *_) = listener.accept()
        except OSError:  # Out of descriptors, until a connection ends or a handshake times out.
            time.sleep(0.1)
        else:
            yield partial(_handshake, connection, host, context)


def _handshake(connection: socket.socket, host: str, context: ssl.SSLContext) -> Channel:
    try:
        with connection:
            tls.tune(connection)
            channel = Channel(context.wrap_socket(connection, server_side=True))
    except OSError:
        complain(f"Refused a client at {host} that did not show the key.", label="warning")
        raise
    channel.set_timeout(None)
    return channel
