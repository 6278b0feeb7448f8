"""What each release stored opens whole. scripts/released_samples.py made the samples, with the releases' own code."""

import argparse
import csv
import functools
import inspect
import json
import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
from octoprint_defect import options

import edgeinfer
import edgeinfer.kernels
from edgeinfer.cli import _parser
from edgeinfer.events import Events
from edgeinfer.farm.config import read_farm
from edgeinfer.lab.analyser import Analyser
from edgeinfer.lab.ledger import Ledger
from edgeinfer.lab.recorder import ResultRecorder
from edgeinfer.lab.reviews import Reviews
from edgeinfer.printers.base import PAUSED, PRINTING
from edgeinfer.records.history import History
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.sources.images import read_image
from edgeinfer.teach.footage import read_footage
from edgeinfer.teach.jobfile import open_job
from edgeinfer.teach.teaching import examples_in
from tests.support.watching import MockPrinter, Rig

RELEASES = ["01e479a", "c22fe45", "2e0b82b"]
since_the_second = pytest.mark.parametrize("then", RELEASES[1:], indirect=True)


@pytest.fixture(params=RELEASES)
def then(request, tmp_path, monkeypatch):
    """What the release read back. Its files are in the working folder."""
    monkeypatch.chdir(tmp_path)
    subprocess.run(["tar", "xf", Path(__file__).with_name(f"{request.param}.tar.xz")], check=True)
    return json.loads(Path("then.json").read_text())


def test_every_flag_and_every_calls_arguments_are_still_there(then, model):
    def flags(parser, name=""):
        yield name, {flag for action in parser._actions for flag in action.option_strings}
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for command, inner in action.choices.items():
                    yield from flags(inner, f"{name} {command}".strip())

    offered = dict(flags(_parser(None)))
    gone = {(command, flag) for command, old in then["commands"].items() for flag in set(old) - offered[command]}
    assert gone <= {("watch", "--shard")}  # which --help never showed
    for name, old in then["python"].items():
        function = model.predict if name == "predict" else functools.reduce(getattr, name.split("."), edgeinfer)
        now = list(inspect.signature(function).parameters.values())
        assert [one.name for one in now[: len(old)]] == old
        assert all(one.default is not one.empty for one in now[len(old) :])


def test_the_farm_and_the_plugins_settings(then):
    ender, icing, scope = read_farm(Path("farm.toml")).specs
    assert (ender.printer, ender.action, ender.hold) == ("moonraker+http://127.0.0.1:9", "pause", 45)
    assert (ender.ignore, icing.api_key, icing.is_food) == (((0, 0, 0.1, 1),), "KEY", True)
    assert Path(scope.source).samefile("slides") and scope.data.samefile("data/scope")
    stored = options.Options(then["plugin"])
    assert (stored.is_tested, stored.spec.action, stored.spec.is_food, stored.spec.hold) == (True, "pause", True, 45)


def test_a_taught_model_scores_as_it_did_and_keeps_its_examples(then, monkeypatch):
    monkeypatch.delenv("EDGEINFER_SECOND_LOOK")
    taught = edgeinfer.load("taught.eim")
    scores = {name: taught.predict(read_image(Path(name))).scores["defect"] for name in then["scores"]}
    assert len(scores) >= 2 and scores == pytest.approx(then["scores"], abs=0.005)
    assert [example.label for example in examples_in(taught.file)] == ["ok", "ok", "defect", "defect"]


def test_the_history_keeps_its_alert_pictures_feedback_and_unsent_message(then):
    history = History(Path("data/ender/history.sqlite"), events := Events())
    [alert], [old] = history.alerts(), then["alerts"]
    assert alert.items() >= old.items() and alert["feedback"] == "real_failure"
    assert [[len(jpeg) for jpeg in (history.picture(old["id"]), *history.frames(old["id"]))]] == then["sizes"]
    assert (history.count_unsent(), events.problems) == (1, {})


def test_a_watch_learns_again_from_the_feedback(then, model):
    with closing(Rig(model, Path("data/ender").absolute())) as rig:
        assert f"learned from {len(then['sizes'][0]) - 1} frames" in rig.last("taught")["reason"]


def rows(table):
    return list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))


def test_a_lab_goes_on_with_its_model_its_ledger_and_its_csv(then, cli):
    scope = read_farm(Path("farm.toml")).specs[-1]
    ledger, [table] = Ledger(scope.data / "ledger.sqlite"), scope.data.glob("*.csv")
    assert [ledger.result(1), ledger.result(2)] == then["results"] and len(ledger.stamps()) == 2
    for old in then["results"]:
        now = edgeinfer.load(scope.model_name).predict(read_image(Path("slides", old["source"])))
        assert now.scores == pytest.approx(old["scores"], abs=0.05)
    before = rows(table)
    Path("slides/new.jpg").write_bytes(Path("ok/00.jpg").read_bytes())
    outcome = cli("watch", "slides", "--model", scope.model_name, "--data", scope.data, "--once", "--json")
    assert [result["source"] for result in outcome.events("result")] == ["new.jpg"]
    *kept, added = rows(table)
    assert added["source"] == "new.jpg" and len(kept) == 2
    assert all(old.items() <= now.items() for old, now in zip(before, kept, strict=True))


@since_the_second
def test_the_reviews(then):
    scope = read_farm(Path("farm.toml")).specs[-1]
    reviews = Reviews(ResultRecorder(Analyser(edgeinfer.load("pcam"), None, None), scope, Events()), "", scope.data)
    assert reviews.decided() == then["reviews"]
    [review] = then["reviews"].values()
    assert review["label"] == "tumour" and read_image(reviews.folder / review["files"][0]).shape == (96, 96, 3)


@since_the_second
def test_a_held_pause_is_still_ours_and_its_print_is_carried_on(then, model):
    stored = json.loads(Path("data/ender/pause.json").read_text())
    [file] = Path().glob("data/ender/prints/*/record.json")
    old, printer = json.loads(file.read_text()), MockPrinter()
    printer.state, status = PAUSED, printer.status
    printer.status = lambda: replace(status(), job=stored["job"], file=old["file"], elapsed=1000)
    with closing(Rig(model, Path("data/ender").absolute(), printer)) as rig:
        assert (rig.snapshot().pause.alert, rig.snapshot().pause.holds) == (then["alerts"][0]["id"], True)
        record = rig.watch.records.one(old["id"])
        began = datetime.fromisoformat(record["began"]).timestamp() if old["version"] > 1 else record["began"]
        assert (record["file"], began) == (old["file"], pytest.approx(old["began"], abs=0.001))
        assert record["points"][: len(old["points"])] == old["points"] != []
        lead_up = rig.watch.records.lead_up(then["alerts"][0]["id"])
        assert len(record["frames"]) + len(lead_up) == len(list(file.parent.glob("*.jpg"))) > 0
        printer.state = PRINTING
        rig.last("resumed")
        rig.settle()
        assert printer.restored == [stored["notes"]]


@since_the_second
def test_a_marked_print_and_its_lesson(then, model):
    assert (frames := len(examples_in(ModelFile.open("data/icing/lesson.eim")))) >= 2
    with closing(Rig(model, Path("data/icing").absolute())) as rig:
        assert "good" in [one["outcome"] for one in rig.watch.records.listing()]
        assert f"learned from {frames} frames" in rig.last("taught")["reason"]


@since_the_second
def test_a_learned_job_and_a_recording(then):
    job, [recording] = open_job(Path("star.job")), Path("recorded").iterdir()
    assert (job.doubt, job.files, len(job.pictures)) == (None, ("star.gcode",), then["job_pictures"])
    assert len(read_footage(recording, 10).shots) == 2
