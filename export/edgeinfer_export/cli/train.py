"""Train a model, and write it as a calibrated int8 model file."""

from __future__ import annotations

import argparse
from pathlib import Path

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError, needs_extra

_STEPS = {"filament": 3600, "paste": 700}


def configure(parser: argparse.ArgumentParser) -> None:
    method = parser.add_subparsers(metavar="METHOD", required=True).add_parser(
        "con4vit", help="the print-failure detector", allow_abbrev=False
    )
    method.add_argument(
        "data", type=Path, metavar="DATA", help="a folder with ok and defect folders in it, or a CSV manifest"
    )
    method.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    method.add_argument("--config", choices=("shipped", "paper"), default="shipped", help="(%(default)s)")
    method.add_argument(
        "--material",
        choices=("filament", "food"),
        default="filament",
        help="what the rendered prints are made of (%(default)s)",
    )
    method.add_argument(
        "--steps",
        type=common.at_least(1),
        metavar="N",
        help="batches to train on (3600; food 700; the paper's 30 epochs)",
    )
    method.add_argument("--rendered", type=common.at_least(0), metavar="N", help="prints to render (1550; food 800)")
    method.add_argument(
        "--start", type=Path, metavar="CHECKPOINT", help="begin from another run's network, not from ResNet-18"
    )
    method.add_argument(
        "--work",
        type=Path,
        default=Path("runs"),
        metavar="DIR",
        help="checkpoints and caches; run again to resume (%(default)s)",
    )
    method.add_argument("--seed", type=common.at_least(0), default=0)


def run(args: argparse.Namespace) -> int:
    with needs_extra("train"):
        from edgeinfer.sources.images import read_image
        from edgeinfer_export.con4vit import detector, paper, pipeline
        from edgeinfer_export.con4vit.network import Detector
        from edgeinfer_export.datasets import CHOOSING_SPLITS, prints_beside, read_stills, train_and_dev
        from edgeinfer_export.hosts import best_device
        from edgeinfer_export.training import Run

    train, dev = train_and_dev(read_stills(args.data))
    for still in train + dev:  # name a bad file now, not after an hour
        read_image(still.path)
    name, checkpoint = args.output.stem, args.work / f"{args.output.stem}.pt"
    if args.output.suffix != ".eim":
        raise EdgeinferError(f"end the output's name with .eim, not {args.output.suffix or 'nothing'}")
    common.tell(
        f"{len(train)} stills to train on and {len(dev)} to calibrate on, with {best_device()}; "
        f"the checkpoint is {checkpoint}"
    )
    if args.config == "paper":
        file = pipeline.paper_configuration(
            name, train, dev, Run(args.steps or paper.steps_for(len(train)), args.seed, checkpoint)
        )
    else:
        recipe = detector.RECIPES["paste" if args.material == "food" else "filament"]
        recipe = recipe if args.rendered is None else recipe.scaled(args.rendered)
        start = args.start and pipeline.from_checkpoint(args.start)
        if start is not None and not isinstance(start, Detector):
            raise EdgeinferError(f"{args.start} is of the paper's configuration")
        prints = [whole for whole in prints_beside(args.data) if whole.split in CHOOSING_SPLITS]
        plan = Run(args.steps or _STEPS[recipe.material], args.seed, checkpoint)
        file = pipeline.shipped_configuration(name, train, dev, prints, recipe, plan, args.work / "cache", start)
    file.save(args.output)
    for measure, value in file.manifest["results"].items():
        common.tell(f"{measure.replace('_', ' ')}: {value}")
    common.tell(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB)")
    return 0
