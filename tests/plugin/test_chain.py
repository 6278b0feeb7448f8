"""Camera, a real OctoPrint with its virtual printer, and a real broker."""

import contextlib
import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import wait_for
from edgeinfer_export.demo.octoprint import USER, long_job
from playwright.sync_api import expect

from edgeinfer import EdgeinferError
from edgeinfer.design.reading import read_design
from edgeinfer.printers.base import Halted
from edgeinfer.printers.octoprint import OctoPrint
from edgeinfer.settings.spec import WatchSpec
from tests.support.browser import DESKTOP, chromium, new_page
from tests.support.marlin import Marlin, three_parts
from tests.support.mosquitto import Mosquitto
from tests.support.octoprint import PluginRig
from tests.support.process import Watching
from tests.support.servers import http_server, web_hook

HOT = "M109 S180"
CANCEL_OBJECTS = os.environ.get("EDGEINFER_CANCEL_OBJECTS")  # a copy of that plugin's octoprint_cancelobject folder
MARLIN = "Marlin 2.1.2"


def as_marlin(config):
    config["plugins"]["virtual_printer"] |= {"firmwareName": MARLIN, "ambientTemperature": 165}  # a short heat-up
    config["serial"]["timeout"] = {"sdStatusAutoreport": 3600, "sdStatus": 3600}  # the test asks for reports itself
    config["serial"]["sendM112OnError"] = False  # the virtual printer then stops reading, which takes 20 s to end


@pytest.fixture(scope="module")
def started(tmp_path_factory, footage):
    folder = tmp_path_factory.mktemp("chain")
    broker = Mosquitto(folder / "mosquitto").start()
    settings = {"action": "pause", "tested": "filament", "mqtt_url": broker.url}
    if CANCEL_OBJECTS:
        shutil.copytree(CANCEL_OBJECTS, folder / "octoprint/plugins/cancelobject")
    with contextlib.closing(
        PluginRig(folder / "octoprint", SnapshotServer(footage.showing_healthy()), settings, as_marlin)
    ) as rig:
        rig.broker = broker
        shared_nozzle = {"count": 5, "sharedNozzle": True, "offsets": [[0, 0]] * 5}
        rig.session.patch(
            f"{rig.url}/api/printerprofiles/_default", json={"profile": {"extruder": shared_nozzle}}
        ).raise_for_status()
        rig.connect()
        yield rig
    broker.stop()


@pytest.fixture
def rig(started, footage):
    started.camera.picture = footage.showing_healthy()
    started.ready()
    yield started
    started.call("/api/settings", {"scripts": {"gcode": {"afterPrintPaused": "", "beforePrintResumed": ""}}})
    started.configure(material="filament", model="", action="pause")
    started.end_print()


@pytest.mark.long
def test_the_demo_pauses_the_printer_and_the_subscriber_hears():
    result = subprocess.run([sys.executable, "-m", "edgeinfer", "demo"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.endswith("OctoPrint says: Paused\n")


def test_a_paused_print_resumes_where_it_stopped_and_is_not_paused_again(rig, footage):
    subscriber, already = rig.broker.subscriber(), len(rig.sent())
    rig.start_print(long_job(preamble=HOT))
    wait_for("the job's moves", lambda: rig.sent()[-1].startswith("G1 X"))
    status = rig.fail_and_pause(footage)
    assert rig.state() == "Paused"
    wait_for("MQTT", lambda: subscriber.alerts("paused"))
    assert subscriber.alerts("defect")[0]["id"] == subscriber.alerts("paused")[0]["id"] == status["alert"]
    parked = Marlin().run(rig.sent()[already:])
    assert (parked.at["X"], parked.at["Y"], parked.at["Z"], parked.target) == (10, 190, 10.3, 180)

    rig.call("/api/printer/printhead", {"command": "jog", "x": 5, "speed": 6000})
    rig.call("/api/job", {"command": "pause", "action": "resume"})
    rig.wait_for_state("Printing")
    rig.frames_pass(15)
    assert (rig.state(), len(subscriber.alerts("defect"))) == ("Printing", 1)
    sent = rig.sent()[already:]
    stop = sent.index("M400")
    following = long_job().splitlines()[long_job().splitlines().index(sent[stop - 1]) + 1]
    resumed = Marlin().run(sent[: sent.index(following)])
    assert resumed.state() == Marlin().run(sent[:stop]).state()
    assert not resumed.moved_cold
    assert [line for line in sent if line.startswith(("M104", "M109"))] == [HOT, HOT]


def test_food_sends_no_heater_command_even_from_the_owners_scripts(rig, footage):
    rig.configure(material="food", model="con4vit")
    rig.until("the restart", lambda status: status["state"] == "idle" and status["action"] == "warn")
    rig.call(
        "/api/settings",
        {"scripts": {"gcode": {"afterPrintPaused": "M104 S140\nM117 Paused", "beforePrintResumed": "M109 S200"}}},
    )
    already = len(rig.sent())
    rig.call("/plugin/edgeinfer/setup", {"step": "test"})
    wait_for("the test pause", lambda: rig.live()["test"]["state"] == "paused", 120)
    rig.call("/plugin/edgeinfer/setup", {"step": "confirm"})
    rig.command("resume")
    rig.wait_for_state("Operational")
    rig.until("idle", lambda status: status["state"] == "idle")
    rig.start_print(long_job())
    assert "M104 S140" in rig.fail_and_pause(footage)["problems"][0]
    rig.command("resume")
    rig.wait_for_state("Printing")
    sent = rig.sent()[already:]
    assert sent.count("M117 Paused") == 2
    assert "G1 Z10.3 F300" in sent
    assert not [line for line in sent if line.startswith(("M104", "M109", "M140", "M190", "G1 E"))]

    rig.configure(material="filament")
    rig.until("the food guard", lambda status: "began as food" in "".join(status["problems"]))


def test_food_is_not_paused_through_a_connector_that_hides_the_printers_macros(rig, footage):
    rig.connect_as("Klipper (via Moonraker)")
    try:
        rig.configure(material="food", model="con4vit")
        rig.until("the restart", lambda status: status["state"] == "idle" and status["action"] == "warn")
        already = len(rig.sent())
        rig.start_print(long_job())
        rig.until("the caution", lambda status: "give Moonraker's address" in "".join(status["problems"]))
        with pytest.raises(EdgeinferError, match="never asked to pause"):
            rig.command("pause")
        assert (rig.state(), "M400" in rig.sent()[already:]) == ("Printing", False)
    finally:
        rig.end_print()
        rig.connect_as(MARLIN)


def test_a_heat_soak_does_not_use_up_the_grace(rig, footage):
    rig.configure(frame_seconds=3)
    try:
        rig.start_print(long_job(preamble="G4 P50\n" * 5000))
        rig.frames_pass(2)
        rig.camera.picture = footage.showing_failed()
        rig.frames_pass(3)
        assert (rig.state(), rig.plugin_status()["state"]) == ("Printing", "watching")
    finally:
        rig.configure(frame_seconds=30)


def start_hot(rig, job=None):
    already = len(rig.sent())
    rig.start_print(job or long_job(preamble=f"M84 S300\n{HOT}"))
    wait_for("the job's moves", lambda: any(line.startswith("G1 X") for line in rig.sent()[already:]), 120)
    return already


def test_a_cooled_pause_reheats_before_any_move_on_every_resume_button(rig):
    buttons = {
        "ours": lambda: rig.command("resume"),
        "OctoPrint's": lambda: rig.call("/api/job", {"command": "pause", "action": "resume"}),
        "the printer's": lambda: rig.gcode("!!DEBUG:action_resume"),
        "the printer's, unasked": lambda: rig.gcode("!!DEBUG:action_custom resumed"),
        "Restart": lambda: rig.call("/api/job", {"command": "restart"}),
    }
    already = start_hot(rig)
    for name, press in buttons.items():
        assert rig.printer.cool(rig.pause(), {})
        wait_for("the cooling", lambda: rig.sent()[-1] == "M104 S0")
        assert rig.printer.status().seconds_left > 43_000
        cooled = len(rig.sent())
        press()
        wait_for(name, lambda since=cooled: any(re.match("G1 X.* E", line) for line in rig.sent()[since:]), 120)
        after = rig.sent()[cooled:]
        assert after[0] == HOT, name
        assert next(line for line in after if line.startswith("M84")) == "M84 S300", name
    printer = Marlin().run(rig.sent()[already:])
    assert not printer.moved_cold
    assert {z for x, _, z in printer.extruded_at} == {0.3}


def test_a_lost_printer_is_not_idle_and_gets_its_own_timeout_back(rig):
    def trouble():
        try:
            rig.printer.status()
        except EdgeinferError as error:
            return error

    start_hot(rig)
    rig.pause()
    rig.gcode("!!DEBUG:maxtemp_error")
    assert "MAXTEMP" in str(wait_for("the halt", lambda: isinstance(error := trouble(), Halted) and error))
    assert [line for line in rig.sent() if line.startswith("M84 S")][-1] == "M84 S43200"
    wait_for("the disconnection", lambda: rig.state().startswith("Offline"))
    already = len(rig.sent())
    rig.connect()
    wait_for("the owner's timeout", lambda: "M84 S300" in rig.sent()[already:])
    assert rig.printer.status().ending == "lost"

    rig.call("/api/connection", {"command": "disconnect"})
    assert str(wait_for("the loss", trouble)) == "OctoPrint is not connected to the printer"
    rig.until("the page to say so", lambda status: "not connected" in f"{status['reason']}{status['problems']}")
    rig.connect()


def test_a_part_is_skipped_from_a_pause_inside_it_and_the_others_finish(rig):
    job = three_parts("octoprint" if CANCEL_OBJECTS else "firmware")
    already = start_hot(rig, job.replace("E12\n", "E12\n@pause_as_the_child\n"))
    rig.wait_for_state("Paused")
    paused = rig.printer.status().job
    plate = wait_for("the plate", lambda: len((found := rig.printer.plate()).parts) == 3 and found)
    assert (plate.bounds, set(plate.parts[1].outline)) == ((0, 0, 200, 200), {(80, 50), (100, 50), (100, 70), (80, 70)})
    sent, outside = job.replace("E12\n", "E12\n@pause_as_the_child\n"), OctoPrint(rig.url, WatchSpec(api_key=rig.key))
    for way in (rig.printer, outside):
        assert (data := b"".join(way.gcode("part.gcode"))).endswith(sent.encode())
        assert data.index(b"E12\n") < way.status().position < data.index(b"M117 Done")
        assert way.bed().bounds == plate.bounds
    assert (
        wait_for("the child's reading", lambda: rig.live()["print"]["fingerprint"]) == read_design([data]).fingerprint
    )
    rig.printer.skip(paused, "T1 P0 middle")
    assert [part.is_skipped for part in rig.printer.plate().parts] == [False, True, False]
    assert rig.printer.cool(paused, {})
    printer = Marlin().run(before := rig.sent()[already:])
    printer.extruded_at, fed = [], printer.fed
    rig.printer.resume(paused, None)
    wait_for("the end", lambda: rig.printer.status().ending == "finished", 120)
    rig.wait_for_state("Operational")
    printer.run(after := rig.sent()[already + len(before) :])
    prime, *printed = printer.extruded_at
    assert prime == (10, 190, 10.2)
    assert [(x // 60, z) for x, _, z in printed] == [(2, 0.2)] * 8 + [(0, 0.4)] * 8 + [(2, 0.4)] * 8
    assert (printer.fed - fed, printer.moved_cold, printer.cancelled) == (2 + 24, False, set())
    assert "M117 Done" in after


@pytest.mark.long
def test_a_pop_up_goes_when_its_cause_does(rig):
    with chromium() as browser, new_page(browser, rig.url.removeprefix("http://")) as page:
        page.set_viewport_size(DESKTOP)
        page.goto(rig.url)
        page.locator("#login-user").fill(USER)
        page.locator("#login-password").fill(rig.password)
        page.locator("#login-button").click()
        page.wait_for_function("window.OctoPrint?.coreui?.startedUp")
        titles = page.locator(".ui-pnotify-title:visible")
        rig.configure(sensitivity="7")
        expect(titles.filter(has_text="A setting was not saved")).to_have_count(1)
        rig.configure(sensitivity="0.5")
        expect(titles.filter(has_text="A setting was not saved")).to_have_count(0)
        rig.start_print(long_job())
        rig.pause()
        expect(titles.filter(has_text="edgeinfer paused the print")).to_have_count(1)
        rig.end_print()
        expect(titles.filter(has_text="edgeinfer paused the print")).to_have_count(0)


def test_somebody_elses_pause_is_left_as_it_is(rig):
    rig.start_print(long_job())
    rig.frames_pass(2)
    rig.call("/api/job", {"command": "pause", "action": "pause"})
    rig.wait_for_state("Paused")
    assert rig.sent()[-2:] == ["M400", "M114"]


def test_a_print_from_the_printers_card_is_paused_without_moves(rig, footage):
    (rig.folder / "virtualSd/a long name.gcode").write_text(long_job())
    rig.call("/api/printer/sd", {"command": "refresh"})
    [file] = wait_for("the card", lambda: rig.call("/api/files/sdcard?force=true")["files"])
    already = len(rig.sent())
    # OctoPrint forgets the card's files for a moment whenever it lists them again.
    address = f"{rig.url}/api/files/sdcard/{file['path']}"
    wait_for("the print", lambda: rig.session.post(address, json={"command": "select", "print": True}).ok)
    rig.fail_and_pause(footage)
    job, log = rig.printer.status().job, rig.folder / "logs/serial.log"
    reports = log.read_text().count("SD printing byte")
    rig.gcode("M27", "M27")  # OctoPrint takes progress after a pause for the start of a new print
    wait_for("the card's reports", lambda: log.read_text().count("SD printing byte") >= reports + 2)
    assert (rig.state(), rig.printer.status().job, rig.printer.cool(job, {})) == ("Paused", job, False)
    assert "on the printer's own card" in rig.live()["design"]["trouble"]
    assert "M25" in rig.sent()[already:]
    assert not [line for line in rig.sent()[already:] if line.startswith(("G1", "M26"))]


def test_killing_the_child_the_camera_or_the_broker_is_shown_and_never_pauses(rig, footage):
    rig.start_print(long_job())
    rig.frames_pass(3)
    child = rig.child()
    assert child.nice() > os.getpriority(os.PRIO_PROCESS, rig.process.pid)
    assert "numpy" not in Path(f"/proc/{rig.process.pid}/maps").read_text()
    child.kill()
    rig.until("the loss", lambda status: "the detector stopped" in (status["reason"] or ""))
    rig.until("a new child", lambda status: status["state"] == "watching" and rig.child() != child)

    rig.camera.picture = lambda: None
    assert "503" in rig.until("the loss", lambda status: status["state"] == "cannot_see")["reason"]
    rig.camera.picture = footage.showing_healthy()
    rig.until("the camera", lambda status: status["state"] == "watching")

    rig.broker.kill()
    rig.until("the loss", lambda status: "broker" in "".join(status["problems"]))
    assert rig.state() == "Printing"
    rig.fail_and_pause(footage)
    rig.broker.start()
    rig.until("the broker", lambda status: not status["problems"])


@pytest.mark.long
def test_without_a_child_the_phone_is_told_and_the_pause_is_still_looked_after(rig):
    with web_hook() as (url, heard):
        rig.configure(notify=f"{url}/hunter4", cool_after=0)
        rig.ready()
        start_hot(rig)
        rig.child().suspend()
        assert "does not answer" in wait_for("the notification", lambda: heard, 120)[0]["message"]
        assert "numpy" not in Path(f"/proc/{rig.process.pid}/maps").read_text()
        rig.printer.pause(rig.printer.status().job, {})
        wait_for("the cooling", lambda: rig.sent()[-1] == "M104 S0", 120)
        rig.child().kill()
        assert len(heard) == 1
    assert "hunter4" not in (rig.folder / "logs/octoprint.log").read_text()
    for ending in ("terminate", "kill"):
        assert [line for line in rig.sent() if line.startswith("M84 S")][-1] == "M84 S43200"
        getattr(rig.process, ending)()
        rig.process.wait()
        assert (rig.folder / "data/edgeinfer/timeouts.json").exists() == (ending == "kill")
        rig.start()
        rig.connect()
        if ending == "terminate":
            rig.configure(notify=" ", cool_after=600)
            rig.ready()
            start_hot(rig)
            rig.pause()
    wait_for(
        "the owner's timeout", lambda: [line for line in rig.sent() if line.startswith("M84 S")][-1:] == ["M84 S300"]
    )


def test_webcam_settings_that_do_not_give_a_snapshot(rig, footage):
    def answer(request):
        if request.path == "/webrtc":
            return request.reply(b"<html></html>")
        request.reply(Content_Type="multipart/x-mixed-replace")
        for jpeg in itertools.islice(itertools.cycle(footage.healthy), 3000):
            request.wfile.write(b"--frame\r\n\r\n" + jpeg)

    with http_server(answer) as url:
        login = "http://me:hunter2@127.0.0.1:1/"
        for snapshot, words in [
            (f"{url}/stream", "JFIF"),
            (f"{url}/webrtc", "web page"),
            ("/webcam/", "http://"),
            (login, "refused"),
            ("", "no snapshot URL"),
            (rig.camera.url, "JFIF"),
        ]:
            rig.call("/api/settings", {"plugins": {"classicwebcam": {"snapshot": snapshot}}})
            text = rig.session.get(f"{rig.url}/plugin/edgeinfer/picture").content.decode("latin-1")
            assert words in text
            assert "hunter2" not in text


def test_every_route_checks_permission_and_csrf(rig):
    rig.call(
        "/api/access/users", {"name": "viewer", "password": "viewer-password", "active": True, "groups": ["readonly"]}
    )
    rig.call(
        "/api/access/users", {"name": "operator", "password": "operator-password", "active": True, "groups": ["users"]}
    )
    base = f"{rig.url}/plugin/edgeinfer/"

    def statuses(user, with_token=True):
        session = requests.Session()
        session.trust_env = False
        session.get(f"{rig.url}/login/")
        token = {"X-CSRF-Token": session.cookies[f"csrf_token_P{rig.port}"]}
        if user:
            session.post(
                f"{rig.url}/api/login", json={"user": user, "pass": f"{user}-password"}, headers=token
            ).raise_for_status()
        gets = [session.get(base + route).status_code for route in ("", "status", "picture", "alerts/none")]
        token = {"X-CSRF-Token": session.cookies[f"csrf_token_P{rig.port}"]}
        posts = {
            "command": {"command": "status"},
            "ignore": {"areas": []},
            "setup": {"step": "material", "material": "filament"},
        }
        return gets + [
            session.post(base + route, json=body, headers=token if with_token else {}).status_code
            for route, body in posts.items()
        ]

    assert statuses(None) == [403] * 7
    assert statuses("viewer") == [200, 200, 200, 503, 403, 403, 403]
    assert statuses("operator") == [200, 200, 200, 503, 200, 200, 403]
    assert statuses("operator", with_token=False)[4:] == [400] * 3


def test_passwords_are_kept_but_never_shown_and_bad_settings_are_refused(rig):
    rig.configure(mqtt_username="me", mqtt_password="hunter2")
    shown = rig.call("/api/settings")["plugins"]["edgeinfer"]
    rig.configure(
        **shown | {"sensitivity": "7", "hold": "45", "mqtt_url": "mqtt://me:hunter2@127.0.0.1", "tested": "clay"}
    )
    status, now = rig.ready(), rig.call("/api/settings")["plugins"]["edgeinfer"]
    assert (float(now["sensitivity"]), now["hold"], now["mqtt_url"], now["tested"]) == (
        0.5,
        "45",
        rig.broker.url,
        shown["tested"],
    )
    assert "sensitivity is 7.0" in status["problems"][-1]
    assert "hunter2" in (rig.folder / "config.yaml").read_text()
    assert "hunter2" not in f"{shown}{now}{status}" + (rig.folder / "logs/octoprint.log").read_text()
    rig.configure(hold=60)


def test_an_alert_is_sent_through_apprise_and_its_url_is_never_shown(rig, footage):
    with web_hook() as (url, heard):
        rig.configure(notify=f"{url}/hunter3")
        rig.ready()
        rig.start_print(long_job())
        status = rig.fail_and_pause(footage)
        assert wait_for("the notification", lambda: heard)[0]["attachments"][0]["mimetype"] == "image/jpeg"
    assert "hunter3" not in f"{rig.call('/api/settings')}{status}" + (rig.folder / "logs/octoprint.log").read_text()
    rig.end_print()
    rig.configure(notify=" ")
    rig.ready()


def test_a_wrong_ca_file_leaves_the_detector_running(rig):
    rig.configure(mqtt_url="mqtts://127.0.0.1:1", mqtt_ca_file="/absent.pem")
    assert rig.until("the problem", lambda status: "CA file" in "".join(status["problems"]))["state"] == "idle"
    rig.configure(mqtt_url=rig.broker.url, mqtt_ca_file="")


def test_watch_from_outside_finds_the_webcam_and_pauses(rig, footage, monkeypatch, cli):
    rig.configure(action="warn")
    assert cli("watch", "--octoprint", rig.url).failed_with("EDGEINFER_API_KEY")
    monkeypatch.setenv("EDGEINFER_API_KEY", rig.key)
    with Watching("--octoprint", rig.url) as watch:
        assert watch.wait("printer")["state"] == "idle"
        rig.start_print(long_job())
        watch.wait_frames(5)
        rig.camera.picture = footage.showing_failed()
        watch.wait("paused")
    assert rig.state() == "Paused"
    rig.call("/api/settings", {"scripts": {"gcode": {"beforePrintResumed": "M109 S200"}}})
    with pytest.raises(EdgeinferError, match="will not be run on food"):
        (printer := OctoPrint(rig.url, WatchSpec(api_key=rig.key, material="food"))).resume(printer.status().job, None)
