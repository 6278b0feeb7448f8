"""`train con4vit`."""

from __future__ import annotations

import argparse
from pathlib import Path

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError

_STEPS = {"filament": 3600, "paste": 700}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", choices=("shipped", "paper"), default="shipped", help="(%(default)s)")
    parser.add_argument(
        "--material",
        choices=("filament", "food"),
        default="filament",
        help="what the rendered prints are made of (%(default)s)",
    )
    parser.add_argument(
        "--steps",
        type=common.at_least(1),
        metavar="N",
        help="batches to train on (3600; food 700; the paper's 30 epochs)",
    )
    parser.add_argument("--rendered", type=common.at_least(0), metavar="N", help="prints to render (1550; food 800)")
    parser.add_argument(
        "--start", type=Path, metavar="CHECKPOINT", help="begin from another run's network, not from ResNet-18"
    )


def run(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export.con4vit import detector, paper, pipeline
    from edgeinfer_export.con4vit.network import Detector
    from edgeinfer_export.con4vit.stem import Stem
    from edgeinfer_export.datasets import read_checked
    from edgeinfer_export.hosts import best_device, rank
    from edgeinfer_export.training import Run

    train, dev, prints = read_checked(args.data)
    name, checkpoint = args.output.stem, args.work / f"{args.output.stem}.pt"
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
        if start is not None and not (isinstance(start, Detector) and isinstance(start.stem, Stem)):
            raise EdgeinferError(f"{args.start} is of the paper's configuration, or distilled")
        plan = Run(args.steps or _STEPS[recipe.material], args.seed, checkpoint)
        file = pipeline.shipped_configuration(name, train, dev, prints, recipe, plan, args.work / "cache", start)
    if rank():
        return []
    file.save(args.output)
    results = [f"{measure.replace('_', ' ')}: {value}" for measure, value in file.manifest["results"].items()]
    return [*results, f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB)"]
