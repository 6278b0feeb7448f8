import pytest
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.scene import Print

import edgeinfer
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.sources.images import decode, encode_jpeg
from edgeinfer.teach.teaching import examples_in, untaught
from tests.support.footage import write_frames


@pytest.fixture(scope="module")
def paste():
    """A rendered smear of paste, which the filament model was never shown."""
    scene = Print(FIRST_UNSEEN_SEED + 11, "paste", "smear", growth=0.05)
    frames = [encode_jpeg(scene.webcam_frame(step / 44)) for step in (*range(2, 22), *range(24, 44))]
    return frames[:20], frames[20:]


def errors(model, ok, defect):
    return sum(
        model.predict(decode(jpeg)).label != label
        for label, jpegs in (("ok", ok), ("defect", defect))
        for jpeg in jpegs
    )


def teach(cli, folder, ok, defect, *options):
    given = [
        part
        for flag, jpegs in (("ok", ok), ("defect", defect))
        if jpegs
        for part in (f"--{flag}", write_frames(folder / flag, jpegs))
    ]
    return cli("teach", *given, "-o", folder / "taught.eim", "--json", *options)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_twenty_frames_halve_the_errors_on_the_others(cli, model, paste, footage, tmp_path, monkeypatch, backend):
    monkeypatch.setenv("EDGEINFER_BACKEND", backend)
    ok, defect = paste
    [lesson] = teach(cli, tmp_path, ok[::2], defect[::2]).objects
    taught = edgeinfer.load(tmp_path / "taught.eim")
    assert (lesson["validated"], taught.may_pause) == (True, True)
    assert 2 * errors(taught, ok[1::2], defect[1::2]) < errors(model, ok[1::2], defect[1::2])
    assert errors(taught, footage.healthy[::3], footage.failed[::3]) == 0


def test_too_few_frames_can_only_warn_until_taught_again(cli, model, paste, tmp_path):
    ok, defect = paste
    [lesson] = teach(cli, tmp_path / "first", ok[:8:2] * 3, defect[:8:2]).objects
    first = tmp_path / "first/taught.eim"
    assert (lesson["validated"], lesson["ok"], edgeinfer.load(first).may_pause) == (False, 4, False)
    [lesson] = teach(cli, tmp_path / "second", ok[8::2], defect[8::2], "--model", first).objects
    assert (lesson["validated"], lesson["ok"], lesson["defect"]) == (True, 10, 10)
    assert untaught(ModelFile.open(tmp_path / "second/taught.eim")).manifest == model.file.manifest | {"version": 1}


def test_examples_move_to_a_new_base_model(cli, paste, tmp_path):
    teach(cli, tmp_path, paste[0][:3], paste[1][:3])
    assert (
        cli(
            "teach", "--examples-from", tmp_path / "taught.eim", "--model", "con4vit-food", "-o", tmp_path / "new.eim"
        ).status
        == 0
    )
    new = ModelFile.open(tmp_path / "new.eim")
    assert examples_in(new) == examples_in(ModelFile.open(tmp_path / "taught.eim"))
    assert new.members["stage0.onnx"] == ModelFile.open("con4vit-food").members["stage0.onnx"]


def test_earlier_examples_are_never_overwritten(cli, paste, tmp_path):
    teach(cli, tmp_path, paste[0][:2], [])
    more = write_frames(tmp_path / "more", paste[0][2:4])
    assert cli("teach", "--ok", more, "-o", tmp_path / "taught.eim").failed_with("would be lost")
    assert cli("teach", "--ok", more, "-o", more / "frame0.jpg").failed_with("not a model file")


def test_one_picture_with_both_labels_is_named(cli, paste, tmp_path):
    assert teach(cli, tmp_path, paste[0][:2], paste[0][1:3]).failed_with("frame1.jpg is given as ok")


def test_labels_that_mean_nothing_are_not_validated(cli, footage, tmp_path):
    [lesson] = teach(cli, tmp_path, footage.healthy[::2], footage.healthy[1::2]).objects
    assert not lesson["validated"]
