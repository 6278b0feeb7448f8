"""Brief training on rendered pictures. The two pretrained networks are replaced, so that nothing is downloaded."""

import numpy as np
import pytest
import torch
from edgeinfer_export import dinov2, training
from edgeinfer_export.con4vit import detector, distilling, exporting, light_stem, stem, teacher
from edgeinfer_export.con4vit.gradcam import grad_cam
from edgeinfer_export.con4vit.network import Detector, PaperNetwork
from edgeinfer_export.dinov2 import PATCH
from edgeinfer_export.muon import Muon
from edgeinfer_export.training import Run, fit

import edgeinfer
from edgeinfer import EdgeinferError
from edgeinfer.runtime.patches import PIXELS, POSITIONS
from edgeinfer.sources.images import read_image
from edgeinfer.teach.teaching import as_example, teach
from tests.support.footage import write_frames


def one_convolution(_pictures):
    graph, weights = dinov2.Graph(), np.random.default_rng(0).normal(0, 0.05, (24, 3, PATCH, PATCH))
    graph.add("Conv", "image", weights, strides=[PATCH] * 2, outputs=["patches"])
    return graph.finished({"image": 3}, ["patches"])


def one_product(_pictures, count):
    graph, weights = dinov2.Graph(), np.random.default_rng(0).normal(0, 0.05, (3 * PATCH**2, dinov2.WIDTH))
    graph.add("Add", graph.add("MatMul", PIXELS, weights), POSITIONS, outputs=["patches"])
    return graph.finished({PIXELS: (1, count, 3 * PATCH**2), POSITIONS: (1, count, dinov2.WIDTH)}, ["patches"])


@pytest.fixture
def data(footage, tmp_path):
    for number in range(4):
        write_frames(tmp_path / f"data/ok/good{number}", footage.healthy[number::8])
        write_frames(tmp_path / f"data/defect/bad{number}", footage.failed[number::4])
    return tmp_path / "data"


def test_the_papers_configuration_has_its_size():
    assert sum(parameter.numel() for parameter in PaperNetwork().parameters()) == 6_663_618


def test_the_papers_attention_is_the_same_in_training_where_it_is_folded():
    torch.manual_seed(0)
    block, tokens = PaperNetwork().blocks[0], torch.randn(2, 20, 128)
    assert torch.allclose(block.train()(tokens), block.eval()(tokens), atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("config", ["shipped", "paper"])
def test_training_ends_in_a_checked_int8_file(cli, data, footage, tmp_path, monkeypatch, config):
    monkeypatch.setattr(dinov2, "int8_backbone", one_convolution)
    monkeypatch.setattr(detector, "pretrained_stem", lambda _: stem.Stem())
    monkeypatch.setattr(exporting, "_ANCHOR_BATCHES", 2)
    output, work = tmp_path / "mine.eim", tmp_path / "runs"
    result = cli(
        "train", "con4vit", data, "-o", output, "--config", config, "--steps", 2, "--rendered", 3, "--work", work
    )
    assert result.status == 0, result.err
    model = edgeinfer.load(output)
    assert model.file.manifest["results"]["int8_mean_score_gap"] < 0.05
    assert output.stat().st_size < 8e6
    assert (model.predict(footage.frames[0]).places is not None) == (config == "shipped")
    assert cli("gradcam", work / "mine.pt", data / "defect/bad0/frame0.jpg", "-o", tmp_path / "cam.jpg").status == 0
    assert read_image(tmp_path / "cam.jpg").shape == (240, 320, 3)


@pytest.mark.long
def test_a_second_look_is_added_to_a_model_and_can_be_taught(cli, data, footage, tmp_path, monkeypatch):
    monkeypatch.setattr(dinov2, "int8_backbone", one_convolution)
    monkeypatch.setattr(dinov2, "int8_patch_backbone", one_product)
    monkeypatch.setattr(dinov2, "position_embeddings", lambda: np.zeros((2, 2, dinov2.WIDTH)))
    monkeypatch.delenv("EDGEINFER_SECOND_LOOK")
    output, brief = tmp_path / "mine.eim", ("--steps", 5, "--crops", 60, "--rendered", 2, "--work", tmp_path / "runs")
    result = cli("train", "second-look", data, "-o", output, *brief)
    assert result.status == 0, result.err
    model = edgeinfer.load(output)
    assert model.predict(footage.frames[-1]).places.shape == (29, 39)
    teach(model, [as_example(footage.frames[0], "ok")])[0].save(tmp_path / "taught.eim")
    refused = cli("train", "second-look", data, "-o", output, "--model", tmp_path / "taught.eim")
    assert refused.failed_with("not an untaught model")


def test_an_outline_limits_where_the_fault_may_be(tmp_path):
    (tmp_path / "box.txt").write_text("\ufeff0 0.25 0.75 0.1 0.1\r\n\r\n")
    (tmp_path / "polygon.txt").write_text("0 0.2 0.7 0.3 0.7 0.3 0.8 0.2 0.8")
    box, polygon = (teacher._outlined(tmp_path / name) for name in ("box.txt", "polygon.txt"))
    assert np.array_equal(box, polygon) and box[16, 5] and box.mean() < 0.1
    (tmp_path / "box.txt").write_text("0 0.25 0.75 0.1")
    with pytest.raises(EdgeinferError, match="YOLO"):
        teacher._outlined(tmp_path / "box.txt")


def test_bad_data_is_named_before_training(cli, data, tmp_path):
    (data / "ok/good2/frame1.jpg").write_bytes(b"")
    assert cli("train", "con4vit", data, "-o", tmp_path / "a.eim").failed_with("good2/frame1.jpg: the image is empty")
    assert cli("train", "con4vit", data / "ok", "-o", tmp_path / "a.eim").failed_with("needs ok and defect")


def test_narrowing_keeps_what_a_redundant_stem_computes():
    torch.manual_seed(0)
    wide = stem.Stem((64, 64, 128, 128, 256, 256)).requires_grad_(False)
    for block in wide.blocks:
        for parameter in block.first.parameters():
            parameter[8:] = parameter[:8].repeat(len(parameter) // 8 - 1, *[1] * (parameter.ndim - 1))
    images = torch.randn(33, 3, 96, 96)
    narrow = stem.narrowed(wide, images[1:])
    assert (narrow(images[:1]) - wide(images[:1])).abs().mean() < 0.05 * wide(images[:1]).abs().mean()


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", -1)

    def trained(run, stop_at=None):
        torch.manual_seed(0)
        network, seen = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1)), []

        def loss_at(step, rng):
            if step == stop_at:
                raise KeyboardInterrupt
            seen.append(step)
            return network(torch.tensor(rng.normal(size=(8, 4))).float()).square().mean()

        fit(network, torch.optim.Adam(network.parameters(), 0.1), loss_at, run)
        return network[1].weight.tolist(), seen

    with pytest.raises(KeyboardInterrupt):
        trained(Run(8, checkpoint=tmp_path / "run.pt"), stop_at=5)
    assert trained(Run(8, checkpoint=tmp_path / "run.pt")) == (trained(Run(8))[0], [5, 6, 7])
    with pytest.raises(EdgeinferError, match="other data or settings"):
        trained(Run(9, checkpoint=tmp_path / "run.pt"))


@pytest.mark.parametrize("seed", range(6))
def test_grad_cam_always_shows_where_the_evidence_is_strongest(footage, seed):
    torch.manual_seed(seed)
    heat = grad_cam(Detector().eval(), footage.frames[-1])
    assert (heat.shape, heat.min(), heat.max()) == ((13, 17), 0, 1)


def test_muon_moves_a_kernel_by_its_share_in_every_direction_alike_and_resumes():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(4, 8, 3)
    optimizer, before = Muon(layer, 1e-3, 0.1), layer.weight.detach().clone()
    layer.weight.grad = torch.randn(8, 4, 3, 3) * torch.logspace(0, 1.5, 8).view(8, 1, 1, 1)
    layer.bias.grad = torch.ones(8)
    optimizer.step()
    change = (layer.weight.detach() - before).flatten(1)
    assert torch.isclose(change.norm(), 0.1 * before.norm(), 1e-4) and torch.linalg.cond(change) < 2
    (resumed := Muon(layer, 1e-3, 0.1)).load_state_dict(optimizer.state_dict())
    assert torch.equal(resumed.state[layer.weight]["momentum"], optimizer.state[layer.weight]["momentum"])


def test_a_first_look_is_distilled_into_a_model_that_only_warns(cli, data, footage, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_ANCHOR_BATCHES", 2)
    monkeypatch.setattr(stem, "resnet18", lambda: stem.Stem((64, 64, 128, 128, 256, 256)))
    monkeypatch.setattr(light_stem, "_CROPS_TO_REFIT", 4)
    monkeypatch.setattr(distilling, "_BATCH", 2)
    output, work = tmp_path / "mine.eim", tmp_path / "runs"
    brief = "--steps", 2, "--crops", 6, "--rendered", 1, "--work", work
    result = cli("train", "distil", data, "-o", output, "--unlabelled", data / "ok", *brief)
    assert result.status == 0, result.err
    model = edgeinfer.load(output)
    assert model.file.manifest["provenance"]["steps"] == 2
    assert not model.may_pause and model.predict(footage.frames[-1]).places.shape == (13, 17)
    picture, heat = data / "defect/bad0/frame0.jpg", tmp_path / "cam.jpg"
    assert cli("gradcam", work / "mine-distilled.pt", picture, "-o", heat).status == 0
    assert cli("train", "distil", data, "-o", output, "--model", "con4vit-food").failed_with("not an untaught model")
