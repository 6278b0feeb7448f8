"""The shipped detector with both its looks."""

import numpy as np
import pytest
from edgeinfer_export.evaluation import prints
from edgeinfer_export.evaluation.replay import Replay
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.scene import Print

from edgeinfer.detect.check import Models
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Box, Orientation
from edgeinfer.teach.teaching import as_example, teach, untaught
from tests.support.judging import verdict_on
from tests.support.programs import ROOT


def test_it_pauses_on_loops_that_the_first_look_misses(both_looks, model):
    scene = Print(FIRST_UNSEEN_SEED + 7033, fault="spaghetti", onset=0.5, growth=1 / 30, strand=3000)
    frames = [Frame(scene.webcam_frame(0.5 + seconds / 3600)) for seconds in (-90, -60, -30, 30, 45, 60)]
    for detector, expected in ((both_looks, "defect"), (model, None)):
        watch = Replay(Models(detector))
        alert = [watch.see(frame, 30 * at) for at, frame in enumerate(frames)][-1]
        assert (alert and alert.level) == expected


def test_in_glare_it_is_left_out_and_the_owner_is_told(both_looks, footage):
    watch, glaring = Replay(Models(both_looks)), footage.frames[0].copy()
    glaring[:100] = 255
    watch.see(Frame(glaring), 0)
    assert (watch.verdict.places.shape, "lower the exposure" in watch.verdict.troubles["second look"]) == (
        (13, 17),
        True,
    )
    watch.see(Frame(footage.frames[1]), 30)
    assert (watch.verdict.places.shape, watch.verdict.troubles["second look"]) == ((29, 39), None)


@pytest.mark.parametrize("backend", ["ncnn", "numpy"])
def test_every_back_end_is_the_same_detector(both_looks, footage, backend):
    other = Model(both_looks.file, backend=backend)
    for rgb in footage.frames[-16::5]:
        assert other.predict(rgb).scores["defect"] == pytest.approx(both_looks.predict(rgb).scores["defect"], abs=0.05)


def test_the_first_look_needs_more_to_pause_only_while_the_second_is_at_work(both_looks, model, footage):
    glaring = footage.frames[0].copy()
    glaring[:100] = 255
    shown = (model, footage.frames[0]), (both_looks, glaring), (both_looks, footage.frames[0])
    alone, in_glare, beside = (verdict_on(*pair).findings[0] for pair in shown)
    assert (alone.plain, in_glare.plain, beside.plain) == (-np.inf, -np.inf, pytest.approx(alone.to_defect + 1.5))


def test_with_a_short_hold_it_comes_often_enough_to_pause_within_that(both_looks, footage):
    watch = Replay(Models(both_looks), WatchSpec(hold=6))
    for second, rgb in enumerate(footage.frames[-4:]):
        watch.see(Frame(rgb), second)
        assert "second look" in [finding.check for finding in watch.verdict.findings]


def test_a_tangle_that_the_owner_resumes_on_is_not_paused_again(both_looks):
    scene = Print(FIRST_UNSEEN_SEED + 7033, fault="spaghetti", onset=0.3, growth=1 / 30, strand=3000)
    frames = ((at, 10 * at, Frame(scene.webcam_frame(0.35 + at / 3600))) for at in range(30))
    result = prints.follow(Replay(Models(both_looks)), frames, prints.PrintResult("", None, 10))
    assert len(result.false_pauses) == 1  # each pause is followed by Resume


def test_a_close_up_of_the_print_area_is_drawn_where_it_belongs_in_a_turned_picture(both_looks, footage):
    wide, peaks = np.hstack([footage.frames[0], footage.frames[-1]]), []
    for area in (None, Box(0.5, 0, 1, 1)):
        places = verdict_on(both_looks, wide, Orientation(flip_h=True, turns=1), area=area).places
        peaks.append((np.argwhere(places > 0).mean(0) + 0.5) / places.shape)
    assert peaks[0] == pytest.approx(peaks[1], abs=0.07)


def test_a_false_alarm_is_unlearned_by_both_looks_and_teaching_can_be_taken_off(both_looks, footage, tmp_path):
    file, lesson = teach(both_looks, [as_example(rgb, "ok") for rgb in footage.frames[-3::2]])
    file.save(tmp_path / "taught.eim")
    taught = Model(ModelFile.open(tmp_path / "taught.eim"))
    assert (lesson.before.false_alarms, taught.predict(footage.frames[-2]).label) == (2, "ok")
    assert (untaught(taught.file).manifest, untaught(taught.file).members) == (
        both_looks.file.manifest,
        both_looks.file.members,
    )
    assert Model(untaught(taught.file.without_second_look())).second_look is None


def test_the_shipped_models_are_within_20_mb():
    assert sum(file.stat().st_size for file in (ROOT / "edgeinfer/models").glob("*.eim")) <= 20e6
