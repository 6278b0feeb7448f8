"""What stands before the routes when they are served alone. Each route's own refusals are in support/pages.py."""

import contextlib
import socket
import subprocess
import sys

import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.dashboard import server
from edgeinfer.dashboard.access import Access, host_and_port
from edgeinfer.dashboard.login import Guesses, session_key
from edgeinfer.dashboard.table import ROUTES
from tests.support.dashboard import PASSWORDS
from tests.support.footage import write_frames


def status(client, who, path="api/grid", **headers):
    return client.request(
        who, "GET", path, headers={key.replace("_", "-"): one for key, one in headers.items()}
    ).status_code


def test_no_route_is_outside_the_table_but_the_login(served):
    client = served()
    mounted = {
        (method, rule.rule) for rule in client.server.app.url_map.iter_rules() for method in rule.methods - {"HEAD"}
    }
    assert mounted == {(route.method, route.rule) for route in ROUTES} | {("POST", "/api/login")}
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"X-Requested-With": None}):
        assert (
            client.request(
                None, "POST", "api/login", body={"password": PASSWORDS["owner"]}, headers=headers
            ).status_code
            == 403
        )
    assert [status(client, None, f"assets/{name}") for name in ("app.js", "..%2Froutes.py", "index.html")] == [
        200,
        404,
        404,
    ]


@pytest.mark.parametrize(
    ("host", "names"), [("0.0.0.0", ()), ("::", ()), ("printer.test", ()), ("127.0.0.1", ("a.test",))]
)
def test_others_cannot_be_let_in_without_a_password(host, names):
    with pytest.raises(EdgeinferError, match="needs a password"):
        Access(host, names=names)


def test_the_command_line_says_what_is_wrong(cli, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert cli("serve", "--listen", taken.getsockname()[1]).failed_with("address already in use")
    assert cli("serve", "--listen", "127.0.0.1:port").failed_with("HOST:PORT")
    assert cli("serve", "--password-file", tmp_path / "absent").failed_with("cannot read")
    assert cli("watch", "--listen", "127.0.0.1:0").failed_with("are for --dashboard")
    monkeypatch.setenv("EDGEINFER_PASSWORD", "short")
    assert cli("serve").failed_with("at least 8")
    typed = [None, "9000", "[::1]:9000", "http://localhost/"]
    assert [*map(host_and_port, typed)] == [
        ("127.0.0.1", 8642),
        ("127.0.0.1", 9000),
        ("::1", 9000),
        ("localhost", 8642),
    ]


def test_it_answers_only_to_its_own_names(served):
    unguarded = served(guarded=False)
    assert [status(unguarded, None, Host=host) for host in ("localhost:1", "[::1]", "a.test", "127.0.0.1.test")] == [
        200,
        200,
        403,
        403,
    ]
    assert status(unguarded, None, X_Forwarded_For="127.0.0.2") == 403
    guarded = served(names=("Printer.test",))
    hosts = ("printer.test:80", f"{socket.gethostname().partition('.')[0]}.local", "127.0.0.2", "a.test", "[")
    assert [status(guarded, None, "api/session", Host=host) for host in hosts] == [200, 200, 200, 403, 403]


def test_guessing_is_slowed_and_those_who_are_in_stay_in(served):
    client = served()
    assert status(client, "owner") == 200
    answers = [client.post("login", who=None, password=f"guess {number}").status_code for number in range(12)]
    assert (answers[:3], 429 in answers, status(client, None), status(client, "owner")) == ([403] * 3, True, 403, 200)
    assert client.post("login").ok
    assert status(client, "owner") == 403


@pytest.mark.parametrize(("addresses", "most"), [(1, 25), (5000, 20 * 61)])
def test_an_hour_allows_few_guesses(addresses, most):
    guesses, tried = Guesses(), 0
    for second in range(3600):
        if not guesses.wait(address := str(second % addresses), second):
            guesses.wrong(address, second)
            tried += 1
    assert 10 < tried <= most
    assert guesses.wait("0", 4000) == 0


def test_logins_outlive_a_restart_and_not_a_new_password(tmp_path):
    first, again, changed = (session_key(tmp_path / "key", [password]) for password in "aab")
    assert first == again != changed
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600


def test_bad_bodies_are_refused_in_words(served, camera):
    client = served(f'watch.a.source = "{camera.url}"', "a")
    assert client.post("command", command="x" * 70_000).status_code == 413
    keys = [
        "command",
        "alert",
        "kind",
        "box",
        "id",
        "frame",
        "outcome",
        "values",
        "name",
        "chosen",
        "step",
        "part",
        "device",
        "search",
        *("key", "note", "taps", "bed", "bounds", "head"),
    ]
    before = client.file.read_text()
    for route in [
        one for one in ROUTES if one.method == "POST" and one.rule not in ("/api/link", "/api/watch-removal")
    ]:
        for body in ([], *(dict.fromkeys(keys, value) for value in (None, 7, "../a", "\ud800", [[]], {"a": {}}))):
            answer = client.request("owner", "POST", route.rule[1:], {"watch": "a"}, body)
            assert (answer.status_code, bool(answer.json()["error"])) == (400, True), (route, body)
    assert client.file.read_text() == before


def test_browsers_that_stall_delay_no_frame_and_connections_are_limited(served, camera, monkeypatch):
    monkeypatch.setattr(server, "MOST_CONNECTIONS", 24)
    client = served(f'[watch.a]\nsource = "{camera.url}"\ninterval = 0.05', "a", guarded=False)
    [loop] = client.farm.watches["a"]._loops
    wait_for("a frame", lambda: client.get("live")["score"] is not None)
    with contextlib.ExitStack() as stalled:

        def stall(count, text):
            for _ in range(count):
                stalled.enter_context(socket.create_connection(("127.0.0.1", client.server.port))).sendall(text)

        stall(9, b"GET /api/picture?watch=a HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
        stall(9, b"POST /api/command HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        assert client.get("live")["state"] == "watching"
        stall(20, b"GET")
        frames = loop._frames
        wait_for("frames", lambda: loop._frames > frames + 5)
        assert len(client.server._connections) <= 24


def test_a_watch_without_the_dashboard_imports_none_of_its_libraries(footage, tmp_path):
    code = "import sys, edgeinfer.cli as cli, edgeinfer.farm.running; cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "watch", write_frames(tmp_path / "print", footage.healthy[-2:])]
    words = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert {"judged;", "edgeinfer.watch.prints"} <= words
    assert not {"flask", "werkzeug", "waitress", "tomlkit"} & words
