import numpy as np
import pytest
from edgeinfer_export.datasets import read_prints, read_stills, train_and_dev
from edgeinfer_export.evaluation.metrics import auc, estimate, measure

from edgeinfer import EdgeinferError
from tests.support.footage import write_frames


def test_metrics_match_a_published_table():
    truth = np.array([True] * 27 + [False] * 199)
    found = measure(truth, np.array([0.9] * 25 + [0.1] * 201))
    assert [round(found[name], 3) for name in ("precision", "recall", "accuracy", "f1")] == [1, 0.926, 0.991, 0.962]


@pytest.mark.parametrize("seed", range(10))
def test_auc_counts_pairs(seed):
    rng = np.random.default_rng(seed)
    truth, scores = rng.random(40) < 0.4, rng.integers(0, 6, 40) / 5
    assert auc(truth, scores) == pytest.approx(
        np.mean([(p > n) + (p == n) / 2 for p in scores[truth] for n in scores[~truth]])
    )


def test_repeating_a_prints_frames_does_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    truth, scores, groups = rng.random(12) < 0.5, rng.random(12), np.arange(12)
    once = estimate(truth, scores, groups)["accuracy"]
    assert once.low < once.value < once.high
    assert estimate(*(np.repeat(column, 20) for column in (truth, scores, groups)))["accuracy"] == once
    assert estimate(truth, scores, groups % 2)["accuracy"].low is None


def test_a_users_folders_give_figures_and_one_report(cli, footage, tmp_path):
    source = tmp_path / "data/<b>mine $x^$"
    write_frames(source / "OK/monday", footage.healthy[::3] + footage.failed[:1] + [b"broken"])
    write_frames(source / "defect/tuesday", footage.failed[-5:])
    healthy, failed = write_frames(tmp_path / "good", footage.healthy), write_frames(tmp_path / "bad", footage.jpegs)
    prints = ["--healthy", healthy, "--failed", failed, footage.onset, "--failed", failed, 55, "--frame-seconds", 60]
    result = cli("eval", tmp_path / "data", *prints, "-o", tmp_path / "report.html", "--json")
    stills, good, caught, too_early, total = result.objects
    assert (stills["ok"], stills["defect"], stills["recall"]["value"]) == (11, 5, 1)
    assert stills["precision"]["value"] == pytest.approx(5 / 6)
    assert (good["false_pauses"], caught["delay_seconds"]) == ([], 60 * (caught["caught_at"] - footage.onset))
    assert too_early["false_pauses"][0] == caught["caught_at"]
    assert total["false_pauses_per_hour"] == pytest.approx(len(too_early["false_pauses"]) / ((30 + 30 + 55) / 60))
    page = (tmp_path / "report.html").read_text()
    assert (page.count("data:image/png"), page.count("data:image/jpeg")) == (2, 1)
    assert "<b>" not in page
    assert "frame11.jpg: not an image" in page


CLEAN = "path,label,group\nf/frame0.jpg,ok,a\nf/frame1.jpg,defect,b\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("/", "\\"),
        "My prints,,\n\n" + CLEAN.replace("path,label", "Path,LABEL").replace("ok", "OK") + ",,\n\n",
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    write_frames(tmp_path / "f", [b"", b""])
    (tmp_path / "manifest.csv").write_bytes(text.encode())
    assert [(s.path.name, s.defect, s.group) for s in read_stills(tmp_path)] == [
        ("frame0.jpg", False, "a"),
        ("frame1.jpg", True, "b"),
    ]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (CLEAN.replace("defect", "bad").encode(), "line 3: label is 'bad'"),
        (CLEAN.replace("frame1", "frame9").encode(), "line 3: there is no f/frame9.jpg"),
        (CLEAN.replace("label", "kind").encode(), "columns path and label"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_a_manifests_fault_is_named(tmp_path, data, words):
    write_frames(tmp_path / "f", [b"", b""])
    (tmp_path / "manifest.csv").write_bytes(data)
    with pytest.raises(EdgeinferError, match=words):
        read_stills(tmp_path)


def test_numbers_in_a_list_of_prints(tmp_path):
    listing = tmp_path / "sequences.csv"
    listing.write_text("path;outcome;Onset Frame;seconds_per_frame\n.;defect;58.0;29,8\n")
    assert [(whole.onset_frame, whole.seconds_per_frame) for whole in read_prints(listing)] == [(58, 29.8)]
    listing.write_text("path;outcome;onset_frame\n.;defect;1,200\n")
    with pytest.raises(EdgeinferError, match="line 2: onset_frame is '1,200'"):
        read_prints(listing)


def test_a_print_is_never_on_both_sides_of_a_split(tmp_path):
    for number in range(6):
        for label in ("ok", "defect"):
            write_frames(tmp_path / label / f"print{number}", [b""] * 3)
    train, dev = train_and_dev(read_stills(tmp_path))
    assert len(train) + len(dev) == 36
    assert not {still.group for still in train} & {still.group for still in dev}
