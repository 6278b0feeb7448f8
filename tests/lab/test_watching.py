"""A lab watch on a folder that an instrument writes into."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import wait_for
from PIL import Image

from edgeinfer import EdgeinferError
from edgeinfer.lab import arrivals, ledger, recorder, results_csv
from edgeinfer.lab.results_csv import ResultsCsv
from edgeinfer.sources.images import encode_jpeg
from tests.support.process import Watching
from tests.support.specimens import fundus, patch, vessel_map


def picture(seed, side=96):
    return patch(seed % 2, np.random.default_rng(seed), side)


def rows(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


@pytest.fixture
def scope(tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "SETTLE_SECONDS", 0.01)
    (tmp_path / "scope").mkdir()
    return tmp_path / "scope"


@pytest.fixture
def once(cli, scope, tmp_path):
    return lambda *more: cli("watch", scope, "--model", "pcam", "--csv", tmp_path / "r.csv", "--once", "--json", *more)


def test_each_image_counts_once_with_an_id_that_is_the_same_anywhere(once, scope, tmp_path, cli):
    first, second = Image.fromarray(picture(0)), Image.fromarray(picture(1))
    first.save(scope / "stack.tif")
    second.save(scope / "=cmd|é,\n.jpg")
    ids = [event["id"] for event in once().events("result")]
    (scope / "stack.tif").touch()
    assert (len(ids), once().events("result")) == (2, [])
    first.save(scope / "stack.tif", save_all=True, append_images=[second.copy()])
    [added] = once().events("result")
    assert [(row["id"], row["source"], row["page"]) for row in rows(tmp_path / "r.csv")] == [
        (ids[0], "'=cmd|é,\\n.jpg", ""),
        (ids[1], "stack.tif", ""),
        (added["id"], "stack.tif", "2"),
    ]
    copy = shutil.copytree(scope, tmp_path / "copy")
    again = cli("watch", copy, "--model", "pcam", "--name", "other", "--once", "--json")
    assert [event["id"] for event in again.events("result")] == [*ids, added["id"]]


def test_a_half_written_file_waits_and_then_gives_one_result(scope, tmp_path, mosquitto):
    subscriber, jpeg = mosquitto.start().subscriber(), encode_jpeg(picture(1, 160))
    (scope / "a.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    Image.fromarray(picture(0)).save(scope / "b.png")
    with Watching(scope, "--model", "pcam", "--mqtt", mosquitto.url, "--csv", tmp_path / "r.csv") as watch:
        assert watch.wait("result")["source"] == "b.png"
        (scope / "a.jpg").write_bytes(jpeg)
        assert watch.wait("result", 2)["figures"]["tiles"] == 25
        wait_for("the heat map", lambda: subscriber.payloads("edgeinfer/lab/image"))
    assert list(map(json.loads, subscriber.payloads("edgeinfer/lab/result"))) == watch.named("result")
    assert [row["error"] for row in rows(tmp_path / "r.csv")] == ["", ""]


def test_a_broken_file_is_reported_once_and_judged_when_mended(once, scope):
    (scope / "a.png").write_text("oops")
    result = once()
    assert (result.status, result.events("result")[0]["error"], once().objects) == (1, "not an image", [])
    Image.fromarray(picture(0)).save(scope / "a.png")
    assert "label" in once().events("result")[0]


def test_results_wait_for_the_broker_across_a_restart(once, scope, mosquitto):
    for number in range(30):
        Image.fromarray(picture(number)).save(scope / f"{number}.png")
    first = once("--mqtt", mosquitto.url)
    assert "30 results have not reached" in first.err
    subscriber = mosquitto.start().subscriber()
    assert once("--mqtt", mosquitto.url).err == ""
    wait_for("the goodbye", lambda: b"offline" in subscriber.payloads("/availability"))
    assert list(map(json.loads, subscriber.payloads("/result"))) == first.events("result")


def test_a_row_cut_at_any_byte_is_completed_and_never_repeated(tmp_path):
    path, results = tmp_path / "r.csv", [{"id": "r1", "source": "é"}, {"id": "r2", "source": 'a "b"'}]
    for result in results:
        before = path.read_bytes() if path.exists() else b""
        ResultsCsv(path, ["id", "source"]).append(result)
        whole = path.read_bytes()
        for cut in range(len(before), len(whole) + 1):
            path.write_bytes(whole[:cut])
            ResultsCsv(path, ["id", "source"]).append(result)
            assert path.read_bytes() == whole
    path.write_text('"id","source"\nr1,é')  # as another program saves it
    ResultsCsv(path, ["id", "source"]).append(results[1])
    assert rows(path) == results


def test_another_csv_is_left_alone(once, tmp_path):
    (tmp_path / "r.csv").write_text("patient,age\n")
    assert once().failed_with("has other columns")
    assert (tmp_path / "r.csv").read_text() == "patient,age\n"


def test_own_pictures_are_capped_and_never_judged(once, scope, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_PICTURES", 2)
    for number in range(4):
        Image.fromarray(picture(number, 128)).save(scope / f"{number}.png")
    once("--data", tmp_path / "data")
    assert len(list((tmp_path / "data/pictures").iterdir())) == 2
    counts = [len(once("--pictures", scope / "maps").events("result")) for _ in range(2)]
    assert (counts, len(list((scope / "maps").iterdir()))) == ([4, 0], 4)


def test_a_camera_gives_a_segmenters_figures(cli, segmenter, tmp_path):
    camera = SnapshotServer(lambda: encode_jpeg(fundus(vessel_map(1, 96)), quality=98))
    command = ["watch", camera.url, "--model", segmenter, "--once", "--json", "--csv", tmp_path / "r.csv"]
    [result], frozen = cli(*command).events("result"), cli(*command).events("result")
    camera.close()
    assert int(rows(tmp_path / "r.csv")[0]["artery_pixels"]) == result["figures"]["artery_pixels"] > 0
    assert frozen == []


def test_a_full_csv_is_set_aside_with_each_row_in_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(results_csv, "MAX_BYTES", 30)
    for number in range(9):
        for _ in range(2):  # as after a kill
            ResultsCsv(tmp_path / "r.csv", ["id", "source"]).append({"id": f"r{number}", "source": "a.png"})
    files = [rows(path) for path in tmp_path.glob("r*.csv")]
    assert (len(files), sorted(row["id"] for file in files for row in file)) == (5, [f"r{n}" for n in range(9)])


def test_the_ledger_forgets_files_that_are_gone_and_holds_only_so_many_rows_back(once, scope, tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_VANISHED", 1)
    for number in range(3):
        Image.fromarray(picture(number)).save(path := scope / f"{number}.png")
        once("--data", tmp_path / "data")
        path.unlink()
    kept = ledger.Ledger(tmp_path / "data/ledger.sqlite")
    assert len(kept.stamps()) == 1
    monkeypatch.setattr(ledger, "MAX_UNWRITTEN", 1)
    kept.add({"id": "a"}, publish=False)
    with pytest.raises(EdgeinferError, match="wait for the CSV"):
        kept.add({"id": "b"}, publish=False)
