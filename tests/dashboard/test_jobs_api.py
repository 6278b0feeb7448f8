"""Jobs as the page has them: runs, notes and tables, and learning from the good ones."""

import csv
import io
import json
import zipfile

import pytest

import edgeinfer
from edgeinfer import EdgeinferError
from edgeinfer.dashboard.print_api import PrintApi
from edgeinfer.design.report import Measure, Measures
from edgeinfer.printers.base import FINISHED, IDLE, PRINTING
from edgeinfer.teach.jobfile import open_job
from tests.support import runs
from tests.support.watching import MockPrinter, Rig

STAR, WIDER = (f"G90\nM83\nG0 X0 Y0 Z1\nG1 X{x} E1\nG1 Y20 E1\n".encode() for x in (20, 25))


@pytest.fixture(scope="module")
def food_model():
    """Without its second look it is quick."""
    model = edgeinfer.load("con4vit-food")
    model.second_look, model.thresholds = None, {"warn": 0.999999, "defect": 0.999999}
    return model


class Bakery(Rig):
    def __init__(self, model, folder, **settings):
        super().__init__(model, folder, MockPrinter(), **settings)
        self.ask, self.records = PrintApi(self.watch).answer, self.watch.records

    def print(self, jpegs, gcode=STAR, file="food/Stär.gcode", seconds_each=2, height=None, ends=True):
        """Returns the record."""
        printer, self.frames = self.printer, 0
        printer.gcode, printer.state, printer.elapsed = lambda _: iter([gcode]), PRINTING, 0
        printer.shows = {"file": file}
        self.read()
        while self.snapshot().situation.design_pending:
            self.read()
        for at, jpeg in enumerate(jpegs):
            printer.shows = {"file": file, "progress": runs.progress(at), "extruded": at + 1.0}
            self.show([jpeg], seconds_each)
            if height:
                self.records.measured(Measures(at, runs.progress(at), Measure(height, 20, 0.5), None, None))
            assert self.records.flush(30)
        if ends:
            printer.state, printer.shows = IDLE, {"ending": FINISHED}
            self.read()
        assert self.records.flush(30)
        return self.ask("live")["print"]

    def learn(self, key):
        self.ask("learn_job", key=key)
        assert self.watch._jobs.flush(120)
        return self.ask("job", key=key)


def rows(table):
    return list(csv.DictReader(table.decode("utf-8-sig").splitlines()))


def test_a_short_job_is_learned_from_marked_runs_and_known_by_its_gcode(food_model, tmp_path):
    bakery = Bakery(food_model, tmp_path)
    good = [bakery.print(runs.run(number)) for number in (0, 1)]  # of 48 s each
    with pytest.raises(EdgeinferError, match="mark a run"):
        bakery.learn(key := good[0]["job_key"])
    for record in good:
        bakery.ask("mark", identity=record["id"], outcome="good", frame=None)
    learned = bakery.learn(key)["learned"]
    assert (learned["name"], learned["doubt"], learned["is_outdated"]) == ("Stär", None, False)
    assert open_job(tmp_path / "jobs/Stär.job").fingerprints == (key,)
    bakery.ask("mark", identity=good[0]["id"], outcome=None, frame=None)
    assert bakery.ask("job", key=key)["learned"]["is_outdated"]
    bakery.close()

    (tmp_path / "jobs/broken.job").write_text("half of one")
    bakery, smeared = Bakery(food_model, tmp_path), runs.run(2, "smear")[:18]
    assert "broken.job" in bakery.watch.events.problems["job broken"]
    bakery.print(smeared, WIDER, seconds_each=30)
    assert bakery.told() == []
    assert [(job["version"], bool(job["learned"])) for job in bakery.ask("jobs")["jobs"]] == [(2, False), (1, True)]
    record = bakery.print(smeared, b"; sliced again\n" + STAR, "renamed.gcode", 30, ends=False)
    assert (bakery.told()[-1], record["learned_job"], [*record["checks"]]) == ("paused", "Stär", ["job"])
    assert bakery.ask("live")["job_outlook"] == "this print is compared with Stär"
    bakery.ask("forget_job", key=key)
    assert (bakery.ask("job", key=key)["learned"], (tmp_path / "jobs/Stär.job").exists()) == (None, False)


def test_a_run_that_is_too_short_to_learn_from_is_said(food_model, tmp_path):
    bakery = Bakery(food_model, tmp_path)
    record = bakery.print(runs.run(0)[:2])
    bakery.ask("mark", identity=record["id"], outcome="good", frame=None)
    job = bakery.learn(record["job_key"])
    assert (job["learned"], job["trouble"][:26]) == (None, "a run has 2 usable frames:")


def test_measures_and_notes_outlast_the_pictures_and_stay_text_in_a_spreadsheet(food_model, tmp_path):
    bakery = Bakery(food_model, tmp_path, keep_prints=0.04)
    first = bakery.print(runs.run(0)[:3], height=17)
    bakery.ask("note", identity=first["id"], note='=1+1, "süß"')
    with pytest.raises(EdgeinferError, match="1000 characters"):
        bakery.ask("note", identity=first["id"], note="x" * 1001)
    for _ in range(2):
        bakery.print(runs.run(0)[:3], file="@star.gcode", height=20)
    assert bakery.watch.flush(30)
    assert first["id"] not in [row["id"] for row in bakery.records.listing()]
    one, _, three = rows(bakery.ask("job_table", key=first["job_key"], over_time=False))
    assert (one["note"], three["file"], three["run"]) == ('\'=1+1, "süß"', "'@star.gcode", "3")
    assert [one[f"height_{of}"] for of in ("mm", "percent", "uncertainty_percent")] == ["17.0", "85.0", "2.5"]
    assert (one["width_mm"], len(rows(bakery.ask("job_table", key=first["job_key"], over_time=True)))) == ("", 9)
    bakery.ask("note", identity=first["id"], note="less sugar")
    assert bakery.watch.flush(30)
    assert bakery.ask("job", key=first["job_key"])["runs"][-1]["note"] == "less sugar"


def test_an_export_says_what_made_it_and_has_each_frames_progress_and_scores(food_model, tmp_path):
    bakery = Bakery(food_model, tmp_path, hold=45)
    identity = bakery.print(runs.run(0)[:3], height=17)["id"]
    with zipfile.ZipFile(io.BytesIO(bakery.ask("export_print", identity=identity))) as export:
        record = json.loads(export.read("record.json"))
        frames, scores, measures = (rows(export.read(f"{name}.csv")) for name in ("frames", "scores", "measures"))
    assert (record["model"], record["settings"]["hold"], record["settings"]["material"]) == ("con4vit-food", 45, "food")
    assert [float(row["progress"]) for row in frames] == [runs.progress(at) for at in range(3)]
    assert [*scores[0]][:4] == ["seconds", "score", "progress", "first look"]
    assert all(0 <= float(row[check]) <= 1 for row in (*frames, scores[0]) for check in ("first look", "clog"))
    assert [row["height_percent"] for row in measures] == ["85.0"] * 3
