"""Starts viser where the user asked, and nowhere else."""

import contextlib
import getpass
import io
import ipaddress
import logging
import os
import socket
from typing import Any

import viser

from vecrl.errors import VecrlError
from vecrl.support.shell import as_command
from vecrl.view.gate import Gate

logger = logging.getLogger(__name__)

LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8080


class _Server(viser.ViserServer):
    def __init__(self, host: str, port: int) -> None:
        gate = Gate(host, is_open=not _address_of(host).is_loopback)
        self.token = gate.token
        with gate.guarding():
            super().__init__(host, port, verbose=False)

    def request_share_url(self, *_: Any, **__: Any) -> None:
        """A client can ask viser for a public tunnel, even with the button hidden."""


def check_address(host: str | None, port: int | None) -> None:
    """viser would try a thousand ports, and then wait for ever."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host or LOOPBACK, port or 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise VecrlError(
            f"The viewer cannot listen on {host or LOOPBACK}{f':{port}' * bool(port)}: {reason}. "
            "Choose another --view_host or --view_port."
        ) from None


def start_server(host: str | None, port: int | None) -> _Server:
    """With no `port`, the first free one from 8080 on."""
    check_address(host, port)
    with contextlib.redirect_stdout(io.StringIO()):  # it prints a banner
        return _Server(host or LOOPBACK, DEFAULT_PORT if port is None else port)


def stop_server(server: viser.ViserServer) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        server.stop()


def directions(server: _Server) -> str:
    host, port = server.get_host(), server.get_port()
    address = _address_of(host)
    name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
    lines = [f"Viewer: http://{name}:{port}/{server.token}"]
    if not address.is_loopback:
        logger.warning("The viewer is open to the network on %s, and its traffic is not encrypted.", host)
    elif connection := os.environ.get("SSH_CONNECTION", "").split()[2:3]:
        tunnel = as_command("ssh", "-NL", f"{port}:{name}:{port}", f"{getpass.getuser()}@{connection[0]}")
        lines.append(f"Over SSH, first run on your computer: {tunnel}")
    return "\n".join(lines)


def _address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    return ipaddress.ip_address(socket.getaddrinfo(host, 0)[0][4][0])
