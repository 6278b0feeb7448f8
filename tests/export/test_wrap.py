import warnings

import numpy as np
import pytest
import torch
from torch import nn

import edgeinfer


def exported(path, network, shape=(1, 3, 24, 32), opset=17):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), torch.zeros(shape), path, opset_version=opset, dynamo=False)
    return path


def classifier(outputs, *ending):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.Hardswish(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, outputs), *ending
    )


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize(("ending", "opset"), [([], 17), ([nn.Softmax(1)], 11)])
def test_a_wrapped_classifier_gives_pytorchs_scores(cli, tmp_path, monkeypatch, backend, ending, opset):
    graph = exported(tmp_path / "mine.onnx", classifier(3, *ending), opset=opset)
    assert (
        cli(
            "wrap",
            graph,
            "-o",
            tmp_path / "mine.eim",
            "--labels",
            "a,b",
            "c",
            "--mean",
            0.5,
            "--std",
            0.1,
            0.2,
            0.3,
            "--bgr",
        ).status
        == 0
    )
    monkeypatch.setenv("EDGEINFER_BACKEND", backend)
    rgb = np.random.default_rng(0).integers(0, (60, 160, 256), (24, 32, 3), np.uint8)
    image = torch.tensor((rgb[..., ::-1] / 255 - 0.5) / (0.1, 0.2, 0.3)).float().permute(2, 0, 1)[None]
    model = edgeinfer.load(tmp_path / "mine.eim")
    assert list(model.predict(rgb).scores.values()) == pytest.approx(
        classifier(3)(image).softmax(1)[0].tolist(), abs=1e-5
    )
    assert not model.may_pause


def test_one_output_is_the_second_labels_score(cli, tmp_path):
    network = classifier(1, nn.Sigmoid())
    cli("wrap", exported(tmp_path / "one.onnx", network), "-o", tmp_path / "one.eim", "--labels", "ok", "defect")
    scores = edgeinfer.load(tmp_path / "one.eim").predict(np.zeros((5, 5, 3), np.uint8)).scores
    assert scores["defect"] == pytest.approx(network(torch.zeros(1, 3, 24, 32)).item(), abs=1e-5)


@pytest.mark.parametrize(
    ("network", "words"),
    [(classifier(2, nn.Softplus()), "lacks the operator Softplus"), (classifier(5), "5 scores for 2 labels")],
)
def test_what_would_not_run_is_refused(cli, tmp_path, network, words):
    assert cli(
        "wrap", exported(tmp_path / "a.onnx", network), "-o", tmp_path / "a.eim", "--labels", "x", "y"
    ).failed_with(words)
    assert not (tmp_path / "a.eim").exists()


def test_what_is_not_onnx_is_refused(cli, tmp_path):
    assert cli("wrap", __file__, "-o", tmp_path / "a.eim", "--labels", "x", "y").failed_with("not an ONNX file")
