"""The check against the G-code, on rendered paste and on a real fall: what it warns of, pauses, measures and names."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from edgeinfer_export.evaluation.informed import informed
from edgeinfer_export.evaluation.replay import CheckReplay
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.gcode import GcodePrint, gcode_of_job, gcode_of_plate

from benchmarks import design_real
from benchmarks.food_runs import shots, watched
from edgeinfer.design.measuring import steadied
from edgeinfer.design.placing import place_camera
from edgeinfer.design.reading import read_design, read_design_file
from edgeinfer.design.report import FOLLOWING, MOVED, UNPLACED, UNSEEN, Measure, Measures
from edgeinfer.detect.conformity import DesignCheck
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.images import decode
from tests.support.programs import ROOT

ROOM, ONSET = FIRST_UNSEEN_SEED + 1, 0.4
REAL = ROOT.parent / "shared/data/prints/sequences"


class Run:
    """One that has been watched, and was well, up to the onset."""

    def __init__(self, gcode, seconds=720, interval=15, **scene):
        self._gcode, self._scene, self._times = gcode, scene, (len(gcode), seconds, interval)
        well = GcodePrint(gcode, ROOM, 1, **scene)
        placement = place_camera(GcodePrint(gcode, ROOM, 0, **scene).taps(np.random.default_rng(0)), 4 / 3, well.bed)
        self.facts = {"design": read_design([gcode]), "placement": placement}
        self.before = shots(well, *self._times, lasting=ONSET * seconds / well.pace)
        self._watch = new_watch(**self.facts)
        assert not list(watched(self._watch, self.before)) or scene.get("sag")

    @cache  # noqa: B019
    def after(self, fault=None, lasting=150, failing=None):
        scene = GcodePrint(self._gcode, ROOM, 1, fault, onset=ONSET, failing=failing, **self._scene)
        return shots(scene, *self._times, ONSET, lasting)

    def go_on(self, frames, **facts):
        """The alerts, and the check's report."""
        watch = copy.deepcopy(self._watch, {id(fact): fact for fact in self.facts.values()})
        watch.episode.facts |= {"design_may_pause": True} | facts
        return [alert for _, alert in watched(watch, frames)], watch.check.report


def new_watch(material="food", **facts):
    return informed(CheckReplay(DesignCheck(), spec=WatchSpec(material=material)), **facts)


@cache
def ring(**scene):
    return Run(gcode_of_job(ROOM), **scene)


def actions(alerts):
    return [(alert.level, alert.action) for alert in alerts]


def changed(frames, change):
    return [(seconds, status, np.ascontiguousarray(change(decode(jpeg)))) for seconds, status, jpeg in frames]


def test_a_good_run_is_followed_and_measured_as_designed():
    alerts, report = ring().go_on(ring().after(lasting=240))
    assert (alerts, report.state, report.was_followed) == ([], FOLLOWING, True)
    height, width, outline = report.measures.height, report.measures.width, report.measures.outline
    assert abs(height.percent - 100) < height.percent_uncertainty < 10
    assert (width.percent, outline.percent) == pytest.approx((100, 0), abs=3)


@pytest.mark.parametrize("fault", ["slump", "smear", "clog"])
def test_a_fault_is_paused_on_a_jobs_first_run(fault):
    alerts, report = ring().go_on(ring().after(fault))
    assert (actions(alerts), report.was_followed) == ([("warning", "warn"), ("defect", "pause")], False)
    assert alerts[-1].part == "part_0"


@pytest.mark.parametrize("facts", [{"design_may_pause": False}, {"overruled": ("design",)}], ids=str)
def test_it_only_warns_until_it_is_trusted_and_once_it_is_overruled(facts):
    assert actions(ring().go_on(ring().after("slump"), **facts)[0])[-1] == ("defect", "warn")


def test_it_only_warns_if_the_file_does_not_say_when_material_flows():
    guessed = replace(ring().facts["design"], is_guessed=True)
    watch = new_watch(**ring().facts | {"design": guessed, "design_may_pause": True})
    assert actions(alert for _, alert in watched(watch, ring().before + ring().after("slump")))[-1] == (
        "defect",
        "warn",
    )


def test_missing_layers_of_filament_only_warn():
    """They could as well be of another colour."""
    watch = new_watch("filament", **ring().facts, design_may_pause=True)
    alerts = [alert for _, alert in watched(watch, ring().before + ring().after("clog", 300))]
    assert actions(alerts) == [("warning", "warn")]
    assert "missing layers" in alerts[0].reason


def test_a_printer_that_waits_is_not_held_to_its_file():
    frames = [(seconds, ring().before[-1][1], jpeg) for seconds, _, jpeg in ring().after("clog")]
    assert ring().go_on(frames)[0] == []


def test_a_knocked_camera_is_noticed_and_the_part_found_again():
    knocked = changed(ring().after(), lambda rgb: np.roll(rgb, (5, -9), (0, 1)))
    assert ring().go_on(knocked[:4])[1].state == MOVED
    alerts, report = ring().go_on(knocked)
    assert (alerts, report.state, "found again" in report.words) == ([], FOLLOWING, True)


def test_another_light_or_another_picture_raises_no_alarm():
    assert ring().go_on(changed(ring().after(), lambda rgb: (rgb * (0.8, 0.65, 0.5)).astype(np.uint8)))[0] == []
    alerts, report = ring().go_on(changed(ring().after("slump"), lambda rgb: rgb[:180]))
    assert (alerts, report.state, report.measures.height) == ([], MOVED, None)


def test_it_says_when_it_cannot_see_the_part_or_has_no_placement():
    bare = [(seconds, status, ring().before[0][2]) for seconds, status, _ in ring().before + ring().after()]
    for facts, state in ((ring().facts, UNSEEN), (ring().facts | {"placement": None}, UNPLACED)):
        watch = new_watch(**facts, design_may_pause=True)
        assert (list(watched(watch, bare)), watch.check.report.state, watch.check.report.measures) == ([], state, None)


def test_one_look_that_is_far_off_does_not_make_the_measure():
    looks = [Measures(0, 0, Measure(mm, designed, 1), None, None) for mm, designed in ((9, 10), (10, 11), (15, 12))]
    assert (steadied(looks).height.measured, steadied(looks).width) == (pytest.approx(12 * 10 / 11), None)


def test_a_sag_is_measured_on_a_bed_that_slides():
    run = ring(sag=0.15, bed="moves-in-y")
    assert run.go_on(run.after(lasting=240))[1].measures.height.percent == pytest.approx(85, abs=5)


def test_the_fallen_part_of_a_plate_is_named_and_then_left_alone_once_skipped():
    plate = Run(gcode_of_plate(ROOM, 4), field=200)
    fallen = plate.after("fallen", failing=2)
    assert [(alert.action, alert.part) for alert in plate.go_on(fallen)[0]] == [("warn", "part_2"), ("pause", "part_2")]
    assert plate.go_on(fallen, skipped=("PART_2",))[0] == []


def test_a_job_of_55_seconds_that_collapses_is_paused_at_the_defaults():
    run = Run(gcode_of_job(ROOM, 55), 55, 2)
    assert actions(run.go_on(run.after("slump", 22))[0])[-1] == ("defect", "pause")
    assert run.go_on(run.after(None, 22))[0] == []


@pytest.mark.long
@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real prints")
@pytest.mark.parametrize(
    ("name", "expected"),
    [("hinge", [(43, "warn"), (44, "pause")]), ("75", [])],
)
def test_a_real_fall_is_reported_within_two_frames_and_a_healthy_print_is_not(name, expected):
    design = read_design_file(REAL / f"trizero_{name}.gcode.gz")
    watch = new_watch("filament", design=design, placement=design_real.placed(), design_may_pause=True)
    alerts = watched(watch, design_real.film(REAL / f"trizero_{name}.mp4", design, by_time=False))
    assert [(at, alert.action) for at, alert in alerts] == expected
    assert watch.check.report.followed > 0.5
