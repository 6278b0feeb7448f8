"""Run by test_moonraker.py, inside a network namespace."""

import contextlib
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import free_port, wait_for
from edgeinfer_export.demo.octoprint import VirtualOctoPrint, offline_config

from edgeinfer import EdgeinferError
from edgeinfer.pausing.moves import FOOD, PauseProfile
from edgeinfer.printers.moonraker import Moonraker
from edgeinfer.sources.view import Orientation
from tests.support.klipper import STOCK_MACROS, Klipper
from tests.support.process import Watching
from tests.support.programs import rig_python

CONFIG = """
[server]
host: 127.0.0.1
port: {port}
klippy_uds_address: {folder}/klippy.sock
[machine]
provider: none
[announcements]
enable_moonlight: False
[authorization]
trusted_clients: 127.0.0.1
[webcam bed]
stream_url: /webcam/?action=stream
snapshot_url: {camera}
flip_horizontal: True
rotation: 90
"""


def state_or_error(printer):
    try:
        return printer.status().state
    except EdgeinferError as error:
        return str(error)


@pytest.fixture(scope="module")
def rig(tmp_path_factory, footage):
    assert [
        name for _, name in socket.if_nameindex() if not name.startswith(("sit", "tunl", "ip6", "gre", "erspan"))
    ] == ["lo"]
    folder, port, camera = tmp_path_factory.mktemp("moon"), free_port(), SnapshotServer(footage.showing_healthy())
    (folder / "config").mkdir()
    (folder / "config/moonraker.conf").write_text(CONFIG.format(port=port, folder=folder, camera=camera.url))
    command = [Path(rig_python("moonraker")).with_name("moonraker"), "-d", folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            printer = Moonraker(url, None, PauseProfile())
            wait_for(
                "Moonraker to say that Klipper is away", lambda: "Klipper is disconnected" in state_or_error(printer)
            )
            klipper = Klipper(folder / "klippy.sock")
            wait_for("Klipper", lambda: state_or_error(printer) == "idle")
            yield SimpleNamespace(url=url, klipper=klipper, camera=camera)
        finally:
            process.terminate()


def test_the_webcam_is_found_with_its_clockwise_rotation(rig):
    webcam = Moonraker(rig.url, None, PauseProfile()).webcam()
    assert (webcam.url, webcam.orientation) == (rig.camera.url, Orientation(True, False, 3))


def test_filament_uses_the_printers_own_macro_and_keeps_the_motors_on(rig):
    rig.klipper.reset(STOCK_MACROS, "printing")
    printer = Moonraker(rig.url, None, PauseProfile())
    printer.pause()
    assert printer.status().state == "paused"
    printer.resume()
    assert printer.status().state == "printing"
    paused, resumed = ["PAUSE_BASE", "M104 S140", "G1 Z50"], ["M109 S200", "RESUME_BASE"]
    assert rig.klipper.ran == [*paused, "SET_IDLE_TIMEOUT TIMEOUT=43200", *resumed, "SET_IDLE_TIMEOUT TIMEOUT=900"]


@pytest.mark.parametrize(("z", "lift"), [(20, "G1 Z10.00 F300"), (247, "G1 Z2.50 F300")])
def test_food_goes_round_the_stock_macro_that_heats(rig, z, lift):
    rig.klipper.reset(STOCK_MACROS, "printing", z)
    printer = Moonraker(rig.url, None, PauseProfile(FOOD))
    assert "PAUSE > _STANDBY runs `M104 S140`" in printer.concerns()[0]
    printer.pause()
    assert (rig.klipper.state, rig.klipper.ran[0], lift in rig.klipper.ran) == ("paused", "PAUSE_BASE", True)
    printer.resume()
    assert rig.klipper.state == "printing"
    assert not [
        line for line in rig.klipper.ran if line.startswith(("M104", "M109")) or " E" in line.partition("NAME")[0]
    ]


def test_food_is_not_paused_by_a_macro_that_heats_and_has_no_way_round(rig):
    rig.klipper.reset({"gcode_macro PAUSE": {"gcode": "M104 S140"}}, "printing")
    with pytest.raises(EdgeinferError, match="no rename_existing"):
        Moonraker(rig.url, None, PauseProfile(FOOD)).pause()
    assert rig.klipper.ran == []


def test_watch_follows_pauses_and_obeys_the_command_line(rig, footage, cli, tmp_path):
    rig.klipper.reset(STOCK_MACROS)
    rig.camera.picture = footage.showing_healthy()
    assert cli("doctor", "--moonraker", rig.url).status == 0
    with Watching("--moonraker", rig.url, "--name", "ender v3") as watch:
        assert watch.wait("printer")["state"] == "idle"
        assert cli("watch", "--moonraker", rig.url, "--name", "ender v3").failed_with("another watch")
        assert watch.named("frame") == []
        rig.klipper.objects["print_stats"]["state"] = "printing"
        watch.wait_frames(6)
        rig.camera.picture = footage.showing_failed()
        watch.wait("paused")
        assert rig.klipper.state == "paused"
        for command in ("false-alarm", "resume", "mute"):
            assert cli("control", command, "--name", "ender v3").status == 0
        watch.wait("taught")
        watch.wait_frames(10)
        assert cli("control", "status", "--json", "--name", "ender v3").objects[0]["muted"]
        assert cli("control", "resume", "--name", "ender v3").failed_with("printing, not paused")
        assert len(watch.named("defect")) == 1


def test_the_plugin_pauses_through_moonraker(rig, footage, tmp_path):
    rig.klipper.reset(STOCK_MACROS, "printing")
    rig.camera.picture = footage.showing_healthy()
    config = offline_config(rig.camera.url)
    config["plugins"]["edgeinfer"] = {
        "action": "pause",
        "tested": "filament through Moonraker",
        "moonraker_url": rig.url,
        "interval": 0.02,
        "frame_seconds": 30,
    }
    with contextlib.closing(VirtualOctoPrint(tmp_path, config)) as octoprint:
        wait_for("scores", lambda: len(octoprint.plugin_status().get("chart", [])) > 4, 120)
        rig.camera.picture = footage.showing_failed()
        wait_for(
            "the pause", lambda: [alert.get("outcome") for alert in octoprint.plugin_status()["alerts"]] == ["paused"]
        )
    assert rig.klipper.state == "paused"
