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

logger = logging.getLogger(__name__)

LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8080


class _Server(viser.ViserServer):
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


def start_server(host: str | None, port: int | None) -> viser.ViserServer:
    """With no `port`, the first free one from 8080 on."""
    check_address(host, port)
    with contextlib.redirect_stdout(io.StringIO()):  # it prints a banner
        return _Server(host or LOOPBACK, DEFAULT_PORT if port is None else port, verbose=False)


def stop_server(server: viser.ViserServer) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        server.stop()


def directions(server: viser.ViserServer) -> str:
    host, port = server.get_host(), server.get_port()
    address = ipaddress.ip_address(socket.getaddrinfo(host, port)[0][4][0])
    name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
    lines = [f"Viewer: http://{name}:{port}"]
    if not address.is_loopback:
        logger.warning("Whoever can reach %s can watch and steer: the viewer asks for no password.", host)
    elif connection := os.environ.get("SSH_CONNECTION", "").split()[2:3]:
        lines.append(
            f"Over SSH, first run on your computer: ssh -NL {port}:{name}:{port} {getpass.getuser()}@{connection[0]}"
        )
    return "\n".join(lines)
