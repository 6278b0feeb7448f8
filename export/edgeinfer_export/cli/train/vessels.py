"""`train vessels`."""

from __future__ import annotations

import argparse

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError
from edgeinfer_export.cli.train.options import add_count, add_listing, listing_of, written


def configure(parser: argparse.ArgumentParser) -> None:
    add_listing(parser, labels=False)
    common.add_instrument(parser, scale=False)
    add_count(parser, "--steps", 5000, "batches to train on")
    parser.add_argument(
        "--classes",
        metavar="A,B,...",
        help="names for the masks' values, lowest first; higher values are ignored (by how many there are)",
    )
    parser.add_argument(
        "--size",
        type=common.at_least(0, 8192),
        metavar="PX",
        help="the longer side that every image is brought to, or 0 to keep each as it is (the data's, up to 768)",
    )
    parser.add_argument("--depth-axis", type=int, choices=range(3), default=0, help="of volumes (%(default)s)")


def run(args: argparse.Namespace) -> list[str]:
    from edgeinfer_export.vessels import masks, source

    names = None if args.classes is None else [name.strip() for name in args.classes.split(",") if name.strip()]
    if names is not None and not 2 <= len(names) == len(set(names)):
        raise EdgeinferError("--classes needs two or more different names, the background first")
    options = {name: getattr(args, name) for name in ("work", "seed", "steps", "size", "bit_depth", "depth_axis")}
    lines = source.run(masks.read_masked(listing_of(args, args.data)), args.output, names=names, **options)
    return lines and [*lines, written(args.output)]
