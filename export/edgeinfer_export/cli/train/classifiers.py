"""`train capsnet`, `train pcam` and `train ga-svm`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError, require_range
from edgeinfer_export.cli.train.options import add_count, add_where, written

if TYPE_CHECKING:
    from edgeinfer_export.lab.finishing import Outcome
    from edgeinfer_export.lab.samples import Sample

_PCAM_EPOCHS = {"best": 150, "paper": 100}
_PCAM_LABELS = {"0": "normal", "1": "tumour"}
_NEGATIVE_WORDS = ("normal", "benign", "neg", "healthy", "no", "control", "false", "ok")


def _add_shared(parser: argparse.ArgumentParser, *, recipes: bool = True, scale: bool = False) -> None:
    add_where(parser)
    common.add_instrument(parser, scale=scale)
    if recipes:
        parser.add_argument("--recipe", choices=("best", "paper"), default="best", help="(%(default)s)")


def configure_capsnet(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser)
    parser.add_argument(
        "--front-end",
        choices=("both", "image", "paper", "paper-text"),
        default="both",
        help="the image, the paper's ACSF and LBP in the order of its code or its text, or both (%(default)s)",
    )
    parser.add_argument("--width", choices=("narrow", "paper"), default="narrow", help="(%(default)s)")
    add_count(parser, "--epochs", 30, "for each network")
    add_count(parser, "--folds", 5, "to compare with the baselines over, or 0", 0)
    parser.add_argument("--ablation", action="store_true", help="also compare every front end, and leave layers out")


def configure_pcam(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, scale=True)
    parser.add_argument("--positive", metavar="LABEL", help="the class to find (the one that is not normal or benign)")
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


def run_capsnet(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export.capsnet import pipeline, recipe

    options = _picked(args, "front_end", "width", "epochs", "folds", "ablation")
    return _run(args, _samples(args), recipe.LOADED_SIDE, pipeline.run, by_the_paper=args.recipe == "paper", **options)


def run_pcam(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export.pcam import network, pipeline

    if args.microns_per_pixel is not None:
        require_range("microns per pixel", args.microns_per_pixel, 0.001, 10_000)
    samples, labels = _samples(args)
    if len(labels) != 2:
        raise EdgeinferError(f"pcam tells two classes apart, and the data has {', '.join(labels)}")
    if args.positive is None and labels == list(_PCAM_LABELS):
        samples = [replace(sample, label=_PCAM_LABELS[sample.label]) for sample in samples]
        labels = list(_PCAM_LABELS.values())
    options = _picked(args, "teacher_epochs", "ablation", "microns_per_pixel")
    options |= {"epochs": args.epochs or _PCAM_EPOCHS[args.recipe], "by_the_paper": args.recipe == "paper"}
    return _run(args, (samples, _positive_last(labels, args.positive)), network.SIDE, pipeline.run, **options)


def _positive_last(labels: list[str], positive: str | None) -> list[str]:
    if positive is None:
        found = [label for label in labels if not label.casefold().startswith(_NEGATIVE_WORDS)]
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
    options = _picked(args, "layers", "runs", "population", "generations", "folds")
    return _run(args, _samples(args), features.SIDE, pipeline.run, **options)


def _picked(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    if "folds" in names and args.folds == 1:
        raise EdgeinferError("--folds is 1: give 0, or 2 or more")
    return {name: getattr(args, name) for name in names}


def _samples(args: argparse.Namespace) -> tuple[list[Sample], list[str]]:
    from edgeinfer_export.lab.samples import read_samples

    samples = read_samples(args.data, args.where)
    return samples, sorted({sample.label for sample in samples})


def _run(
    args: argparse.Namespace,
    listed: tuple[list[Sample], list[str]],
    side: int,
    method: Callable[..., Outcome],
    **options: Any,
) -> list[str]:
    from edgeinfer_export import hosts
    from edgeinfer_export.lab import dataset, finishing
    from edgeinfer_export.lab.fitting import Job
    from edgeinfer_export.lab.samples import SPLITS

    data = dataset.load(*listed, side, args.bit_depth, args.seed)
    if not hosts.rank():
        parts = ", ".join(f"{len(data.part(name))} {name}" for name in SPLITS)
        common.tell(f"{parts} images of {', '.join(data.labels)}, on {hosts.best_device()}.")
        if copies := finishing.copies_in_words(data):
            common.tell(copies, error=True)
    outcome = method(data, Job(args.output.stem, args.work, args.seed, data.identity), **options)
    return [] if hosts.rank() else [*finishing.finish(outcome, data, args.output), written(args.output)]
