"""The shipped model on real dev data, where that lies beside the checkout."""

import pytest

from tests.support.programs import ROOT

DATA = ROOT.parent / "shared/data/prints"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="the real data is not here")


def test_pooled_auc(cli, tmp_path):
    sources = ["snu_web", "yt_grey", "honeycomb", "hiltes_own"]
    assert (
        cli("eval", DATA, "--source", *sources, "--json", "-o", tmp_path / "r.html").objects[-1]["auc"]["value"] >= 0.98
    )


def test_whole_prints(cli, tmp_path):
    *prints, total = cli("eval", "--prints", DATA / "sequences.csv", "--json", "-o", tmp_path / "r.html").objects
    assert (total["healthy_prints"], total["false_pauses"]) == (14, 0)
    assert [0 <= one["delay_frames"] <= 10 for one in prints if one["print"] == "honeycomb"] == [True]
