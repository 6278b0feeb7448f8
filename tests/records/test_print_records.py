import io
import itertools
import json
import random
import shutil
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgeinfer import EdgeinferError
from edgeinfer.printers.base import CANCELLED, FINISHED, LOST, PAUSED, PRINTING, PrinterStatus
from edgeinfer.records import folders
from edgeinfer.records.record import MOST_POINTS, VERSION, PrintRecord, parse_record
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Orientation

RELEASED = Path(__file__).parents[3] / "shared/released/c22fe45/data"


def pauses(record):
    return [(one["by"], one["length"], one["answer"], one["answered_by"]) for one in record["pauses"]]


@pytest.mark.parametrize("seed", range(5))
def test_a_record_stays_small_and_loses_neither_its_peak_nor_its_blind_time(seed):
    rng, record = random.Random(seed), PrintRecord("", "", "", 0.0)
    scores = [None if rng.random() < seed / 5 else rng.random() for _ in range(8000)]
    for at, score in enumerate(scores):
        record.add(2 * at, score)
    assert len(record.points) <= MOST_POINTS
    assert max(score or 0 for _, score in record.points) == max(score or 0 for score in scores)
    assert record.blind == 2 * sum(None in pair for pair in itertools.pairwise(scores))
    assert any(score is None for _, score in record.points) == (None in scores)
    assert parse_record(record.stored()) == record


@pytest.mark.parametrize("settings", [{}, {"data": None}, {"keep_prints": 0}])
def test_a_record_says_how_the_print_ended_and_who_answered_each_pause(pi, settings):
    records, identity = pi.start(notify_prints=True, **settings), pi.begin()
    pi.show(3, alert="a")
    records.resumed(None)
    records.paused(None)
    pi.wait(5)
    records.paused("edgeinfer")
    pi.wait(595)
    records.skipped("<b>left")
    records.resumed("owner")
    pi.show(2)
    records.paused("runout")
    pi.wait(60)
    records.end(CANCELLED, "owner")
    record = (records if settings else pi.start()).one(identity)
    assert pauses(record) == [("edgeinfer", 600, "resumed", "owner"), ("runout", 60, CANCELLED, "owner")]
    assert (record["ending"], record["ended_by"]) == (CANCELLED, "owner")
    assert record["skipped"] == [{"part": "<b>left", "seconds": 20}]
    assert [event["event"] for event in pi.told] == ["print_watched", "print_ended"]
    assert {"ending": CANCELLED, "watched": 40, "alerts": 1}.items() <= pi.told[-1].items()
    assert (pi.folder / "prints").exists() == (not settings)


@pytest.mark.parametrize("printer_counts", [True, False])
def test_a_record_outlives_a_restart_with_the_time_away_as_a_gap(pi, printer_counts):
    identity = pi.begin(elapsed=0 if printer_counts else None)
    pi.show(5)
    pi.records.close(30)
    pi.wait(0 if printer_counts else 600)
    pi.start()
    assert pi.begin(elapsed=600 if printer_counts else None, goes_on=True) == identity
    pi.show(3)
    record = pi.start().one(identity)
    assert (record["watched"], record["blind"], len(record["frames"])) == (60, 600, 8)
    assert [score is None for _, score in record["points"]] == [False] * 5 + [True] + [False] * 3


def test_a_restart_in_a_pause_leaves_one_pause_and_no_blind_time(pi):
    pi.begin()
    pi.show(2)
    pi.records.paused(None)
    pi.wait(100)
    pi.records.close(30)
    pi.wait(200)
    records = pi.start()
    pi.begin(PAUSED, goes_on=True)
    records.paused("edgeinfer")
    records.resumed(None)
    assert (pauses(records.latest()), records.latest()["blind"]) == ([("edgeinfer", 300, "resumed", None)], 0)


def test_a_print_that_ended_while_the_watch_was_away_is_closed(pi):
    first = pi.begin()
    pi.records.paused("edgeinfer")
    pi.start().end(LOST, None)
    pi.records.end(FINISHED, None)
    second = pi.begin()
    pi.start()
    third = pi.begin()
    rows = [(row["id"], row["has_ended"], row["ending"]) for row in pi.start().listing()]
    assert rows == [(third, False, None), (second, True, None), (first, True, LOST)]
    assert pauses(pi.records.one(first)) == [("edgeinfer", 0, LOST, None)]


def test_the_last_day_is_counted_across_a_restart_and_older_records_are_not_read(pi, monkeypatch):
    for ending, hours in ((FINISHED, 0), (FINISHED, 0), (FINISHED, 25), (LOST, 2), (CANCELLED, 0)):
        pi.print(1, ending)
        pi.wait(3600 * hours)
    pi.begin()
    pi.show(1, alert="a")
    pi.records.paused(None)
    counts = {"prints": 3, "finished": 0, "cancelled": 1, "lost": 1, "alerts": 1, "pauses": 1}
    assert pi.records.last_day() == counts
    pi.reboot(pi.date + 60)
    read = []
    monkeypatch.setattr(folders, "parse_record", lambda data: read.append(1) or parse_record(data))
    assert (pi.start().last_day(), len(read)) == (counts, 4)
    pi.wait(23 * 3600)
    assert pi.records.last_day() == counts | {"prints": 2, "lost": 0}


def test_nothing_waits_for_a_stuck_disk_and_the_ending_is_written_afterwards(pi, monkeypatch):
    freed, write = threading.Event(), folders.write_atomically
    monkeypatch.setattr(folders, "write_atomically", lambda *what: (freed.wait(30), write(*what)))
    first = pi.begin()
    pi.records.end(LOST, None)
    pi.begin()
    for at in range(100):
        pi.records.see(10 * at, 0.9, str(at), Frame(np.zeros((8, 8, 3), np.uint8)), Orientation())
    assert (pi.records.last_day()["alerts"], pi.records.flush(0)) == (100, False)
    freed.set()
    assert pi.start().one(first)["ending"] == LOST


def test_old_prints_make_room_and_marked_ones_go_last(pi):
    pi.start(keep_prints=0.05)
    made = [pi.print()]
    pi.records.mark(made[0], "good", None)
    made += [pi.print() for _ in range(6)]
    kept = {row["id"] for row in pi.records.listing()}
    assert ({made[0], made[-1]} <= kept, made[1] in kept) == (True, False)
    assert sum(file.stat().st_size for file in pi.folder.glob("prints/*/*")) < 0.051e6


def test_a_long_prints_frames_are_thinned_and_its_onset_stays(pi, monkeypatch):
    monkeypatch.setattr(folders, "MOST_FRAMES", 8)
    identity = pi.begin()
    pi.show(2)
    onset = pi.records.one(identity)["frames"][1]
    pi.records.mark(identity, "failed", onset["name"])
    pi.show(36)
    record = pi.records.one(identity)
    times = [frame["seconds"] for frame in record["frames"]]
    assert (len(times) <= 9, times[0], times[-1] > 280, record["frames"][record["onset"]]) == (True, 0, True, onset)


def test_the_minutes_before_an_alert_outlive_a_restart_and_go_with_their_print(pi, monkeypatch):
    identity = pi.begin()
    pi.show(14, 15)
    pi.show(2, 15, alert="a")
    frames = pi.start().lead_up("a")
    assert (len(frames), pi.records.lead_up("b")) == (12, [])
    kept = [pi.records.frame(identity, one["name"]) for one in pi.records.one(identity)["frames"]]
    for ours, theirs in zip((pi.records.frame(*one) for one in frames), kept[3:15], strict=True):
        one, other = (np.asarray(Image.open(io.BytesIO(jpeg)), float) for jpeg in (ours, theirs))
        assert np.abs(one - other).mean() < 10
    monkeypatch.setattr(folders, "MOST_PRINTS", 1)
    pi.print()
    assert (pi.records.lead_up("a"), len(list(pi.folder.glob("prints/*")))) == ([], 1)


def test_a_timelapse_has_every_whole_frame_even_if_the_camera_was_turned(pi):
    identity = pi.begin()
    with pytest.raises(EdgeinferError, match="no frames"):
        pi.records.timelapse(identity)
    pi.show(4)
    pi.records.see(100, 0.1, None, Frame(np.full((90, 120, 3), 200, np.uint8)), Orientation(turns=1))
    assert pi.records.flush(30)
    next(pi.folder.glob("prints/*/*-00000.jpg")).write_bytes(b"")
    gif = Image.open(io.BytesIO(pi.records.timelapse(identity)))
    assert (gif.format, gif.n_frames, gif.size) == ("GIF", 4, (120, 90))


@pytest.mark.parametrize("text", [None, "", "{", "[]", '{"version": 2}', {"seconds": "x"}, {"points": [3]}])
def test_a_damaged_record_does_not_hide_a_marked_print(pi, text):
    identity = pi.print()
    pi.records.mark(identity, "good", None)
    [file] = pi.folder.glob("prints/*/record.json")
    if text is None:
        file.unlink()
    else:
        file.write_text(text if isinstance(text, str) else json.dumps(json.loads(file.read_text()) | text))
    [row] = pi.start().listing()
    assert (row["id"], row["outcome"], row["is_damaged"], row["file"]) == (identity, "good", True, "cube.gcode")
    assert (len(pi.records.one(identity)["frames"]), pi.records.marked()) == (3, [(file.parent, None)])
    assert len(zipfile.ZipFile(io.BytesIO(pi.records.export(identity))).namelist()) == 7


def test_any_changed_record_is_either_refused_or_can_be_carried_on(pi):
    pi.begin()
    pi.show(2, alert="a")
    pi.records.paused("owner")
    pi.records.close(30)
    stored, refused = json.loads(next(pi.folder.glob("prints/*/record.json")).read_text()), 0
    odd = [None, "x", -1, 1e300, True, [], [[]], ["x"], [[1, "x"]], [{}], {}, {"a": []}, float("nan")]
    for key, value in itertools.product(stored.keys() - {"version"}, odd):
        if record := parse_record(json.dumps(stored | {key: value}).encode()):
            record.add(50, 0.5)
            record.pass_time(record.age(0))
            json.dumps(record.shown(), allow_nan=False)
        refused += record is None
    assert refused > 200


def test_a_later_releases_record_is_left_alone_and_no_other_file_is_served(pi, monkeypatch):
    identity = pi.print()
    [file] = pi.folder.glob("prints/*/record.json")
    file.write_text(newer := json.dumps({"version": VERSION + 1}))
    assert pi.start().listing() == []
    with pytest.raises(EdgeinferError, match="upgrade edgeinfer"):
        pi.records.one(identity)
    monkeypatch.setattr(folders, "MOST_PRINTS", 1)
    pi.print()
    assert file.read_text() == newer
    for arguments in ((identity, "../../history.sqlite"), (identity, "record.json"), ("../..", "a")):
        with pytest.raises(EdgeinferError, match="no longer kept"):
            pi.records.frame(*arguments)


@pytest.mark.skipif(not RELEASED.is_dir(), reason="needs the released files")
@pytest.mark.parametrize("name", ["alpha", "bravo"])
def test_a_released_record_opens_whole_and_is_carried_on(pi, name):
    shutil.copytree(RELEASED / name / "prints", pi.folder / "prints")
    [file] = pi.folder.glob("prints/*/record.json")
    stored = json.loads(file.read_text())
    record = pi.start().one(stored["id"])
    for key in ("file", "began", "joined_late", "has_ended", "seconds", "blind", "points", "alerts"):
        assert record[key] == (round(stored[key], 1) if key == "blind" else stored[key])
    assert len(record["frames"]) == len(list(file.parent.glob("*.jpg"))) > 0
    pi.records.begin(PrinterStatus(PRINTING), joined_late=True, goes_on=True)
    record = pi.start().one(stored["id"])
    assert (record["began"], record["points"][: len(stored["points"])]) == (stored["began"], stored["points"])
    assert json.loads(file.read_text())["version"] == VERSION


def test_a_record_of_release_0_2_opens_whole_and_takes_checks_scores(pi):
    stored = json.loads(
        '{"version": 2, "id": "20261230-112428-d3dc12", "file": "part.gcode", "job": "job 1", "began": 1798629869.0, '
        '"boot": "032c501c7fd4", "booted": 1798615643.7, "seen_at": 170.0, "elapsed": 170.0, "length": 160.0, '
        '"joined_late": false, "has_ended": false, "ending": null, "ended_by": null, "is_damaged": false, '
        '"seconds": 140.0, "blind": 0.0, "is_blind": false, "step": 5.0, "points": [[0.0, 0.0067], [140.0, 0.9526]], '
        '"alerts": {"d69b": 110.0}, "alarmed": [110.0], "skipped": {"Cube": 120.0}, '
        '"pauses": [{"seconds": 140.0, "by": "edgeinfer", "length": 20.0, "answer": null, "answered_by": null}]}'
    )
    record = parse_record(json.dumps(stored).encode())
    assert json.loads(record.stored()).items() >= (stored | {"version": VERSION}).items()
    record.add(142, 0.5, {"job": 0.7})
    shown = parse_record(record.stored()).shown()
    assert (shown["points"], shown["details"]) == (stored["points"], [{}, {"job": 0.7}])
