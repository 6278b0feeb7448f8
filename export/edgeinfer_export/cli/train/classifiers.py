"""`train classifier`, `train capsnet`, `train pcam` and `train ga-svm`."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import edgeinfer
from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError, require_range
from edgeinfer.sources.specimens.channels import Channels
from edgeinfer_export.cli.train.options import add_count, add_listing, listing_of, written

if TYPE_CHECKING:
    from edgeinfer_export.lab.comparing import Baseline
    from edgeinfer_export.lab.dataset import Dataset
    from edgeinfer_export.lab.finishing import Outcome
    from edgeinfer_export.lab.fitting import TrainingJob
    from edgeinfer_export.lab.samples import Sample

_PCAM_EPOCHS = {"best": 150, "paper": 100}
_PCAM_LABELS = {"0": "normal", "1": "tumour"}
_NEGATIVE = re.compile(r"^(normal|benign|neg|healthy|no|control|false|ok|0$)|[-_ ](normal|neg|negative)$")
_FEWEST_FOR_FOLDS = 20  # patients, slides or images


def _add_shared(
    parser: argparse.ArgumentParser, *, recipes: bool = True, scale: bool = False, baseline: bool = True
) -> None:
    add_listing(parser)
    common.add_settings(parser, "bit_depth", "channels", *["microns_per_pixel"] * scale)
    parser.add_argument("--positive", metavar="LABEL", help="the class to find (the one that is not normal or benign)")
    parser.add_argument(
        "--sensitivity", type=float, metavar="SHARE", help="store the threshold that finds this share of it"
    )
    if baseline:
        parser.add_argument(
            "--baseline",
            action=argparse.BooleanOptionalAction,
            help="show the general classifier beside it (if its backbone has been downloaded)",
        )
    if recipes:
        parser.add_argument("--recipe", choices=("best", "paper"), default="best", help="(%(default)s)")
        parser.add_argument(
            "--augment",
            choices=("auto", "both", "mirror", "stain", "none"),
            default="auto",
            help="whether our recipe mirrors and restains the images; short trials choose (%(default)s)",
        )


def configure_general(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, recipes=False, scale=True, baseline=False)
    parser.add_argument(
        "--size", type=common.at_least(28, 518), metavar="PX", help="of its input (224; 168 for small patches)"
    )
    parser.add_argument(
        "--views",
        type=common.at_least(1, 16),
        metavar="N",
        help="of each image: itself, mirrored, then turned and restained (validation chooses 1, 2 or 4)",
    )
    parser.add_argument(
        "--folds", type=common.at_least(0), metavar="N", help="to measure it over (5, unless splits are stated)"
    )
    add_count(parser, "--splits", 0, "repeated splits of 70:30 to measure it over", 0)
    parser.add_argument(
        "--tiles", action="store_true", help="judge larger pictures in tiles; --microns-per-pixel implies it"
    )


def configure_capsnet(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser)
    parser.add_argument(
        "--front-end",
        choices=("both", "image", "paper", "paper-text"),
        default="both",
        help="the image, the paper's ACSF and LBP in the order of its code or its text, or both (%(default)s)",
    )
    parser.add_argument("--width", choices=("narrow", "paper"), default="narrow", help="(%(default)s)")
    add_count(parser, "--epochs", 40, "for each network")
    add_count(parser, "--folds", 5, "to compare with the baselines over, or 0", 0)
    parser.add_argument("--ablation", action="store_true", help="also compare every front end, and leave layers out")


def configure_pcam(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, scale=True)
    parser.add_argument(
        "--teacher", metavar="FILE", help="a model from `train classifier` on the same data, to distil from"
    )
    parser.add_argument("--epochs", type=common.at_least(1), metavar="N", help="(150; the paper's at most 100)")
    add_count(parser, "--teacher-epochs", 0, "to train a ResNet-18 to distil from", 0)
    parser.add_argument(
        "--ablation", action="store_true", help="also train without the teacher or, by the paper, without dropout"
    )


def configure_gasvm(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, recipes=False)
    add_count(parser, "--layers", 5, "how many of the best layers to search")
    add_count(parser, "--runs", 20, "splits to rank the layers on")
    add_count(parser, "--population", 40, "of each search", 2)
    add_count(parser, "--generations", 1000, "of each search")
    add_count(parser, "--folds", 0, "to compare with the baselines over, a search each", 0)
    add_count(parser, "--splits", 0, "repeated splits of 70:30 to compare over, a search each; the paper has 20", 0)


def run_general(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export import dinov2, hosts
    from edgeinfer_export.classifier import pipeline

    if hosts.rank():  # there are no gradients to share
        return []
    samples, labels = _samples(args)
    if len(labels) == 2 and not args.positive and len(found := _positives(labels)) == 1:
        labels = _positive_last(labels, found[0])
    if args.folds is None:
        groups = {sample.group or sample.path for sample in samples}
        args.folds = 0 if any(sample.split for sample in samples) or len(groups) < _FEWEST_FOR_FOLDS else 5
    wanted = args.size or pipeline.usual_side(samples, args.bit_depth, Channels.parse(args.channels))
    side = round(wanted / dinov2.PATCH) * dinov2.PATCH
    options = _picked(args, "views", "folds", "splits", "tiles", "microns_per_pixel")
    return _run(args, (samples, labels), max(side, 3 * dinov2.PATCH), pipeline.run, is_general=True, **options)


def run_capsnet(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export.capsnet import pipeline, recipe

    options = _picked(args, "front_end", "width", "epochs", "folds", "ablation", "augment")
    by_the_paper = args.recipe == "paper"
    side = 2 * recipe.side_for(by_the_paper)  # warping at the final size would blur
    return _run(args, _samples(args), side, pipeline.run, by_the_paper=by_the_paper, **options)


def run_pcam(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export.pcam import network, pipeline

    if args.teacher and (args.teacher_epochs or args.recipe == "paper"):
        raise EdgeinferError("--teacher goes with neither --teacher-epochs nor --recipe paper")
    classifier = edgeinfer.load(args.teacher) if args.teacher else None
    samples, labels = _samples(args)
    if len(labels) != 2:
        raise EdgeinferError(f"pcam tells two classes apart, and the data has {', '.join(labels)}")
    if args.positive is None and labels == list(_PCAM_LABELS):
        samples = [replace(sample, label=_PCAM_LABELS[sample.label]) for sample in samples]
        labels = list(_PCAM_LABELS.values())
    options = _picked(args, "teacher_epochs", "ablation", "augment", "microns_per_pixel")
    options["classifier"] = classifier
    options |= {"epochs": args.epochs or _PCAM_EPOCHS[args.recipe], "by_the_paper": args.recipe == "paper"}
    return _run(args, (samples, _positive_last(labels, args.positive)), network.SIDE, pipeline.run, **options)


def _positives(labels: list[str]) -> list[str]:
    return [label for label in labels if not _NEGATIVE.search(label.casefold())]


def _positive_last(labels: list[str], positive: str | None) -> list[str]:
    if positive is None:
        found = _positives(labels)
    else:
        found = [label for label in labels if label.casefold() == positive.strip().casefold()]
    if len(found) != 1:
        raise EdgeinferError(f"say which class to find: --positive {' or --positive '.join(labels)}")
    return sorted(labels, key=lambda label: label in found)


def run_gasvm(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export import hosts
    from edgeinfer_export.gasvm import features, pipeline

    if hosts.rank():  # there are no gradients to share
        return []
    options = _picked(args, "layers", "runs", "population", "generations", "folds", "splits")
    return _run(args, _samples(args), features.SIDE, pipeline.run, **options)


def _picked(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    for name in {"folds", "splits"} & set(names):
        if getattr(args, name) == 1:
            raise EdgeinferError(f"--{name} is 1: give 0, or 2 or more")
    return {name: getattr(args, name) for name in names}


def _samples(args: argparse.Namespace) -> tuple[list[Sample], list[str]]:
    from edgeinfer_export.lab.samples import read_samples

    if args.sensitivity is not None:
        require_range("the sensitivity", args.sensitivity, 0.5, 0.999)
    if vars(args).get("microns_per_pixel") is not None:
        require_range("microns per pixel", args.microns_per_pixel, 0.001, 10_000)
    if vars(args).get("recipe") == "paper" and args.augment != "auto":
        raise EdgeinferError("--augment is for our recipe: the paper's has its own")
    samples = read_samples(listing_of(args, args.data))
    labels = sorted({sample.label for sample in samples})
    if args.sensitivity or args.positive:
        if len(labels) != 2:
            raise EdgeinferError(f"--sensitivity and --positive are for two classes, and the data has {len(labels)}")
        labels = _positive_last(labels, args.positive)
    return samples, labels


def _baseline(args: argparse.Namespace, data: Dataset, job: TrainingJob) -> Baseline | None:
    """Unasked, it downloads nothing."""
    from edgeinfer_export import dinov2, hosts, pretrained
    from edgeinfer_export.classifier import pipeline

    is_wanted = pretrained.is_downloaded(dinov2.PRETRAINED) if args.baseline is None else args.baseline
    if args.baseline:
        pretrained.pretrained_weights(dinov2.PRETRAINED)  # fails now, and not after the training
    return pipeline.as_baseline(data, job) if is_wanted and not hosts.rank() else None


def _run(
    args: argparse.Namespace,
    listed: tuple[list[Sample], list[str]],
    side: int,
    method: Callable[..., Outcome],
    *,
    is_general: bool = False,
    **options: Any,
) -> list[str]:
    from edgeinfer_export import hosts
    from edgeinfer_export.lab import dataset, finishing, grouping
    from edgeinfer_export.lab.fitting import TrainingJob
    from edgeinfer_export.lab.samples import SPLITS, TEST, TRAIN

    data = dataset.load(
        *listed, side, args.bit_depth, args.seed, bicubic=is_general, channels=Channels.parse(args.channels)
    )
    if not hosts.rank():
        parts = ", ".join(f"{len(data.part(name))} {name}" for name in SPLITS)
        common.tell(f"{parts} images of {', '.join(data.labels)}, on {hosts.best_device()}.")
        for doubt in filter(None, (grouping.in_words(data.samples), finishing.copies_in_words(data))):
            common.tell(doubt, error=True)
    job = TrainingJob(args.output.stem, args.work, args.seed, data.identity)
    general = None if is_general else _baseline(args, data, job)
    outcome = method(data, job, general or (lambda train, held: {}), **options)
    if hosts.rank():
        return []
    if general:
        outcome.baselines |= general(data.part(TRAIN), data.part(TEST))
    elif not is_general:
        outcome.summary += " With --baseline, the general classifier is shown beside it."
    return [*finishing.finish(outcome, data, args.output, args.sensitivity), written(args.output)]
