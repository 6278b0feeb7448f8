"""`train second-look`."""

from __future__ import annotations

import argparse

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError
from edgeinfer_export.cli.train.options import add_count


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    add_count(parser, "--steps", 2000, "batches to train each of its heads on")
    add_count(parser, "--crops", 10000, "pairs of altered crops to learn from")
    add_count(parser, "--rendered", 900, "prints to render", least=0)


def run(args: argparse.Namespace) -> list[str]:
    from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile
    from edgeinfer.teach.teaching import ANCHORS
    from edgeinfer_export.con4vit import pipeline, second_look
    from edgeinfer_export.datasets import read_checked
    from edgeinfer_export.hosts import rank
    from edgeinfer_export.training import Run

    first = ModelFile.open(args.model).without_second_look()
    if ANCHORS not in first.members or "taught" in first.manifest:
        raise EdgeinferError(f"{args.model} is not an untaught model from `edgeinfer train con4vit`")
    train, dev, prints = read_checked(args.data)
    recipe = second_look.SecondLookRecipe(args.rendered, args.crops)
    plan = Run(args.steps, args.seed, args.work / f"{args.output.stem}-second-look.pt")
    file = pipeline.second_look_configuration(first, train, dev, prints, recipe, plan, args.work / "cache")
    if rank():
        return []
    file.manifest["name"] = args.output.stem
    file.save(args.output)
    first_look, second = (look["thresholds"]["defect"] for look in (file.manifest, file.manifest[SECOND_LOOK]))
    return [
        f"A pause needs a score of {first_look} from the first look, or {second} from the second",
        f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB)",
    ]
