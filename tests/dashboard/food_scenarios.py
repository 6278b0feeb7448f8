"""A food researcher's first day, in order: from an empty folder to a pause and a table of runs, on the page alone.

Klipper, Moonraker and Chromium are real, and all settings are the defaults. The camera's pictures are rendered from
the G-code, at the place in the file that Klipper has reached.
"""

import contextlib
import csv
import json
import re
import zipfile

import numpy as np
import pytest
import requests
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.render.gcode import MIDDLE, GcodePrint, gcode_of_job, gcode_of_plate
from playwright.sync_api import expect

from edgeinfer.design.reading import read_design
from edgeinfer.sources.images import encode_jpeg
from tests.support.browser import audit, button, chromium, new_page
from tests.support.dashboard import PASSWORDS, Client, serve
from tests.support.klipper import KlipperRig, until
from tests.support.pages import go, section

pytestmark = pytest.mark.long
ROOM, SECONDS, FILE, REACH = 1000012, 100, "ring.gcode", 25
CORNERS = MIDDLE + REACH * np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
NOTE = '=30% cocoa, "dark" <b id=injected>'


def paced(gcode):
    """A TICK takes a fiftieth of a second."""
    lines = gcode.splitlines(keepends=True)
    ticks = np.diff(np.linspace(0, 50 * SECONDS, len(lines) + 1).round()).astype(int)
    return b"G28\n" + b"".join(line + b"TICK\n" * count for line, count in zip(lines, ticks, strict=True))


class Kitchen(Client):
    name = "icing"

    def __init__(self, rig):
        self.rig, self.runs, self._http = rig, 0, requests.Session()
        self._http.trust_env, self._rng = False, np.random.default_rng(0)
        self.gcode = paced(gcode_of_job(ROOM, SECONDS))
        self.scene = self._scene(self.gcode)

    def _scene(self, gcode, **fault):
        return GcodePrint(gcode, ROOM, self.runs, bed="fixed", size=(480, 360), **fault)

    def picture(self):
        scene, asked = self.scene, f"{self.rig.url}/printer/objects/query?virtual_sdcard&toolhead"
        told = self._http.get(asked, timeout=60).json().get("result", {}).get("status", {})
        scene.head = lambda time: np.array(told.get("toolhead", {}).get("position", [0] * 3)[:3])
        card = told.get("virtual_sdcard", {})
        time = scene.time_at(card["file_position"]) if card.get("file_path") else 0
        return encode_jpeg(scene.webcam_frame(time + self._rng.uniform(0, 1e-4)), quality=90)

    def start(self, gcode=None, file=FILE, **fault):
        self.runs += 1
        for folder in ("jobs", "gcodes"):
            (self.rig.folder / folder / file).write_bytes(gcode or self.gcode)
        self.scene = self._scene(gcode or self.gcode, **fault)
        self.rig.call("/printer/print/start", filename=file)
        until("the watch", lambda: self.get("live")["printer"] == "printing")

    def await_rest(self):
        until("the print's end or pause", lambda: self.rig.state != "printing", 10 * SECONDS)
        until("the watch", lambda: self.get("live")["printer"] != "printing")
        return self.rig.state


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kitchen")
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.delenv("EDGEINFER_SECOND_LOOK")
        camera = stack.enter_context(contextlib.closing(SnapshotServer(lambda: None)))
        rig = stack.enter_context(KlipperRig("v3", moonraker=f"[webcam plate]\nstream_url: {camera.url}\n"))
        (rig.folder / "config/edgeinfer.cfg").unlink()
        kitchen = Kitchen(rig)
        camera.picture = kitchen.picture
        server = stack.enter_context(serve(folder, "serve", "--config", folder / "farm/farm.toml"))
        Client.__init__(kitchen, server.wait("serving")["url"])
        yield kitchen


@pytest.fixture(scope="module")
def page(kitchen):
    with chromium() as browser, new_page(browser, kitchen.origin, hurries=False) as page:
        yield page


def tap(page, seen):
    stage = page.locator(".tapping")
    stage.wait_for()
    size = stage.bounding_box()
    stage.tap(position={"x": seen[0] * size["width"], "y": seen[1] * size["height"]})


def open_job(page):
    go(page, "Jobs")
    page.get_by_role("link", name=FILE).click()


def test_the_printer_is_added_and_the_include_file_installed(page, kitchen):
    page.goto(kitchen.url)
    page.get_by_label("Password").fill(PASSWORDS["owner"])
    button(page, "Log in").click()
    page.get_by_label("Name", exact=True).fill(kitchen.name)
    page.get_by_label("Address", exact=True).fill(kitchen.rig.url.replace("http", "moonraker"))
    button(page, "Add it").click()
    material = section(page, "3. What you print")
    material.get_by_label("Food paste").check()
    button(material, "Save").click()
    expect(section(page, "4. Test pause")).to_contain_text("can heat, cool or push out food")
    config = (file := kitchen.rig.folder / "config/printer.cfg").read_bytes()
    button(page, "Install the include file").click()
    audit(page, "food-consent")
    button(page, "No").click()
    assert file.read_bytes() == config
    button(page, "Install the include file").click()
    button(page, "Yes, install the include file").click()
    expect(material).to_contain_text("include file is active")
    [backup] = file.parent.glob("*.bak")
    assert backup.read_bytes() == config
    expect(material).to_contain_text(backup.name)
    expect(section(page, "4. Test pause")).not_to_contain_text("push out food")


def test_the_camera_is_placed_after_a_mistake_and_the_printer_is_not_moved(page, kitchen):
    rig, scene = kitchen.rig, kitchen.scene
    page.get_by_role("link", name="Place the camera").click()
    expect(page.get_by_label("It slides forward and back")).to_be_checked()
    expect(page.get_by_label("X of the right edge")).to_have_value("229")
    tap(page, (0.5, 0.5))
    expect(page.locator(".bad")).to_contain_text("Give the nozzle's position first")
    page.get_by_label("It stays still").check()
    for edge, value in {"left": "90,0", "right": "140 mm", "front": "90", "back": "140"}.items():
        page.get_by_label(f"of the {edge} edge").fill(value)
    for at in (1, 0, 3, 2):  # as somebody would who stands behind the printer
        tap(page, scene.seen(CORNERS[at]))
    expect(page.locator(".bad")).to_contain_text("left and right are swapped")
    audit(page, "food-place-wrong")
    button(page, "Start again").click()
    for corner in (*CORNERS[:3], MIDDLE):
        tap(page, scene.seen(corner))
    button(page, "Undo the last tap").click()
    tap(page, scene.seen(CORNERS[3]))
    rig.run("G28")
    for x, by_keyboard in ((90, False), (140, True)):
        rig.run(f"G1 X{x} Y115 Z30")
        rig.recorder(clear=True)
        expect(page.get_by_text(f"Tap the nozzle's tip. It is at X {x}, Y 115, Z 30.")).to_be_visible()
        seen = scene.seen(np.array([x, 115, 30]))
        if not by_keyboard:
            tap(page, last := seen)
            button(page, "Move the last tap up").tap()
            continue
        page.locator(".tapping").focus()
        for keys, steps in zip((("Left", "Right"), ("Up", "Down")), (seen - last) * (50, 37.5), strict=True):
            for key in [f"Arrow{keys[int(steps > 0)]}"] * int(abs(steps)):
                page.keyboard.press(key)
            for key in [f"Shift+Arrow{keys[int(steps > 0)]}"] * round(abs(steps) % 1 * 10):
                page.keyboard.press(key)
        page.keyboard.press("Enter")
    expect(page.locator(".mark span")).to_have_count(6)
    expect(page.get_by_text("The taps fit.")).to_be_visible()
    expect(page.get_by_text("That is enough taps.")).to_be_visible()
    audit(page, "food-place")
    button(page, "Save this placement").click()
    expect(page.get_by_text("followed none of the 3 healthy prints")).to_be_visible()
    assert rig.recorder().path == []


def test_a_test_pause_changes_no_temperature(page, kitchen):
    go(page, "Set-up")
    kitchen.start(paced(gcode_of_job(ROOM + 4, SECONDS)), "spare.gcode")
    button(page, "Run the test pause").click()
    page.get_by_role("button", name="It stopped safely").click()
    expect(page.locator(".outlook")).to_contain_text("only warn, because no job is learned yet")
    kitchen.rig.wait_for_state("printing")
    kitchen.rig.press("cancel")
    assert (kitchen.await_rest(), kitchen.rig.recorder().targets) == ("cancelled", [])


def test_two_good_runs_are_marked_and_learned(page, kitchen):
    go(page, "Live")
    kitchen.start()
    expect(section(page, "Against the G-code")).to_contain_text(re.compile(r"Measured at [5-9]\d%"), timeout=3e5)
    expect(page.locator(".overlay .expected")).to_be_visible()
    expect(page.locator(".outlook")).to_contain_text("On a failure it will only warn")
    audit(page, "food-first-run")
    assert kitchen.await_rest() == "complete"
    page.get_by_role("link", name="Mark good runs, and learn the job").click()
    page.get_by_label("Run 1 was good").check()
    button(page, "Learn this job").click()  # too soon
    expect(page.locator(".notice")).to_contain_text("it takes two different good runs")
    kitchen.start()
    page.get_by_label("Recipe of run 1").fill(NOTE)
    expect(page.get_by_role("link", name="Run 2")).to_be_visible()
    page.get_by_label("Recipe of run 1").press("Enter")
    expect(page.get_by_text("Saved.")).to_be_visible()
    go(page, "Live")
    expect(page.locator(".compared")).to_contain_text("compared with ring, which only warns")
    page.goto("about:blank")
    assert kitchen.await_rest() == "complete"
    page.goto(kitchen.url)
    open_job(page)
    page.get_by_label("Run 2 was good").check()
    button(page, "Learn this job again").click()
    expect(page.get_by_text("It was learned from 2 good runs, and is validated.")).to_be_visible()
    # A job that was learned from one run cannot know how runs vary, so it may have warned of the second.
    assert {(one["level"], one["cause"]) for one in kitchen.get("live")["alerts"]} <= {("warning", "job")}


def test_a_run_that_slumps_is_paused_without_heat(page, kitchen):
    go(page, "Live")
    kitchen.start(b"; sliced again, to the same moves\n" + kitchen.gcode, "ring copy.gcode", fault="slump", onset=0.45)
    expect(page.locator(".compared")).to_have_text("This print is compared with ring.")
    assert kitchen.await_rest() == "paused"
    expect(page.locator(".outlook")).to_contain_text("edgeinfer has paused the print.")
    assert kitchen.get("live")["alerts"][0]["progress"] > 0.45
    expect(page.locator(".chart .check").first).to_be_attached()
    audit(page, "food-paused")
    button(page, "Cancel the print").click()
    button(page, "Yes, cancel the print").click()
    kitchen.rig.wait_for_state("cancelled")
    assert kitchen.rig.recorder().targets == []


def test_the_runs_are_compared_in_a_table_a_plot_and_a_csv(page, kitchen):
    open_job(page)
    expect(page.locator(".runs tbody tr")).to_have_count(3)
    expect(page.locator(".plot path")).to_have_count(3)
    audit(page, "food-runs")
    page.get_by_role("checkbox", name="Run 1: =30%").uncheck()
    button(page, "Outline").click()
    expect(page.locator(".plot path")).to_have_count(2)
    assert page.locator("#injected").count() == 0
    with page.expect_download() as download:
        page.get_by_role("link", name="This table as CSV").click()
    first, second, slumped = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (first["note"], slumped["ending"]) == (f"'{NOTE}", "cancelled")
    assert [float(run["height_percent"]) for run in (first, second)] == pytest.approx([100, 100], abs=10)
    assert float(slumped["height_percent"]) < min(float(run["height_percent"]) for run in (first, second))
    for run, recipe in enumerate(("30% cocoa", "30% cocoa, next day", "20% cocoa"), 1):
        page.get_by_label(f"Recipe of run {run}").fill(recipe)
        page.get_by_label(f"Recipe of run {run}").press("Enter")
        page.get_by_role("checkbox", name=f"Run {run}: {recipe}", exact=True).check()
    button(page, "Height").click()
    audit(page, "food-recipes")
    page.get_by_role("link", name="Run 3").click()
    expect(page.get_by_text("It is a run of the learned job ring.")).to_be_visible()
    audit(page, "food-print")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    with zipfile.ZipFile(download.value.path()) as export:
        record = json.loads(export.read("record.json"))
        *_, frame = csv.DictReader(export.read("frames.csv").decode().splitlines())
    assert (record["model"], record["learned_job"], record["settings"]["hold"]) == ("con4vit-food", "ring", 60)
    assert all(frame[column] for column in ("progress", "first look", "job", "design"))


def test_the_job_sliced_anew_under_its_name_is_not_paused(page, kitchen):
    """It begins just as the learned one does, and then stays narrow."""
    head, tail = kitchen.gcode[: (half := kitchen.gcode.index(b"G0", len(kitchen.gcode) // 2))], kitchen.gcode[half:]
    tail = re.sub(rb"([XY])([\d.]+)", lambda at: b"%b%.2f" % (at[1], 115 + 0.6 * (float(at[2]) - 115)), tail)
    go(page, "Live")
    kitchen.start(head + tail)
    expect(page.locator(".compared")).to_contain_text("sliced anew")
    go(page, "Jobs")
    audit(page, "food-jobs")
    assert kitchen.await_rest() == "complete"
    assert kitchen.get("live")["print"]["alerts"] == {}


def test_after_three_healthy_prints_a_first_run_is_paused_and_its_part_offered_for_skipping(page, kitchen):
    go(page, "Live")
    expect(section(page, "Against the G-code")).to_contain_text("has followed 3 healthy prints")
    hurry = read_design([plate := gcode_of_plate(ROOM, 2)]).seconds / SECONDS
    plate = re.sub(rb"G1 F(\d+)", lambda at: b"G1 F%d" % (int(at[1]) * hurry), plate)
    kitchen.start(paced(plate), "plate.gcode", fault="fallen", failing=1, onset=0.45)
    assert kitchen.await_rest() == "paused"
    expect(page.locator(".status")).to_contain_text("at the part “part_1”")
    button(page, "Skip a part").click()
    expect(page.locator(".plate [aria-pressed]")).to_have_text(["2. PART_1", "1. PART_0"])
    audit(page, "food-skip")
    button(page, "Skip this part, and resume").click()
    kitchen.rig.wait_for_state("printing")
    assert (kitchen.await_rest(), kitchen.rig.recorder().targets) == ("complete", [])
    assert [one["part"] for one in kitchen.get("live")["print"]["skipped"]] == ["PART_1"]
