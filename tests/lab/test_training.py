"""Each method, briefly, from drawn images to a prediction on both back ends."""

import csv
import subprocess
import sys

import numpy as np
import pytest
import torch
from edgeinfer_export import dinov2, pretrained, training
from edgeinfer_export.demo.loopback import HOST, free_port
from edgeinfer_export.gasvm import pipeline
from edgeinfer_export.lab.calibrating import Calibration
from edgeinfer_export.lab.resnet import ResNet18
from edgeinfer_export.pcam.network import Network, paper_network, parameter_count
from edgeinfer_export.quantizing import to_int8, to_onnx
from PIL import Image

import edgeinfer
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile
from tests.support.specimens import fundus, patch, vessel_map, write_classes


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("patches"), 16)


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    """Also in other processes, whatever this machine has in its cache."""
    monkeypatch.setenv("HF_HUB_CACHE", "/nonexistent")
    monkeypatch.setattr(pretrained, "is_downloaded", lambda _: False)


@pytest.fixture
def _small_backbone(monkeypatch):
    """One convolution with random weights. test_backbone.py has the real graph."""

    def backbone(taps):
        graph, shape = dinov2.Graph(), (len(taps), dinov2.WIDTH, 3, dinov2.PATCH, dinov2.PATCH)
        weights = np.concatenate(np.random.default_rng(0).normal(0, 0.05, shape))
        graph.add("Relu", graph.add("Conv", "image", weights, strides=[dinov2.PATCH] * 2), outputs=["patches"])
        return graph.finished({"image": 3}, ["patches"])

    monkeypatch.setattr(dinov2, "float32_backbone", backbone)
    monkeypatch.setattr(dinov2, "int8_backbone", lambda _, taps: backbone(taps))
    monkeypatch.setattr(pretrained, "pretrained_weights", lambda _: {})


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def check_predictions(path):
    rng = np.random.default_rng(1)
    models = [Model(ModelFile.open(path), backend=backend) for backend in ("onnxruntime", "numpy")]
    for kind, label in enumerate(models[0].labels):
        picture = patch(kind, rng)
        found = [model.predict(picture) for model in (*models, edgeinfer.load(path.with_suffix(".float32.eim")))]
        assert [one.label for one in found] == [label] * 3
        assert np.ptp([one.scores[label] for one in found]) < 0.05


def test_both_networks_are_of_the_papers_size():
    assert parameter_count(paper_network()) == 94_273
    assert 85_000 < parameter_count(Network()) <= 100_000


@pytest.mark.usefixtures("_small_backbone")
def test_the_classifier_and_the_small_network_that_it_teaches(cli, data, tmp_path):
    shared = [data, "--work", tmp_path]
    outcome = cli(
        "train", "classifier", *shared, "-o", (path := tmp_path / "m.eim"), "--folds", 2, "--tiles", "--size", 84
    )
    assert "2 folds, general classifier: 1.000" in outcome.out
    check_predictions(path)
    model, field = edgeinfer.load(path), np.hstack([patch(kind, np.random.default_rng(0)) for kind in (0, 1)])
    tiled, whole = model.predict(field).places, model.of_whole(field).places
    assert (tiled[:, 0] < 0).all() and (tiled[:, -1] > 0).all()
    assert whole[:, :2].mean() < whole[:, -2:].mean()
    assert model.predict(fundus(vessel_map(0, 96))).doubt == "it is unlike the training images"

    options = ["--teacher", path, "--epochs", 40, "--baseline", "--sensitivity", 0.6]
    outcome = cli("train", "pcam", *shared, "-o", (path := tmp_path / "small.eim"), *options)
    assert all(words in outcome.out for words in ("test, general classifier", "at its threshold of"))
    student, predictions = edgeinfer.load(path), rows(tmp_path / "small.predictions.csv")
    for row in predictions:
        found = student.predict(tmp_path / row["path"])
        assert (row["predicted"], float(row["score_tumour"])) == (
            found.label,
            pytest.approx(found.scores["tumour"], abs=1e-5),
        )
        assert (found.label == "tumour") == (found.scores["tumour"] > student.thresholds["positive"])
    held = [row["path"] for row in rows(tmp_path / "small.split.csv") if row["split"] == "test"]
    assert held == [row["path"] for row in predictions] != []
    [again] = cli(
        "eval", tmp_path / "small.split.csv", "--split", "test", "--model", path, "-o", tmp_path / "r.html", "--json"
    ).objects
    assert (again["images"], again["auc"]["value"]) == (len(held), 1)


@pytest.mark.usefixtures("_small_backbone")
def test_a_lack_of_patients_is_said(cli, data, tmp_path):
    lines = (f"{path},{path.parent.parent.name}" for path in data.rglob("*.png"))
    (tmp_path / "list.csv").write_text("\n".join(["File,Finding", *lines]))
    options = ["--path-column", "file", "--label-column", "finding", "--folds", 0, "--views", 1, "--size", 42]
    outcome = cli("train", "classifier", tmp_path / "list.csv", "-o", tmp_path / "m.eim", "--work", tmp_path, *options)
    assert (outcome.status, "No patient or slide is named" in outcome.err) == (0, True)


def test_the_calibrations_bias_survives_quantizing():
    torch.manual_seed(0)
    network = torch.nn.Sequential(Network(), Calibration(2.0, np.array([-3.0])).layer()).eval()
    images = [*np.random.default_rng(0).random((4, 1, 3, 96, 96), np.float32)]
    graph = to_int8(to_onnx(network, images[0], ["logits"]), images)
    assert next(node.op_type for node in graph.graph.node if "logits" in node.output) == "Add"
    [found] = dinov2.session_of(graph).run(None, {"image": images[0]})
    assert found.item() == pytest.approx(network(torch.from_numpy(images[0])).item(), abs=0.02)


def test_capsnet(cli, data, tmp_path):
    options = ["--epochs", 15, "--folds", 0, "--work", tmp_path]
    assert cli("train", "capsnet", data, "-o", tmp_path / "m.eim", *options).status == 0
    check_predictions(tmp_path / "m.eim")
    stages = ModelFile.open(tmp_path / "m.eim").manifest["stages"]
    assert {stage.get("kernel") for stage in stages} >= {"acsf", "lbp", "squash", "votes", "route"}
    [network, _] = cli("bench", "--model", tmp_path / "m.eim", "--json").objects
    assert (network["case"], network["peer"]) == ("m: network", "float32 ONNX Runtime")


def test_capsnets_comparisons(cli, data, tmp_path):
    options = ["--epochs", 1, "--folds", 2, "--ablation", "--recipe", "paper", "--work", tmp_path]
    result = cli("train", "capsnet", data, "-o", tmp_path / "m.eim", *options)
    assert "2 folds, mean colour: 1.000" in result.out
    page = (tmp_path / "m.html").read_text()
    assert all(words in page for words in ("plain CapsNet", "front end paper-text", "no ACSF or LBP", "PSNR"))


def test_ga_svm(cli, data, tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(pipeline, "resnet18", lambda: ResNet18().eval())  # tests download nothing
    options = ["--layers", 1, "--runs", 2, "--population", 6, "--generations", 3, "--splits", 2, "--work", tmp_path]
    assert cli("train", "ga-svm", data, "-o", tmp_path / "m.eim", *options).status == 0
    check_predictions(tmp_path / "m.eim")
    assert all(words in (tmp_path / "m.html").read_text() for words in ("all maps", "majority", "2 splits"))


def test_pcam_in_two_processes_then_resumed_and_evaluated(cli, data, tmp_path):
    command = ["train", "pcam", data, "-o", tmp_path / "m.eim", "--work", tmp_path, "--epochs", 60]
    launch = ["torch.distributed.run", "--nproc-per-node", 2, "--master-addr", HOST, "--master-port", free_port()]
    done = subprocess.run(
        list(map(str, [sys.executable, "-m", *launch, "-m", "edgeinfer", *command])), capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count("Wrote")) == (0, 1), done.stderr
    check_predictions(tmp_path / "m.eim")
    [checkpoint] = tmp_path.glob("m/*.pt")
    before = checkpoint.read_bytes()
    assert (cli(*command).status, checkpoint.read_bytes() == before) == (0, True)
    assert training.read_checkpoint(checkpoint)["step"] == 60
    assert "other data or settings" in cli(*command, "--seed", 1).err

    [figures] = cli("eval", data, "--model", tmp_path / "m.eim", "-o", tmp_path / "r.html", "--json").objects
    assert (figures["images"], figures["accuracy"]["value"]) == (32, 1)


def test_pcam_by_the_paper(cli, data, tmp_path):
    options = ["--recipe", "paper", "--epochs", 1, "--work", tmp_path]
    assert cli("train", "pcam", data, "-o", tmp_path / "m.eim", *options).status == 0
    assert "94,273 parameters" in (tmp_path / "m.html").read_text()
    assert edgeinfer.load(tmp_path / "m.eim").labels == ("normal", "tumour")


def test_the_volume_network_with_five_classes(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name in ("images", "masks"):
        (tmp_path / "data" / name).mkdir(parents=True)
    for number in range(5):
        labels = rng.permutation(16).reshape(4, 4).repeat(8, 0).repeat(8, 1).astype(np.uint8) % 5
        flow = (np.arange(40)[:, None, None] // 8 == labels) * 150 + rng.integers(0, 40, (40, 32, 32)) + 15 * labels
        np.save(tmp_path / f"data/images/{number}_octa.npy", flow.astype(np.uint8))
        np.save(tmp_path / f"data/images/{number}_oct.npy", rng.integers(0, 99, flow.shape, np.uint8))
        Image.fromarray(labels).save(tmp_path / f"data/masks/{number}.png")
    assert (
        cli("train", "vessels", tmp_path / "data", "-o", tmp_path / "m.eim", "--work", tmp_path, "--steps", 60).status
        == 0
    )

    for name in ("octa", "oct"):
        first, *rest = map(Image.fromarray, np.load(tmp_path / f"data/images/4_{name}.npy"))
        first.save(tmp_path / f"stack_{name}.tif", save_all=True, append_images=rest)
    [result] = cli(
        "predict", tmp_path / "stack_octa.tif", "--model", tmp_path / "m.eim", "-o", tmp_path, "--json"
    ).objects
    assert list(result["scores"]) == ["background", "capillary", "artery", "vein", "faz"]
    mask = np.asarray(Image.open(result["mask"]))
    volumes = np.stack([np.load(tmp_path / f"data/images/4_{name}.npy") for name in ("octa", "oct")])
    portable = Model(ModelFile.open(tmp_path / "m.eim"), backend="numpy").predict(volumes).mask
    assert (mask == labels).mean() > 0.7
    assert (mask == portable).mean() > 0.97
