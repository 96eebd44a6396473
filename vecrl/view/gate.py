"""Admits only those who have the viewer's printed address. Any page in a browser may try a socket on this machine."""

import contextlib
import ipaddress
import secrets
import socket
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import websockets.asyncio.server
from websockets.http11 import Request


class Gate:
    def __init__(self, host: str, is_open: bool) -> None:
        """`is_open` says that other machines can reach `host`."""
        self.token, self._is_open = secrets.token_hex(16), is_open
        self._names = {"localhost", host.lower(), *[socket.gethostname().lower()] * is_open}

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """Start viser inside this. It has no hook of its own for a request."""
        serve = websockets.asyncio.server.serve

        def guarded(*arguments: Any, process_request: Any, **options: Any) -> Any:
            def admit(connection: Any, request: Request) -> Any:
                if reason := self._objection(request):
                    return connection.respond(HTTPStatus.FORBIDDEN, f"{reason}\n")
                request.path = request.path.removeprefix(f"/{self.token}")
                return process_request(connection, request)

            return serve(*arguments, process_request=admit, **options)

        with mock.patch.object(websockets.asyncio.server, "serve", side_effect=guarded) as patched:
            yield
        patched.assert_called()

    def _objection(self, request: Request) -> str:
        hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
        if len(hosts) != 1 or not self._is_ours(hosts[0]):
            return "The viewer does not answer to this host name. Use the printed one, or this machine's IP address."
        if any(origin not in (f"http://{hosts[0]}", f"https://{hosts[0]}") for origin in origins):
            return "The viewer does not answer to other sites' pages."
        given = request.path.partition("?")[0].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return "Open the whole address that vecrl printed. Its token changes with each start."
        return ""

    def _is_ours(self, host: str) -> bool:
        """Whoever owns another name can point it here. The port is free, since a tunnel may change it."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or self._is_open
        except ValueError:
            return False
