import warnings

import numpy as np
import pytest
import torch
from torch import nn

import edgeinfer
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.runtime.occlusion import explained
from edgeinfer.runtime.prediction import Decision
from tests.support.specimens import patch, write_classes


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


def test_what_would_not_run_is_refused(cli, tmp_path):
    outcome = cli("wrap", exported(tmp_path / "a.onnx", classifier(5)), "-o", tmp_path / "a.eim", "--labels", "x", "y")
    assert outcome.failed_with("5 scores for 2 labels")
    assert not (tmp_path / "a.eim").exists()


def test_an_operator_that_numpy_lacks_is_named_and_onnx_runtime_runs_it(cli, tmp_path, monkeypatch):
    graph = exported(tmp_path / "a.onnx", classifier(2, nn.Softplus()))
    assert "lacks the operator Softplus" in cli("wrap", graph, "-o", tmp_path / "a.eim", "--labels", "x", "y").out
    assert edgeinfer.load(tmp_path / "a.eim").predict(np.zeros((9, 9), np.uint8)).label in "xy"
    monkeypatch.setenv("EDGEINFER_BACKEND", "numpy")
    with pytest.raises(edgeinfer.EdgeinferError, match=r"only on ONNX Runtime.*Softplus"):
        edgeinfer.load(tmp_path / "a.eim")


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.score = nn.Conv2d(3, 64, 4, 4), nn.Linear(64, 3)
        self.block = nn.TransformerEncoderLayer(64, 4, 256, 0, "gelu", batch_first=True, norm_first=True)

    def forward(self, image):
        return self.score(self.block(self.embed(image).flatten(2).mT).mean(1))


@pytest.mark.parametrize("kind", ["convolutions", "transformer"])
def test_pytorchs_default_export_is_wrapped_quantized_and_explained(cli, tmp_path, kind):
    torch.manual_seed(0)
    network = (Transformer() if kind == "transformer" else nn.Sequential(nn.Conv2d(3, 3, 1), classifier(3))).eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.zeros(1, 3, 32, 32),), tmp_path / "a.onnx")
    examples, rgb = write_classes(tmp_path / "examples", 10), patch(1, np.random.default_rng(5), 32)
    outcome = cli("wrap", tmp_path / "a.onnx", "-o", tmp_path / "a.eim", "--labels", "a,b,c", "--quantize", examples)
    assert "Both back ends run it" in outcome.out, outcome
    wanted = network(torch.tensor(rgb / 255).float().permute(2, 0, 1)[None]).softmax(1)[0].tolist()
    for name, tolerance in (("a.float32.eim", 1e-5), ("a.eim", 0.01)):
        found = edgeinfer.load(tmp_path / name).predict(rgb)
        assert list(found.scores.values()) == pytest.approx(wanted, abs=tolerance)
    assert b"QuantizeLinear" in ModelFile.open(tmp_path / "a.eim").members["stage0.onnx"]
    if kind == "convolutions":
        assert found.places.shape == (30, 30)
    [result] = cli(
        "predict", next(examples.rglob("*.png")), "--model", tmp_path / "a.eim", "--explain", "-o", tmp_path, "--json"
    ).objects
    assert (result["heat_map"].endswith("-heat.jpg"), result["review"]) == (True, False)
    if (weights := tmp_path / "a.onnx.data").stat().st_size:
        weights.unlink()
        assert cli("wrap", tmp_path / "a.onnx", "-o", tmp_path / "b.eim", "--labels", "a,b,c").failed_with("beside it")


def test_hiding_parts_finds_what_the_score_rests_on():
    picture = np.zeros((80, 160, 3), np.uint8)
    picture[52:58, 22:38] = 255

    def judge(rgb):
        return Decision(("dark", "spot")).of([0.9 - (bright := 0.8 * (rgb.max() > 0)), 0.1 + bright])

    places = explained(judge(picture), picture, judge, 0).places
    assert (np.unravel_index(places.argmax(), places.shape), places[0, -1] < 0) == ((5, 1), True)


def test_what_is_not_onnx_is_refused(cli, tmp_path):
    assert cli("wrap", __file__, "-o", tmp_path / "a.eim", "--labels", "x", "y").failed_with("not an ONNX file")
