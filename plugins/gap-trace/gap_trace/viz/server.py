"""The HTTP server. It has the page and the library's answers, and serves no file by name."""

from __future__ import annotations

import errno
import hmac
import ipaddress
import json
import secrets
import socket
import socketserver
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, urlsplit

from gap_core.errors import BadInput, describe
from gap_trace.viz.answers import Answers
from gap_trace.viz.document import build_document
from gap_trace.viz.library import Library

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, library: Library, host: str, port: int) -> None:
        self.answers, self.document = Answers(library), build_document()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as fault:
            raise BadInput(_why_not(fault, host, port)) from fault
        address = ipaddress.ip_address(str(self.server_address[0]))
        self.key = None if address.is_loopback else secrets.token_urlsafe(24)
        """Made for a server that other machines can reach, and needed for every request to it."""
        name = socket.gethostname() if address.is_unspecified else host
        self._names = {"localhost", name.lower()}
        shown = f"[{name}]" if ":" in name else name
        self.url = f"http://{shown}:{self.server_address[1]}/" + (f"?key={self.key}" if self.key else "")

    def is_own(self, host_header: str) -> bool:
        """Another site can point its own name at this machine, but not an address. A tunnel may change the port."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or bool(self.key)
        except ValueError:
            return False

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError | TimeoutError):
            super().handle_error(request, client_address)


def _why_not(fault: Exception, host: str, port: int) -> str:
    if getattr(fault, "errno", None) == errno.EADDRINUSE:
        return (
            f"Port {port} is taken, perhaps by another `gap viz`. "
            "Stop that, or give another port with --port N (--port 0 takes any free one)."
        )
    reason = getattr(fault, "strerror", None) or fault
    return f"Cannot listen on {host!r}, port {port}: {reason}. Give another --host or --port."


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def do_GET(self) -> None:
        server, (path, _, query) = self.server, self.path.partition("?")
        key = parse_qs(query).get("key", [""])[0]
        if not server.is_own(self.headers.get("Host", "")):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the address that `gap viz` printed.")
        elif server.key and not hmac.compare_digest(key.encode(), server.key.encode()):
            self._refuse(HTTPStatus.FORBIDDEN, "This needs the key in the address that `gap viz` printed.")
        elif path == "/":
            self._send(HTTPStatus.OK, "text/html", server.document.html)
        elif path.startswith("/api/"):
            self._answer(path.removeprefix("/api/"))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _answer(self, question: str) -> None:
        try:
            text = json.dumps(self.server.answers.to(question), separators=(",", ":"), allow_nan=False)
        except LookupError:
            self._refuse(HTTPStatus.NOT_FOUND, "That is not in the trace, or the trace has been moved.")
        except BadInput as fault:
            self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, str(fault))
        except Exception as fault:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"This cannot be shown ({describe(fault):.300}).")
        else:
            self._send(HTTPStatus.OK, "application/json", text)

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, "text/plain", why)

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="backslashreplace")
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", f"{self.server.document.policy}; frame-ancestors 'none'")
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: a request's line holds the key."""
