"""Adapt a segmenter to a new device, from several unlabelled views of each eye."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import edgeinfer
from edgeinfer.cli import common
from edgeinfer.errors import needs_extra, require_range
from edgeinfer_export.cli.train.options import add_count, add_listing, add_output, check_output, listing_of, written


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file from `train vessels`")
    parser.add_argument("views", type=Path, metavar="VIEWS", help="a folder for each eye, or a CSV manifest")
    add_output(parser)
    add_listing(parser, labels=False)
    parser.add_argument("--auxiliary", metavar="MODEL", help="a segmenter for the views of another modality")
    parser.add_argument(
        "--until", choices=("ground", "integrate", "adapt"), default="adapt", help="the last step to run (%(default)s)"
    )
    add_count(parser, "--steps", 700, "batches to adapt on")
    parser.add_argument("--rate", type=float, default=1.2e-3, help="the learning rate (%(default)g)")
    parser.add_argument("--ablation", action="store_true", help="also write a model for each ingredient alone")
    common.add_instrument(parser, scale=False)


def run(args: argparse.Namespace) -> int:
    check_output(args.output)
    require_range("the rate", args.rate, 1e-7, 0.1)
    with needs_extra("train"):
        from edgeinfer.runtime.modelfile import float32_twin_of
        from edgeinfer_export import hosts
        from edgeinfer_export.adapt import pipeline, student, views
        from edgeinfer_export.vessels.segmenter import Segmenter

    variants = [pipeline.variant_path(args.output, title) for title in (pipeline.STATISTICS, *pipeline.ABLATIONS)]
    for output in (args.output, float32_twin_of(args.output), *variants * args.ablation):
        common.refuse_overwriting(output, *(os.path.expanduser(one) for one in (args.model, args.auxiliary) if one))
    model, auxiliary = edgeinfer.load(args.model), edgeinfer.load(args.auxiliary) if args.auxiliary else None
    Segmenter.of(model)  # refuses another kind of model before the views are read
    eyes = views.with_pixels(views.listed_eyes(listing_of(args, args.views)), model, auxiliary, args.bit_depth)
    recipe = student.AdaptationRecipe(args.steps, args.rate)
    request = pipeline.Request(args.output, args.work, args.seed, recipe, args.until, args.ablation, args.bit_depth)
    with hosts.joined():
        lines, warnings = pipeline.run(model, auxiliary, eyes, request)
    for warning in warnings:
        common.tell(f"edgeinfer: {warning}", error=True)
    ending = (
        written(args.output, records=False)
        if lines and args.until == "adapt"
        else f"Wrote {args.output.with_suffix('.html')}"
    )
    for line in lines and [*lines, ending]:
        common.tell(line)
    return 0
