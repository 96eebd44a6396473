"""Who may reach a viewer. Every connection goes to the one that the test starts, on the loopback address."""

import http.client
from urllib.parse import urlsplit

import pytest
import viser

from vecrl.view import gate, server

UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "A" * 22 + "==",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Protocol": f"viser-v{viser.__version__}",
}


def status(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_only_the_printed_address_opens_the_page_and_its_socket():
    viewer = server.start_server(None, 0)
    try:
        address = urlsplit(server.directions(viewer).split()[1])
        port, path, own = address.port, address.path, f"http://{address.netloc}"
        assert len(path) > 32
        assert gate.Gate("", False).token not in path
        for upgrade, admitted in (({}, 200), (UPGRADE, 101)):
            assert status(port, path, **upgrade) == admitted
            assert status(port, f"{path}/?darkMode", Origin=own, **upgrade) == admitted
            assert (
                status(port, path, Host="localhost:9", Origin="http://localhost:9", **upgrade) == admitted
            )  # a tunnel
            for wrong in ("/", "/index.html", path[:-1], f"{path}0", f"/?{path}", "/%C3%A9"):
                assert status(port, wrong, Origin=own, **upgrade) == 403
            for origin in ("http://other.example", "null", "http://127.0.0.1:9", f"{own}.other.example", ""):
                assert status(port, path, Origin=origin, **upgrade) == 403
            for host in (f"other.example:{port}", "127.0.0.1.other.example", "192.0.2.1", "[", ""):
                assert status(port, path, Host=host, Origin=f"http://{host}", **upgrade) == 403
    finally:
        server.stop_server(viewer)


@pytest.mark.parametrize(("host", "expected"), [("192.0.2.1:8080", 200), ("[2001:db8::1]", 200), ("a.example", 403)])
def test_a_viewer_that_is_open_to_the_network_answers_to_addresses_but_not_to_others_names(monkeypatch, host, expected):
    monkeypatch.setattr(server, "Gate", lambda host, is_open: gate.Gate(host, is_open=True))
    viewer = server.start_server(None, 0)
    try:
        assert [status(viewer.get_port(), path, Host=host) for path in (f"/{viewer.token}", "/")] == [expected, 403]
    finally:
        server.stop_server(viewer)
