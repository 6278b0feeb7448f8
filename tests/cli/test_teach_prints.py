"""`teach` and `eval` with an owner's whole prints."""

import pytest
from PIL import Image

from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.sources.images import decode
from edgeinfer.teach.teaching import as_example, examples_in
from tests.support.footage import write_frames


@pytest.fixture
def failed(footage, tmp_path):
    """Its onset is 6."""
    return write_frames(tmp_path / "failed", footage.healthy[-6:] + footage.failed[-3:])


def test_the_onset_divides_a_print_and_eval_knows_it_under_any_name(cli, footage, failed, tmp_path):
    first, *others = (Image.fromarray(rgb) for rgb in footage.frames[10:14])
    first.save(gif := tmp_path / "good.gif", save_all=True, append_images=others)
    [lesson] = cli("teach", "--healthy", gif, "--failed", failed, 6, "-o", tmp_path / "mine.eim", "--json").objects
    assert (lesson["ok"], lesson["defect"]) == (4 + 3, 3)  # the three before the onset may already show it
    defects = {one.jpeg for one in examples_in(ModelFile.open(tmp_path / "mine.eim")) if one.label == "defect"}
    assert defects == {as_example(decode(jpeg), "defect").jpeg for jpeg in footage.failed[-3:]}

    prints = ["--healthy", gif, write_frames(tmp_path / "new", footage.healthy[15:18])]
    prints += ["--failed", failed.rename(tmp_path / "renamed"), 6]
    result = cli("eval", *prints, "--model", tmp_path / "mine.eim", "-o", tmp_path / "report.html", "--json")
    assert [one["taught"] for one in result.objects[:3]] == [True, False, True]
    assert "renamed was also taught" in result.err
    assert "renamed was also taught" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--failed failed 9", "its last frame is 8"),
        ("--failed failed six", "give a frame's number"),
        ("--failed failed 6 --healthy failed", "given twice"),
        ("--healthy nowhere", "there is no nowhere"),
        ("--healthy .", "several folders"),
        ("--job failed", "at least 15"),
        ("--job failed --healthy failed", "good runs alone"),
        ("--file star.gcode", "--job"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(cli, footage, failed, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    write_frames(tmp_path / "other", footage.healthy[:1])
    assert cli("teach", *arguments.split(), "-o", "out").failed_with(words)
    assert not (tmp_path / "out").exists()
