"""A print's G-code and the camera's placement, in a whole watch. What the design check finds is scripted here."""

import json
import random
import threading
from dataclasses import replace

import numpy as np
import pytest
from edgeinfer_export.demo.loopback import wait_for

import edgeinfer
from edgeinfer import EdgeinferError
from edgeinfer.design.camera import Placement
from edgeinfer.design.report import FOLLOWING, MOVED, UNSEEN, DesignReport, Measure, Measures
from edgeinfer.detect import judge
from edgeinfer.detect.check import Check, Finding, calm
from edgeinfer.printers.base import CANCELLED, FINISHED, IDLE, PAUSED, PRINTING, PrinterStatus
from edgeinfer.records.placement import PlacedCamera, open_placement, parse_placement
from edgeinfer.records.recordings import Recording, told_by
from edgeinfer.sinks.wording import wording
from edgeinfer.sources.view import Orientation
from edgeinfer.watch import design_fetch
from tests.support.footage import write_frames
from tests.support.simulation import SimulatedPrinter, Simulation
from tests.support.watching import MockPrinter, Rig

GCODE = "G90\nM83\n" + "".join(
    f"; printing object {name}\nG0 X{x} Y100 Z{z}\nG1 X{x + 20} E1\nG1 Y120 E1\n"
    for z in range(1, 9)
    for name, x in (("Cube", 60), ("CONE; 2", 120))
)
TRUE = Placement(np.array([0, 0.6, 0, 110, -200, 220, np.log(0.8), 0.08]), np.eye(8) * 1e-6, 4 / 3)
CORNERS = [[0, 0, 0], [220, 0, 0], [220, 220, 0], [0, 220, 0]]
TAPS = [{"point": point, "seen": seen} for point, seen in zip(CORNERS, TRUE.project(CORNERS).tolist(), strict=True)]


class Scripted(Check):
    name, seen = "design", None
    state, is_wrong, part = FOLLOWING, False, None

    def look(self, scene):
        situation = scene.situation
        self.seen.append(situation)
        if not (situation.design and situation.placement):
            return None
        measures = Measures(scene.seconds, min(scene.seconds / 200, 1), Measure(7.2, 8, 0.4), None, None)
        self.report = DesignReport(self.state, f"it is {self.state}", float(self.state == FOLLOWING), False, measures)
        logits = calm()
        logits[5:8, 5:8] += 9 * self.is_wrong
        return Finding("design", "design", logits, 1, 60, "a slump", situation.design_may_pause, part=self.part)


@pytest.fixture
def check(monkeypatch):
    class Fresh(Scripted):
        seen = []  # noqa: RUF012

    monkeypatch.setattr(judge, "scripted", Fresh, raising=False)
    monkeypatch.setattr(judge, "CHECKS", [judge.CHECKS[0], "edgeinfer.detect.judge:scripted"])
    return Fresh


@pytest.fixture(scope="module")
def food_model():
    return edgeinfer.load("con4vit-food")


@pytest.fixture
def sim(food_model, check, tmp_path):
    printer = SimulatedPrinter()
    printer.gcode = lambda file: iter([GCODE.encode()])
    sim = Simulation(food_model, tmp_path, printer=printer, interval=10)
    sim.run(10)
    place(sim)
    yield sim
    sim.stop()


def place(sim):
    sim.watch._loops[0]._stand_by(sim.snapshot(), must_check=True)  # for a picture between prints
    sim.api.answer("place", taps=TAPS, bed="fixed")


def printed(sim, seconds=60, ending=FINISHED):
    sim.printer.start(0)
    sim.run(seconds)
    if ending and sim.printer.state != PAUSED:
        sim.printer.ending = ending
        sim.printer.become(IDLE)
        sim.run(10)
    return sim.live()["design"]


def test_it_may_pause_after_three_healthy_prints_and_a_restart_forgets_none(sim, check):
    assert [printed(sim, ending=one)["followed"] for one in (FINISHED, CANCELLED, FINISHED)] == [1, 1, 2]
    check.is_wrong = True
    design = printed(sim, 200)
    assert (sim.told("defect")[-1]["action"], sim.printer.pauses, design["followed"]) == ("warn", 0, 2)
    assert "no job is learned yet, and the G-code check has followed 2 of the 3" in sim.live()["outlook"]
    check.is_wrong = False
    printed(sim)
    sim.restart()
    assert (sim.live()["design"]["only_warns"], sim.live()["action"]) == (None, "pause")
    check.is_wrong = True
    printed(sim, 200)
    live = sim.live()
    assert (sim.printer.pauses, live["raised_by"], [*live["print"]["checks"]]) == (1, "design", ["design"])
    sim.command("resume")
    assert "you have let this print go on" in sim.live()["only_warns"]
    assert sim.watch.flush(30)
    sim.command("false_alarm")
    assert sim.live()["design"]["followed"] == 0
    sim.command("undo")
    assert sim.live()["design"]["followed"] == 3


def test_a_print_that_is_marked_failed_or_a_new_placement_takes_the_count_back(sim):
    sim.configure(keep_prints=10)
    assert [printed(sim)["followed"] for _ in range(2)] == [1, 2]
    assert sim.watch.records.flush(30)
    record = sim.api.answer("print", identity=sim.live()["print"]["id"])
    sim.api.answer("mark", identity=record["id"], outcome="failed", frame=record["frames"][0]["name"])
    assert sim.live()["design"]["followed"] == 1
    assert (record["measures"][-1]["height_percent"], record["measures"][-1]["width_mm"]) == (90, None)
    place(sim)
    assert sim.live()["design"]["followed"] == 0


def test_a_bumped_camera_is_told_once_and_shown_until_it_is_back(sim, check):
    check.state = MOVED
    assert printed(sim, 20)["is_moved"] is False
    assert [printed(sim)["is_moved"] for _ in range(2)] == [True, True]
    sim.restart()
    assert (sim.phone(), sim.live()["design"]["only_warns"]) == (
        ["caution"],
        "the camera has moved since it was placed",
    )
    check.state = FOLLOWING
    assert printed(sim)["is_moved"] is False


def test_a_picture_that_has_been_turned_is_not_checked_with_the_old_placement(sim, check):
    sim.watch._loops[0].camera.orientation = Orientation(turns=2)
    assert (printed(sim)["is_moved"], check.seen[-1].placement) == (True, None)


def test_a_part_that_cannot_be_seen_is_shown_and_buzzes_no_phone(sim, check):
    check.state = UNSEEN
    design = printed(sim, 600, ending=None)
    assert (design["state"], design["words"], len(design["outlines"]), sim.phone()) == (UNSEEN, "it is unseen", 2, [])


def test_an_alert_names_its_part_and_skipping_offers_it_first(sim, check):
    check.is_wrong, check.part = True, "CONE; 2"
    sim.printer.skipped.append("Ball")  # at the printer
    printed(sim, 200, ending=None)
    [defect] = sim.told("defect")
    assert (defect["part"], sim.watch.state()["part"], sim.api.answer("plate")["suspect"]) == (
        *["CONE; 2"] * 2,
        "cone; 2",
    )
    assert "a slump at the part “CONE; 2”" in wording(defect).body
    sim.command("skip", "cone; 2")
    sim.run(10)
    assert check.seen[-1].skipped == ("Ball", "cone; 2")


def test_a_file_that_cannot_be_had_is_said_and_the_detector_goes_on(sim):
    sim.printer.gcode = lambda file: iter([b"GCDE\1\0\0\0"])
    assert "binary G-code" in printed(sim, ending=None)["trouble"]
    assert "binary G-code" in sim.live()["problems"]["G-code"]
    assert (sim.watch.state()["state"], sim.phone()) == ("watching", [])
    sim.printer.gcode = lambda file: iter([GCODE.encode()])
    assert (printed(sim, ending=None)["trouble"], sim.live()["problems"].get("G-code")) == (None, None)


def test_a_download_that_hangs_or_breaks_holds_up_nothing_and_is_tried_again(model, footage, tmp_path, monkeypatch):
    monkeypatch.setattr(design_fetch, "RETRY_SECONDS", (0,))
    printer, free, tries = MockPrinter(), threading.Event(), []

    def gcode(file):
        tries.append(file)
        yield GCODE[:50].encode()
        if len(tries) == 1:
            free.wait(120)
            raise EdgeinferError("the connection broke")
        yield GCODE[50:].encode()

    printer.gcode, printer.state = gcode, PRINTING
    rig = Rig(model, tmp_path, printer)
    rig.show(footage.healthy[:2])
    assert (len(rig.told("frame")), rig.snapshot().situation.design_pending) == (2, True)
    free.set()
    design = wait_for("the design", lambda: rig.snapshot().situation.design)
    assert (design.names, rig.watch.records.latest()["fingerprint"]) == (("Cube", "CONE; 2"), design.fingerprint)


def test_a_replay_takes_gcode_a_downloaded_placement_and_its_frames_positions(sim, check, footage, cli, tmp_path):
    (gcode := tmp_path / "part.gcode").write_text(GCODE)
    (placement := tmp_path / "placement.json").write_bytes(sim.api.answer("placement_file"))
    recording = Recording.begin(tmp_path / "recorded", "part.gcode")
    for at, jpeg in enumerate(footage.healthy[:2]):
        recording.add(
            at, jpeg, at, **told_by(PrinterStatus(PRINTING, progress=at / 2, position=100 * at, head=(1, 2, 3)))
        )
    given = "--gcode", gcode, "--placement", placement
    said = cli("watch", recording.folder, *given).out
    assert said.count("it is following") == 1
    assert "height 7.2 ± 0.4 mm of 8.0, width not seen" in said
    assert [(one.status.position, one.status.head) for one in check.seen] == [(0, (1, 2, 3)), (100, (1, 2, 3))]
    assert check.seen[-1].placement.project(CORNERS) == pytest.approx(TRUE.project(CORNERS), abs=0.01)
    events = {one["event"]: one for one in cli("watch", recording.folder, *given, "--json").objects}
    assert (events["design"]["state"], events["measures"]["height"]["measured"]) == (FOLLOWING, 7.2)
    assert "--frame-seconds" in cli("watch", write_frames(tmp_path / "bare", footage.healthy[:1]), *given).err
    assert "is for a replay" in cli("watch", "--moonraker", "127.0.0.1:9", *given).err
    assert "not a camera's placement" in cli("watch", recording.folder, "--placement", gcode).err


def test_on_a_bed_that_slides_the_outline_goes_with_it(sim):
    true, heads = (
        replace(TRUE, bed="moves-in-y"),
        [[x, y, z] for x, y, z in ((20, 0, 0), (200, 80, 0), (60, 9, 60), (160, 200, 50))],
    )
    taps = [{"point": at, "head": at, "seen": true.project([at], at)[0].tolist()} for at in heads]
    taps += [{"point": at, "head": heads[1], "seen": true.project([at], heads[1])[0].tolist()} for at in CORNERS[2:]]
    for head in ([0, 20, 8], [0, 120, 8]):
        drawn = sim.api.answer("preview_placement", taps=taps, bed=true.bed, bounds=[0, 0, 220, 220], head=head)
        assert drawn["grid"][0][0] == pytest.approx(true.project([CORNERS[0]], head)[0], abs=0.02)
    sim.api.answer("place", taps=taps, bed=true.bed)
    sim.printer.odd = lambda status: replace(status, position=len(GCODE), head=(70, 120, 8))
    name, outline = printed(sim, ending=None)["outlines"][0]
    assert (name, np.ptp(outline, 0).all()) == ("Cube", True)
    assert np.mean(outline, 0) == pytest.approx(true.project([[72, 107, 4]], (70, 120, 8))[0], abs=0.025)


def test_odd_taps_are_refused_in_words_and_change_nothing(sim):
    before = sim.api.answer("placement_file")
    odd = [[], TAPS[:3], "taps", [*TAPS[:3], 7], TAPS * 20]
    odd += [[*TAPS[:3], TAPS[3] | change] for change in ({"point": [0, None, 0]}, {"seen": [2, 2]}, {"head": "a"})]
    for taps, bed in [*((one, "fixed") for one in odd), (TAPS, "moves-in-y"), (TAPS, None), (TAPS, [])]:
        with pytest.raises(EdgeinferError):
            sim.api.answer("place", taps=taps, bed=bed)
    assert sim.api.answer("placement_file") == before


def test_a_damaged_or_newer_placement_is_refused_in_words(tmp_path):
    stored, rng = replace(PlacedCamera(TRUE), followed=("a",)).stored(), random.Random(0)
    assert parse_placement(json.loads(json.dumps(stored))).stored() == stored
    with pytest.raises(EdgeinferError, match="upgrade"):
        parse_placement(stored | {"version": 2})
    refused = 0
    for _ in range(200):
        change = {rng.choice([*stored]): rng.choice([None, "x", [], [[1]], {}, {"turns": "a"}, -1, 1e999])}
        (file := tmp_path / "placement.json").write_text(json.dumps(stored | change)[: rng.choice([None, None, 99])])
        try:
            assert np.isfinite(open_placement(file).placement.pose).all()
        except EdgeinferError:
            refused += 1
    assert 100 < refused < 200
