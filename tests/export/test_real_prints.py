"""The shipped model on real dev data, where that lies beside the checkout."""

import csv

import pytest
from edgeinfer_export.evaluation.replay import Replay

from edgeinfer.detect.check import Models
from edgeinfer.sources.opening import replay
from tests.support.programs import ROOT

DATA = ROOT.parent / "shared/data/prints"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="the real data is not here")


@pytest.mark.long
def test_pooled_auc(both_looks, cli, tmp_path):
    sources = ["snu_web", "yt_grey", "honeycomb", "hiltes_own"]
    assert (
        cli("eval", DATA, "--source", *sources, "--json", "-o", tmp_path / "r.html").objects[-1]["auc"]["value"] >= 0.98
    )


@pytest.mark.long
def test_whole_prints(both_looks, cli, tmp_path):
    listed = csv.DictReader((DATA / "sequences.csv").read_text().splitlines())
    healthy = [one for one in listed if (one["outcome"], one["split"]) == ("ok", "dev")]
    *prints, total = cli("eval", "--prints", DATA / "sequences.csv", "--json", "-o", tmp_path / "r.html").objects
    assert (total["healthy_prints"], total["caught"]) == (len(healthy), total["failing_prints"])
    assert [one["print"] for one in prints if one["false_pauses"]] == ["yt_ender_13"]  # it sheds a nest of strands
    assert [0 <= one["delay_frames"] <= 10 for one in prints if one["print"] == "honeycomb"] == [True]


@pytest.mark.parametrize(("name", "onset", "latest"), [("obico_tangle", 121, 129), ("honeycomb", 52, 59)])
def test_both_looks_pause_a_real_failure_early_but_not_before_it(both_looks, name, onset, latest):
    """In honeycomb, the first support falls six frames before the onset that its publisher states."""
    watch, frames = Replay(Models(both_looks)), replay(DATA / "sequences" / name, 30)
    shown = ((at, seconds, frame) for at, seconds, frame in frames if at < 2 or onset - 6 <= at <= latest)
    assert onset <= next(at for at, seconds, frame in shown if watch.see(frame, seconds) and watch.episode.is_failing)
