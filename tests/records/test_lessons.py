import json
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.records import folders
from edgeinfer.teach.feedback import Feedback
from edgeinfer.teach.lessons import Lessons

RELEASED = Path(__file__).parents[3] / "shared/released/c22fe45/data/bravo"


@pytest.fixture
def lessons(pi):
    return Lessons(pi.folder, pi.history, pi.events)


def taught(pi, lessons, room=300):
    lessons.learn(pi.records.marked(), room)
    return Counter(example.label for example in lessons.examples())


def good_print(pi, frames):
    pi.records.mark(identity := pi.print(frames), "good", None)
    return identity


def test_a_removed_print_keeps_its_lesson_and_one_that_is_still_there_follows_its_mark(pi, lessons, monkeypatch):
    monkeypatch.setattr(folders, "MOST_PRINTS", 1)
    good_print(pi, 2)
    assert taught(pi, lessons) == {"ok": 2}
    second = good_print(pi, 3)
    assert (len(pi.records.listing()), taught(pi, lessons)) == (1, {"ok": 5})
    pi.records.mark(second, "failed", pi.records.one(second)["frames"][0]["name"])
    assert taught(pi, lessons) == {"ok": 2, "defect": 3}
    pi.records.mark(second, None, None)
    assert taught(pi, lessons) == {"ok": 2}


def test_a_mark_that_was_taken_back_before_the_print_was_removed_is_not_taught(pi, lessons, monkeypatch):
    monkeypatch.setattr(folders, "MOST_PRINTS", 1)
    first = good_print(pi, 2)
    taught(pi, lessons)
    pi.records.mark(first, None, None)
    good_print(pi, 3)
    assert taught(pi, lessons) == {"ok": 3}


def test_removed_prints_never_crowd_out_a_new_one(pi, lessons, monkeypatch):
    monkeypatch.setattr(folders, "MOST_PRINTS", 1)
    for _ in range(8):
        good_print(pi, 3)
        assert taught(pi, lessons, room=6).total() <= 6
        manifest = json.loads(zipfile.ZipFile(pi.folder / "lesson.eim").read("manifest.json"))
        assert manifest["taught"]["examples"][-1]["print"] == pi.records.marked()[0][0].name


@pytest.mark.skipif(not RELEASED.is_dir(), reason="needs the released files")
@pytest.mark.parametrize("print_is", ["marked", "unmarked", "removed"])
def test_a_released_lesson_follows_its_print_too(pi, lessons, print_is):
    shutil.copy(RELEASED / "lesson.eim", pi.folder)
    if print_is != "removed":
        shutil.copytree(RELEASED / "prints", pi.folder / "prints")
    if print_is == "unmarked":
        pi.records.mark(pi.start().latest()["id"], None, None)
    before = len(lessons.examples())
    good_print(pi, 2)
    assert before > 0
    assert taught(pi, lessons) == taught(pi, lessons) == {"ok": 2 + before * (print_is != "unmarked")}


@pytest.mark.parametrize("name", ["lesson.eim", "lesson-before.eim"])
@pytest.mark.parametrize("then", ["teach", "undo"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:900] + bytes(900) + data[1800:]])
def test_a_damaged_lesson_is_set_aside_and_teaching_goes_on(pi, lessons, name, then, damage):
    for _ in range(2):
        good_print(pi, 1)
        taught(pi, lessons)
    file = pi.folder / name
    file.write_bytes(damaged := damage(file.read_bytes()))
    good_print(pi, 1)
    if then == "undo":
        lessons.undo()
        assert len(lessons.examples()) == (name == "lesson.eim")
    assert taught(pi, lessons) == {"ok": 3}
    assert (pi.folder / f"{name}.damaged").read_bytes() == damaged
    assert [event["part"] for event in pi.told if "set aside" in event.get("reason", "")] == ["lesson file"]


@pytest.mark.parametrize("name", ["lesson.eim", "lesson-before.eim"])
def test_a_later_releases_lesson_is_refused_and_left_alone(pi, lessons, name):
    with zipfile.ZipFile(file := pi.folder / name, "w") as archive:
        archive.writestr("manifest.json", '{"format": "edgeinfer-model", "version": 99}')
    before = file.read_bytes()
    good_print(pi, 1)
    for change in (lambda: taught(pi, lessons), lessons.undo):
        with pytest.raises(EdgeinferError, match="upgrade edgeinfer"):
            change()
    assert (file.read_bytes(), list(pi.folder.glob("lesson*"))) == (before, [file])


def test_a_lesson_outlives_its_print_and_a_restart_and_undo_goes_back_one(pi, model):
    def started():
        (feedback := Feedback(model, pi.history, pi.folder, pi.events, lambda *_: None)).recall()
        return feedback

    def frames_taught():
        report = wait_for("it", lambda: (now := feedback.report())["progress"] is None and now)
        return report["results"] and report["results"]["ok"]

    feedback = started()
    for expected in (1, 2):
        good_print(pi, 1)
        feedback.teach_from_prints(pi.records.marked())
        assert frames_taught() == expected
        shutil.rmtree(pi.folder / "prints")
    feedback = started()
    assert frames_taught() == 2
    for expected in (1, None):
        feedback.undo_prints()
        assert frames_taught() == expected
