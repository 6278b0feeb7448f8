"""From labelled pictures to a finished model file, for each configuration."""

from __future__ import annotations

import functools
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from edgeinfer import __version__
from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import Model, ranking_in
from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile
from edgeinfer.runtime.score_map import pool, probability
from edgeinfer.sources.images import read_image
from edgeinfer_export import dinov2
from edgeinfer_export.con4vit import calibrating, detector, distilling, exporting, lessons, paper, second_look, teacher
from edgeinfer_export.con4vit.glances import Glancer
from edgeinfer_export.con4vit.network import DETECTOR_INPUT, Detector, PaperNetwork, light_detector
from edgeinfer_export.con4vit.sampler import Sampler
from edgeinfer_export.con4vit.second_look_file import with_second_look
from edgeinfer_export.con4vit.stem import PRETRAINED
from edgeinfer_export.datasets import Still, WholePrint, thinned
from edgeinfer_export.packing import backend_gap
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.scene import Print
from edgeinfer_export.training import Run, read_checkpoint

_RENDERED_FOR_CALIBRATION, _STILLS_ON_BOTH_BACKENDS = 200, 24
_FRAMES_A_GROUP = 30
_SAMPLE_PRINTS, _SAMPLE_CROPS = 96, 480  # to quantize by, and for teaching's anchors


def from_checkpoint(path: Path) -> Detector | PaperNetwork:
    weights = read_checkpoint(path)["network"]
    is_light = "stem.entry.2.weight" in weights
    network = PaperNetwork() if "classify.1.weight" in weights else light_detector() if is_light else Detector()
    try:
        network.load_state_dict({name: value for name, value in weights.items() if not name.startswith("mimic.")})
    except RuntimeError as error:
        raise EdgeinferError(f"{path} holds another kind of network") from error
    return network.eval()


def shipped_configuration(
    name: str,
    train: list[Still],
    dev: list[Still],
    dev_prints: list[WholePrint],
    recipe: detector.Recipe,
    run: Run,
    cache: Path,
    start: Detector | None = None,
) -> ModelFile:
    examples = detector.gather(train, recipe, cache)
    network = detector.train(examples, recipe, run, start)
    dev = _of_the_bed(dev)
    healthy = [read_image(still.path) for still in calibrating.healthy_frames(dev)]
    if recipe.material == "paste":
        seeds = range(FIRST_UNSEEN_SEED - _RENDERED_FOR_CALIBRATION, FIRST_UNSEEN_SEED)
        healthy += [Print(seed, "paste").webcam_frame((seed % 10 + 1) / 10) for seed in seeds]
    file = _calibrated(network, Sampler(examples, recipe.pasting), name, healthy, dev, dev_prints)
    file.manifest |= {
        "may_pause": recipe.material == "filament",  # no real paste has been seen in training
        "provenance": _provenance(train, run)
        | {"pretrained": PRETRAINED, "rendered": {recipe.material: recipe.prints}},
    }
    return file


def _calibrated(
    network: Detector,
    crops: Sampler | lessons.TeacherCrops,
    name: str,
    healthy: list[np.ndarray],
    dev: list[Still],
    dev_prints: list[WholePrint],
) -> ModelFile:
    with torch.no_grad():
        images = (torch.from_numpy(DETECTOR_INPUT.prepare(rgb)) for rgb in healthy)
        network.encoder.shift(calibrating.centring(network(image)[0].numpy() for image in images))
    file = exporting.detector_file(network, crops, name)
    exporting.add_anchors(file, network, crops)
    calibrating.set_thresholds(file, dev_prints)
    file.manifest["results"] = exporting.checked(file, lambda image: probability(pool(network(image)[0].numpy())), dev)
    return file


def light_configuration(
    model: Model,
    train: list[Still],
    unlabelled: list[Path],
    dev: list[Still],
    dev_prints: list[WholePrint],
    recipe: second_look.SecondLookRecipe,
    run: Run,
    cache: Path,
) -> ModelFile:
    """Distilled from `model`'s first look. It mistakes more things for strands, so it only warns."""
    stills = thinned(train, _FRAMES_A_GROUP)

    @functools.cache
    def prepared(prints: int, crops: int) -> lessons.TeacherCrops:
        return lessons.prepared(model, lessons.gather(stills, unlabelled, prints, cache), crops)

    sample = prepared(min(recipe.rendered, _SAMPLE_PRINTS), min(recipe.crops, _SAMPLE_CROPS))
    run.settings, run.title = str(recipe), "distilling"
    student = distilling.train(lambda: prepared(recipe.rendered, recipe.crops), run)
    dev = _of_the_bed(dev)
    healthy = [read_image(still.path) for still in calibrating.healthy_frames(dev)]
    file = _calibrated(student, sample, model.name, healthy, dev, dev_prints)
    provenance = _provenance(train, run) | asdict(recipe) | {"pretrained": PRETRAINED}
    provenance["distilled_from"] = model.file.manifest.get("provenance")
    file.manifest |= {"may_pause": False, "provenance": provenance}
    return file


def second_look_configuration(
    first: ModelFile,
    train: list[Still],
    dev: list[Still],
    dev_prints: list[WholePrint],
    recipe: second_look.SecondLookRecipe,
    run: Run,
    cache: Path,
) -> ModelFile:
    """`first` with a new second look. Both looks' thresholds are set again."""
    located, first_look = teacher.locate(teacher.usable(train), cache), Model(first)
    glancer = Glancer(first_look, [still.path for still in located.stills], cache)
    crops = second_look.at_crops(glancer, located, recipe, cache)
    heads = second_look.train(crops, glancer.at_photographs(located), run)
    uncentred = Model(with_second_look(first, glancer, heads, crops)).second_look
    assert uncentred
    healthy = (read_image(still.path) for still in calibrating.healthy_frames(_of_the_bed(dev)))
    seen = (uncentred.look_after(rgb, ranking_in(first_look.run(first_look.prepare(rgb)))) for rgb in healthy)
    heads.shift(calibrating.centring(outputs["places"] for outputs in seen))
    file = with_second_look(first, glancer, heads, crops)
    calibrating.set_thresholds(file, dev_prints)
    inner, taught_by = file.manifest[SECOND_LOOK], first.manifest.get("provenance", {}).get("distilled_from") or {}
    file.manifest["may_pause"] = first_look.may_pause or "filament" in taught_by.get("rendered", {})
    inner["provenance"] = _provenance(train, run) | {"pretrained": dinov2.PRETRAINED} | asdict(recipe)
    compared = [read_image(still.path) for still in dev[:: -(-len(dev) // _STILLS_ON_BOTH_BACKENDS)]]
    inner["results"] = {"backend_largest_score_gap": round(backend_gap(file, compared), 4)}
    return file


def _of_the_bed(stills: list[Still]) -> list[Still]:
    """The model is not for a camera at the nozzle."""
    return [still for still in stills if still.view != "nozzle"]


def paper_configuration(name: str, train: list[Still], dev: list[Still], run: Run) -> ModelFile:
    network = paper.train(train, run)
    file = exporting.paper_file(network, train, name)
    results = exporting.checked(file, lambda image: float(network(image).softmax(1)[0, 1]), dev)
    file.manifest |= {"may_pause": False, "provenance": _provenance(train, run), "results": results}
    return file


def _provenance(train: list[Still], run: Run) -> dict[str, object]:
    return {
        "edgeinfer": __version__,
        "sources": sorted({still.source for still in train}),
        "steps": run.steps,
        "seed": run.seed,
    }
