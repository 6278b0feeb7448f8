"""Each method, briefly, from drawn images to a prediction on both back ends."""

import csv
import hashlib
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from edgeinfer_export import dinov2, pretrained, training
from edgeinfer_export.demo.loopback import HOST, free_port
from edgeinfer_export.gasvm import pipeline
from edgeinfer_export.lab import choosing, dataset, samples
from edgeinfer_export.lab.calibrating import Calibration
from edgeinfer_export.lab.listing import Listing
from edgeinfer_export.lab.resnet import ResNet18
from edgeinfer_export.pcam.network import Network, paper_network, parameter_count
from edgeinfer_export.quantizing import to_int8, to_onnx
from PIL import Image

import edgeinfer
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.runtime.sharpness import BLURRED, Sharpness
from tests.support.specimens import fundus, patch, vessel_map, write_classes


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("patches"), 16)


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    """Also in other processes, whatever this machine has in its cache."""
    monkeypatch.setenv("HF_HUB_CACHE", "/nonexistent")
    monkeypatch.setattr(pretrained, "is_downloaded", lambda _: False)


@pytest.fixture(autouse=True)
def _few_draws(monkeypatch):
    monkeypatch.setattr("edgeinfer_export.evaluation.metrics._DRAWS", 20)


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


@pytest.mark.long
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
    assert "it is unlike the training images" in model.predict(fundus(vessel_map(0, 96))).doubt
    fresh = patch(1, np.random.default_rng(9), 192)
    assert [BLURRED in (model.predict(one).doubt or "") for one in (fresh, cv2.blur(fresh, (3, 3)))] == [False, True]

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


@pytest.mark.long
def test_capsnet(cli, data, tmp_path):
    options = ["--epochs", 15, "--folds", 0, "--work", tmp_path]
    assert cli("train", "capsnet", data, "-o", tmp_path / "m.eim", *options).status == 0
    check_predictions(tmp_path / "m.eim")
    stages = ModelFile.open(tmp_path / "m.eim").manifest["stages"]
    assert {stage.get("kernel") for stage in stages} >= {"acsf", "lbp", "squash", "votes", "route"}
    [network, _] = cli("bench", "--model", tmp_path / "m.eim", "--json").objects
    assert (network["case"], network["peer"]) == ("m: network", "float32 ONNX Runtime")


@pytest.mark.long
def test_capsnets_comparisons(cli, data, tmp_path):
    options = ["--epochs", 1, "--folds", 2, "--ablation", "--recipe", "paper", "--work", tmp_path]
    result = cli("train", "capsnet", data, "-o", tmp_path / "m.eim", *options)
    assert "2 folds, mean colour: 1.000" in result.out
    page = (tmp_path / "m.html").read_text()
    assert all(words in page for words in ("plain CapsNet", "front end paper-text", "no ACSF or LBP", "PSNR"))


@pytest.mark.long
def test_ga_svm(cli, data, tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(pipeline, "resnet18", lambda: ResNet18().eval())  # tests download nothing
    options = ["--layers", 1, "--runs", 2, "--population", 6, "--generations", 3, "--splits", 2, "--work", tmp_path]
    assert cli("train", "ga-svm", data, "-o", tmp_path / "m.eim", *options).status == 0
    check_predictions(tmp_path / "m.eim")
    assert all(words in (tmp_path / "m.html").read_text() for words in ("all maps", "majority", "2 splits"))


@pytest.mark.long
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

    trained = sum(row["split"] == "train" for row in rows(tmp_path / "m.split.csv"))
    copy, moved = shutil.copytree(data, tmp_path / "copy"), shutil.copy(tmp_path / "m.eim", tmp_path / "moved.eim")
    command = ["eval", copy, "--model", moved, "-o", tmp_path / "r.html", "--json"]
    [figures], [flattered] = (outcome := cli(*command)).objects, cli(*command, "--include-training").objects
    assert (figures["images"], figures["accuracy"]["value"], flattered["images"]) == (32 - trained, 1, 32)
    assert f"{trained} images that the model was trained on are left out" in outcome.err
    assert "the scores flatter it" in (tmp_path / "r.html").read_text()


def test_pcam_by_the_paper_and_its_report_says_what_made_it(cli, data, tmp_path, monkeypatch):
    options = ["--recipe", "paper", "--epochs", 1, "--work", tmp_path, "--seed", 41]
    monkeypatch.setattr(sys, "argv", ["/bin/edgeinfer", "train", "pcam", "my data"])
    assert cli("train", "pcam", data, "-o", tmp_path / "m.eim", *options).status == 0
    page, digest = (tmp_path / "m.html").read_text(), hashlib.sha256((tmp_path / "m.eim").read_bytes()).hexdigest()
    origin = (
        f"32 files in {data}",
        "edgeinfer train pcam &#39;my data&#39;",
        "<td>41</td>",
        digest[:16],
        "<td>date</td>",
    )
    assert all(words in page for words in ("94,273 parameters", *origin, "Brier score", "<td>by patient</td>"))
    assert edgeinfer.load(tmp_path / "m.eim").labels == ("normal", "tumour")


@pytest.mark.long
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


def write_sided(root, count):
    """The nuclei are in the left half or in the right."""
    rng = np.random.default_rng(0)
    for number in range(count):
        halves = [patch(kind, rng, 48)[:, :24] for kind in (number % 2, 1 - number % 2)]
        (folder := root / ("left" if number % 2 else "right")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.hstack(halves)).save(folder / f"{number}.png")
    return root


@pytest.mark.usefixtures("_small_backbone")
def test_the_classifier_is_not_mirrored_where_the_side_is_the_label(cli, tmp_path):
    root, rng = tmp_path / "data", np.random.default_rng(0)
    for number in range(40):  # stripes that lean one way or the other
        stripes = np.sin((np.arange(56)[:, None] + (-1) ** number * np.arange(56)) / 2 + rng.uniform(0, 7))
        (folder := root / ("left" if number % 2 else "right")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(128 + 80 * stripes + rng.normal(0, 9, stripes.shape))).save(folder / f"{number}.png")
    outcome = cli("train", "classifier", root, "-o", tmp_path / "m.eim", "--work", tmp_path, "--folds", 0, "--size", 56)
    assert "each image as it is, as validation chose" in outcome.out
    assert "test, int8: accuracy 1.000" in outcome.out


@pytest.mark.long
def test_a_network_is_not_mirrored_where_the_side_is_the_label(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "_LEAST_STEPS", 8)
    options = ["--epochs", 10, "--folds", 0, "--work", tmp_path]
    outcome = cli("train", "capsnet", write_sided(tmp_path / "data", 120), "-o", tmp_path / "m.eim", *options)
    assert "trained with no mirroring or restaining. Short trials" in outcome.out
    assert "test, int8: accuracy 1.000" in outcome.out


@pytest.mark.parametrize("wanted", ["both", "mirror", "stain", "none"])
def test_only_the_changes_that_harm_are_dropped(tmp_path, wanted):
    data = dataset.load(samples.read_samples(Listing(write_sided(tmp_path, 120))), ["left", "right"], 8, None, 0)
    safe = choosing.Changes.named(wanted)

    def trial(changes, train, held):
        assert not {*train} & {*held} and "test" not in data.split[[*train, *held]]
        return data.truth[held] * (changes.mirror <= safe.mirror and changes.stain <= safe.stain)

    assert choosing.chosen("auto", choosing.BOTH, data, 0, trial)[0] == safe


def test_blur_is_told_from_a_smooth_specimen_in_focus():
    def specimen(seed):
        tissue = patch(seed % 2, rng := np.random.default_rng(seed), 64)
        return np.uint8(128 + (tissue - 128.0) * rng.uniform(0.3, 1))

    record, unseen = Sharpness.fitted(map(specimen, range(80)), 64, in_tiles=False), list(map(specimen, range(80, 280)))
    assert np.mean([record.margin(rgb) < 0 for rgb in unseen]) < 0.05
    for kernel in (np.outer(*[cv2.getGaussianKernel(7, 1)] * 2), np.eye(3) / 3, np.ones((1, 7)) / 7):
        assert np.mean([record.margin(cv2.filter2D(rgb, -1, kernel)) < 0 for rgb in unseen]) > 0.9
