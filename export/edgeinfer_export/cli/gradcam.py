"""Draw Grad-CAM over an image, from a training checkpoint."""

from __future__ import annotations

import argparse
from pathlib import Path

from edgeinfer.cli import common
from edgeinfer.errors import needs_extra
from edgeinfer.files import write_atomically


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument("-o", "--output", type=Path, default=Path("gradcam.jpg"), metavar="JPEG", help="(%(default)s)")


def run(args: argparse.Namespace) -> int:
    with needs_extra("train"):
        from edgeinfer.detect.heatmap import with_heat
        from edgeinfer.sources.images import encode_jpeg, read_image
        from edgeinfer_export.con4vit.gradcam import grad_cam
        from edgeinfer_export.con4vit.pipeline import from_checkpoint

    common.refuse_overwriting(args.output, args.image, args.checkpoint)
    rgb = read_image(args.image)
    write_atomically(args.output, encode_jpeg(with_heat(rgb, grad_cam(from_checkpoint(args.checkpoint), rgb))))
    common.tell(f"Wrote {args.output}")
    return 0
