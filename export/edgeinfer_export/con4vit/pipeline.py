"""From labelled pictures to a finished model file, for each configuration."""

from __future__ import annotations

from pathlib import Path

from edgeinfer import __version__
from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.runtime.score_map import pool, probability
from edgeinfer.sources.images import read_image
from edgeinfer_export.con4vit import calibrating, detector, exporting, paper
from edgeinfer_export.con4vit.network import Detector, PaperNetwork
from edgeinfer_export.con4vit.sampler import Sampler
from edgeinfer_export.con4vit.stem import PRETRAINED
from edgeinfer_export.datasets import Still, WholePrint
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.scene import Print
from edgeinfer_export.training import Run, read_checkpoint

_RENDERED_FOR_CALIBRATION = 200


def from_checkpoint(path: Path) -> Detector | PaperNetwork:
    weights = read_checkpoint(path)["network"]
    network = PaperNetwork() if "classify.1.weight" in weights else Detector()
    try:
        network.load_state_dict(weights)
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
    left_out: frozenset[str] = frozenset(),
) -> ModelFile:
    examples = detector.gather(train, recipe, cache, left_out)
    network = detector.train(examples, recipe, run, start)
    dev = [still for still in dev if still.view != "nozzle"]  # a view that the model is not for
    sound = [still for still in dev if not still.defect]
    # Posed photographs are easier than a webcam's frames, and would flatter the false-alarm rate.
    healthy = [read_image(still.path) for still in [one for one in sound if one.view != "photo"] or sound]
    if recipe.material == "paste":
        seeds = range(FIRST_UNSEEN_SEED - _RENDERED_FOR_CALIBRATION, FIRST_UNSEEN_SEED)
        healthy += [Print(seed, "paste").webcam_frame((seed % 10 + 1) / 10) for seed in seeds]
    calibrating.centre_scores(network, healthy)
    sampler = Sampler(examples, recipe.pasting)
    file = exporting.detector_file(network, sampler, name)
    exporting.add_anchors(file, network, sampler)
    file.manifest |= {
        "thresholds": calibrating.alarm_thresholds(Model(file), [whole for whole in dev_prints if not whole.defect]),
        "may_pause": recipe.material == "filament",  # no real paste has been seen in training
        "provenance": _provenance(train, run)
        | {"pretrained": PRETRAINED, "rendered": {recipe.material: recipe.prints}},
        "results": exporting.checked(file, lambda image: probability(pool(network(image)[0].numpy())), dev),
    }
    return file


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
