"""From a page's form to the farm's file."""

import tomllib
from pathlib import Path

import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.dashboard import form
from edgeinfer.farm.config import parse_farm, read_farm
from edgeinfer.farm.editing import FarmFile
from edgeinfer.printers.registry import KINDS
from edgeinfer.settings.setting import FARM, PLUGIN
from edgeinfer.settings.spec import SETTINGS
from tests.support.dashboard import Client, serve
from tests.support.servers import private_tls

OWNERS = """\ufeff# My shed\r
[defaults]\r
hold = 45  # it's a slow printer\r
\r
# The old one\r
[watch.ender]\r
moonraker = "http://127.0.0.1:1"  # by the door\r
remind-every = 300\r
api_key = "hunter2"\r
"""
LAYOUTS = [
    'watch.a.moonraker = "p"\nwatch.b.moonraker = "q"\nmqtt.url = "mqtt://h"\n',
    'watch.a = {moonraker = "p"}\nwatch.b = {moonraker = "q"}',
    'watch = {a = {moonraker = "p"}, b = {moonraker = "q"}}',
    '[watch]\na.moonraker = "p"\nb = {moonraker = "q"}\n[mqtt]\nurl = "h"',
    '[watch.a]\nmoonraker = "p"\n[defaults]\nlift = 3\n[watch.b]\nmoonraker = "q"',
]


def test_the_owners_comments_and_spelling_are_kept(served):
    client = served(OWNERS, "ender")
    assert client.post("settings", values={"remind_every": "120", "lift": " 4 "}).ok
    assert client.file.read_bytes().decode() == OWNERS.replace("300", "120.0") + "lift = 4.0\r\n"
    assert (client.farm.watches["ender"].spec.lift, client.settings()["hold"]) == (4, 45)


@pytest.mark.parametrize("text", LAYOUTS)
def test_any_layout_of_the_file_can_be_edited(text, tmp_path):
    (path := tmp_path / "farm.toml").write_text(text)
    for edit in (
        lambda file: file.change("a", {"ignore": ((0, 0, 0.5, 1),), "mqtt": "mqtt://b", "host": "shed", "hold": 9}),
        lambda file: file.add('c "new". ü', {"printer": "moonraker://r", "api_key": None, "camera": ("x", "y")}),
        lambda file: file.remove("b"),
    ):
        edit(file := FarmFile(path))
        file.save()
    first, added = sorted(parse_farm(path.read_bytes(), path).specs, key=lambda spec: spec.name)
    assert (first.ignore, first.hold, first.printer) == (((0, 0, 0.5, 1),), 9, "moonraker+http://p")
    assert (added.name, added.camera, added.mqtt, added.host, added.hold) == (
        'c "new". ü',
        ("x", "y"),
        "mqtt://b",
        "shed",
        60,
    )


def test_what_is_refused_or_cannot_start_or_be_written_changes_nothing(served, monkeypatch):
    client = served(OWNERS, "ender")
    before = client.file.read_bytes(), client.settings()

    def refusal(**values):
        error = client.post("settings", values=values).json()["error"]
        assert (client.file.read_bytes(), client.settings()) == before
        return error

    def fail(*_, **__):
        raise EdgeinferError("it failed")

    assert "with its kind" in refusal(hold=5, printer="ender.local")
    assert refusal(home_assistant=True) == "the broker's address is missing"
    assert "already" in client.post("watches", name="ender", values={"printer": "moonraker://127.0.0.1:2"}).text
    assert "already here" in client.post("watches", name="twin", values={"printer": "moonraker://127.0.0.1:1"}).text
    with monkeypatch.context() as patch:
        patch.setattr("edgeinfer.farm.running.load_model", fail)
        assert "it failed" in refusal(material="food")
    monkeypatch.setattr("edgeinfer.farm.editing.write_atomically", fail)
    assert "it failed" in refusal(hold=5)
    client.file.write_text("[watch.ender\n")
    assert "mended by hand" in client.post("settings", values={"hold": 5}).text


def test_removing_the_broker_takes_its_login_along(served):
    client = served(OWNERS, "ender")
    assert client.post(
        "settings", values={"mqtt": "127.0.0.1:1", "mqtt_username": "me", "mqtt_password": "pw"}, insist=True
    ).ok
    assert client.post("settings", values={"mqtt": ""}).ok
    assert tomllib.loads(client.file.read_text("utf-8-sig"))["mqtt"] == {}


def test_a_secret_is_never_shown_and_never_follows_to_another_host(served):
    client = served(OWNERS + 'camera = ["http://me:hunter2@127.0.0.1:1/hunter2"]\r\n', "ender")
    assert "hunter2" not in "".join(str(client.get(route)) for route in ("settings", "live", "grid", "cameras"))
    assert client.settings()["printer"] == "moonraker+http://127.0.0.1:1"
    for address, is_kept in (("moonraker://127.0.0.1:2", True), ("moonraker://localhost:2", False)):
        assert client.post("settings", values={"printer": address}, insist=True).ok
        assert client.settings()["api_key"] is is_kept


@pytest.mark.parametrize("surface", [FARM, PLUGIN])
def test_no_path_and_nothing_private_but_addresses_is_on_the_page(surface):
    offered = form.on_the_page(surface)
    assert not [name for name, one in offered.items() if one.kind is Path]
    assert {name for name, one in offered.items() if one.private} <= {"printer", "moonraker", "mqtt", "mqtt_username"}
    numbers = {name for name, one in SETTINGS.items() if one.kind is float and surface in one.offered}
    assert numbers - {"look_seconds"} <= set(offered)


def test_set_up_takes_every_kind_of_printer(served, tmp_path):
    client, (authority, _) = served(), private_tls(tmp_path)
    addresses = {kind: f"{kind}://127.0.0.1:1" for kind in KINDS} | {
        "bambu": "bambu://127.0.0.1:1/01P00A000000000",
        "hook": "hook+http://127.0.0.1:1/a",
    }
    with pytest.MonkeyPatch.context() as patch:  # no watch is started: some would go on to their printer's usual ports
        patch.setattr(client.farm, "apply", lambda *_: None)
        for kind, address in addresses.items():
            added = {"name": kind, "values": {"printer": address, "api_key": "12345678"}, "insist": True}
            assert "no certificate" in client.post("watches", **added, certificate=str(authority)).text
            assert client.post("watches", **added, certificate=authority.read_text() * (kind == "bambu")).ok
    assert {spec.name: spec.printer for spec in read_farm(client.file).specs} == addresses


def test_several_cameras_are_added_and_the_last_printer_removed(served, camera):
    client = served(name="a")
    assert client.post("watches", name=" a ", values={}, camera=camera.url).ok
    assert client.post("areas", kind="ignore", box=[0, 0, 0.5, 0.5]).ok
    [first] = client.get("cameras")["cameras"]
    assert client.post("cameras", chosen=[first["id"]], add=f"{camera.url}?2").ok
    wait_for("both", lambda: [bool(one["stamp"]) for one in client.get("live")["cameras"]] == [True, True])
    assert (client.get("picture", camera=1)[:2], len(client.get("live")["ignore"])) == (b"\xff\xd8", 1)
    assert client.post("cameras", chosen=[client.get("cameras")["cameras"][1]["id"]]).ok
    assert tomllib.loads(client.file.read_text())["watch"]["a"] == {
        "camera": [f"{camera.url}?2"],
        "action": "warn",
        "ignore": [],
    }
    assert client.post("watch-removal").ok
    assert (client.get("grid")["watches"], client.farm.watches) == ([], {})


def test_one_watch_serves_it_too_and_takes_what_needs_no_new_start(camera, tmp_path):
    with serve(tmp_path / "passwords", "watch", camera.url, "--dashboard") as watch:
        client = Client(watch.wait("serving")["url"])
        client.name = "printer"
        assert client.post("settings", values={"hold": 30}).ok
        assert "takes a new start" in client.post("settings", values={"material": "food"}).text
        assert (client.settings()["hold"], client.settings()["material"]) == (30, "filament")
        assert "this watch has no printer" in client.get("live")["outlook"]
        assert client.get("prints")["prints"][0]["is_running"]
    assert watch.process.returncode == 0
