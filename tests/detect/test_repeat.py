"""A learned job: what it pauses, what it must not, and its file."""

import json
from dataclasses import replace

import numpy as np
import pytest
from edgeinfer_export.evaluation.replay import CheckReplay

from edgeinfer import EdgeinferError
from edgeinfer.detect.repeat import RepeatCheck
from edgeinfer.printers.base import PRINTING, PrinterStatus
from edgeinfer.records.footage import RecordingWriter
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import decode
from edgeinfer.sources.view import Orientation
from edgeinfer.teach.jobfile import open_job, open_jobs, save_job
from tests.support import runs
from tests.support.footage import write_frames


def outcome(pictures, job=None, file="star.gcode", progress=runs.progress, each=runs.SECONDS_EACH, **settings):
    """The worst that it did. It must have compared them, or a quiet outcome would prove nothing."""
    watch, worst = CheckReplay(RepeatCheck(), [job or runs.job()], WatchSpec(**settings)), None
    for at, picture in enumerate(pictures):
        status = PrinterStatus(PRINTING, file=file, progress=progress(at))
        if alert := watch.see(Frame(picture), each * at, status):
            worst = "pause" if alert.action == "pause" else "warning"
    assert watch.check.comparison.job == "star"
    return worst


def clogged():
    return runs.run(2)[:12] + runs.run(2)[10:12] * 6


@pytest.mark.parametrize("progress", [runs.progress, lambda _: None], ids=["with progress", "without"])
def test_a_good_run_is_left_alone_at_any_sensitivity(progress):
    assert outcome(runs.run(2), progress=progress, sensitivity=1) is None


def test_only_the_printers_name_for_it_lets_a_job_pause():
    smeared = runs.run(2, "smear")[:18]
    assert outcome(smeared) == "pause"
    assert outcome(smeared, file="") == "warning"
    assert outcome(smeared, replace(runs.job(), files=())) == "warning"


def test_a_part_that_falls_behind_is_paused():
    assert outcome(clogged()) == "pause"


def test_few_frames_are_no_lag():
    assert outcome(runs.run(2)[1::2], progress=lambda at: runs.progress(2 * at + 1)) is None


@pytest.mark.parametrize("by_printer", [True, False])
def test_a_printer_that_dwells_is_not_behind(by_printer):
    job = replace(runs.job(), by_printer=by_printer)
    assert outcome(clogged(), job, progress=lambda at: runs.progress(min(at, 11))) is None


def test_a_departure_that_comes_with_a_change_of_light_only_warns():
    dimmed = [(decode(jpeg) * 0.8).astype(np.uint8) for jpeg in runs.run(2, "smear")[runs.ONSET : 20]]
    assert outcome(runs.run(2)[: runs.ONSET] + dimmed) == "warning"


def test_good_runs_that_were_recorded_in_part_say_nothing_of_the_rest():
    job = runs.job()
    kept = np.flatnonzero(job.progress < 0.55)
    half = replace(job, pictures=[job.pictures[at] for at in kept], progress=job.progress[kept])
    assert outcome(runs.run(2), half) is None


def test_a_long_job_is_not_paused_for_a_minutes_departure():
    """The same pictures, two minutes of them smeared: in a job of 12 minutes, and in one of 4 hours."""
    pictures = runs.run(2)[:14] + runs.run(2, "smear")[14:16] * 3
    watch = CheckReplay(RepeatCheck(), [runs.job()])
    for at, picture in enumerate(pictures):
        seconds, progress = 600 * min(at, 14) + 30 * max(at - 14, 0), runs.progress(min(at, 14))
        status = PrinterStatus(PRINTING, file="star.gcode", progress=progress)
        watch.see(Frame(picture), seconds, status)
        assert not watch.episode.is_failing
    assert watch.episode.is_suspicious(0)
    assert outcome(pictures, progress=lambda at: runs.progress(min(at, 14))) == "pause"


def recorded(root, jpegs, each=40):
    writer = RecordingWriter(root)
    for at, jpeg in enumerate(jpegs):
        status = PrinterStatus(PRINTING, file="star.gcode", progress=runs.progress(at))
        writer.write(Frame(jpeg), Orientation(), each * at, status)
    return writer.current.folder


def test_recorded_runs_are_learned_and_evaluated_in_their_own_time(cli, tmp_path):
    first, second, smeared = (recorded(tmp_path, one) for one in (runs.run(0), runs.run(1), runs.run(2, "smear")[:18]))
    [learned] = cli("teach", "--job", first, second, "-o", tmp_path / "star.job", "--json").objects
    assert (learned["validated"], learned["files"]) == (True, ["star.gcode"])
    given = ["--model", "con4vit-food", "--job", tmp_path, "--healthy", first, "--failed", smeared, runs.ONSET]
    good, failed, _ = cli("eval", *given, "-o", tmp_path / "report.html", "--json").objects
    assert (good["taught"], good["false_pauses"], failed["taught"]) == (True, [], False)
    assert 0 < failed["delay_seconds"] == 40 * failed["delay_frames"]


def test_a_job_of_55_seconds_that_collapses_does_not_pass_eval(cli, tmp_path):
    films = runs.run(0), runs.run(1), runs.run(2), runs.run(2, "slump")
    first, second, good, collapsed = (recorded(tmp_path, one, 55 / runs.FRAMES) for one in films)
    assert cli("teach", "--job", first, second, "-o", tmp_path / "star.job").status == 0
    given = ["--model", "con4vit-food", "--job", tmp_path, "--healthy", good, "--failed", collapsed, runs.ONSET]
    good, failed, _ = cli("eval", *given, "-o", tmp_path / "report.html", "--json").objects
    assert (good["false_warnings"], good["false_pauses"]) == ([], [])
    assert 0 < failed["delay_seconds"] < 20


def test_one_run_given_twice_is_not_validated(cli, tmp_path):
    run = write_frames(tmp_path / "run", runs.run(0))
    assert "two different good runs" in cli("teach", "--job", run, run, "-o", tmp_path / "star.job").out
    assert cli("teach", "--job", run, "-o", run / "frame0.jpg").failed_with("not a job")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "upgrade"),
        ({"size": [4000, 4000]}, "damaged"),
        ({"progress": []}, "damaged"),
        ({"progress": [[0.5]]}, "damaged"),
        ({"window": None}, "damaged"),
        ({"spread": {"departure": 0, "likeness": 1, "lag": 0}}, "damaged"),
    ],
    ids=json.dumps,
)
def test_a_jobs_file_opens_whole_or_is_refused(tmp_path, change, words):
    save_job(runs.job(), path := tmp_path / "star.job")
    [job] = open_jobs([tmp_path])
    assert (job.pictures, job.spread, job.files) == (runs.job().pictures, runs.job().spread, runs.job().files)
    file = ModelFile.open(path)
    ModelFile({"job": file.manifest["job"] | change}, file.members).save(path)
    with pytest.raises(EdgeinferError, match=words):
        open_job(path)
