from types import SimpleNamespace

import ifaddr
import pytest

from edgeinfer.dashboard.local import FarmDeployment, WatchApis
from edgeinfer.dashboard.server import address_to_open
from edgeinfer.events import Events

LOOPBACK = ["127.0.0.1", ("::1", 0, 0)]
UNPLUGGED = ["169.254.3.4", ("fe80::1", 0, 2)]
WIFI = [("fd00::7", 0, 0), "192.168.1.7"]


@pytest.mark.parametrize(
    ("host", "adapters", "shown"),
    [
        ("0.0.0.0", [LOOPBACK, UNPLUGGED, WIFI], "192.168.1.7"),
        ("::", [LOOPBACK, UNPLUGGED, WIFI], "fd00::7"),
        ("0.0.0.0", [LOOPBACK], "127.0.0.1"),
        ("::", [LOOPBACK], "::1"),
        ("127.0.0.1", [LOOPBACK, WIFI], "127.0.0.1"),
    ],
)
def test_the_address_that_is_printed_can_be_opened(monkeypatch, host, adapters, shown):
    listed = [ifaddr.Adapter("", "", [ifaddr.IP(ip, 0, "") for ip in ips]) for ips in adapters]
    monkeypatch.setattr(ifaddr, "get_adapters", lambda: listed)
    assert address_to_open(host) == shown


def test_each_printers_page_shows_that_the_host_is_overloaded():
    running = SimpleNamespace(names=["a"], events=Events())
    apis = WatchApis(a=SimpleNamespace(answer=lambda _: {"problems": {"broker": "down"}}))
    running.events.problem("load", "overloaded")
    assert FarmDeployment(apis, running).live("a")["problems"] == {"broker": "down", "load": "overloaded"}
    running.events.problem("load", None)
    assert FarmDeployment(apis, running).live("a")["problems"] == {"broker": "down"}
