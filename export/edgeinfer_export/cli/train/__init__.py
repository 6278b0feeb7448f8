"""Train a model, and write it as a calibrated int8 model file."""

from __future__ import annotations

import argparse
from pathlib import Path

from edgeinfer.cli import common
from edgeinfer.errors import needs_extra
from edgeinfer_export.cli.train import classifiers, con4vit, distil, second_look, vessels
from edgeinfer_export.cli.train.options import add_output, check_output

_METHODS = {
    "con4vit": ("the print-failure detector", con4vit.configure, con4vit.run),
    "second-look": ("the detector's slower and stronger look", second_look.configure, second_look.run),
    "distil": ("a light detector, from a heavier one's first look", distil.configure, distil.run),
    "classifier": (
        "a lab's classifier, on a pretrained backbone",
        classifiers.configure_general,
        classifiers.run_general,
    ),
    "capsnet": ("a capsule network, for eye photographs", classifiers.configure_capsnet, classifiers.run_capsnet),
    "pcam": ("a 94K CNN, for two classes of tissue patches", classifiers.configure_pcam, classifiers.run_pcam),
    "ga-svm": ("an SVM on selected maps, for few images", classifiers.configure_gasvm, classifiers.run_gasvm),
    "vessels": ("a segmenter, for photographs or volumes", vessels.configure, vessels.run),
}


def configure(parser: argparse.ArgumentParser) -> None:
    methods = parser.add_subparsers(metavar="METHOD", required=True)
    for name, (summary, add_options, train) in _METHODS.items():
        method = methods.add_parser(name, help=summary, description=f"Train {summary}.", allow_abbrev=False)
        method.add_argument("data", type=Path, metavar="DATA", help="a folder, or a CSV manifest")
        add_output(method)
        add_options(method)
        method.set_defaults(train=train)


def run(args: argparse.Namespace) -> int:
    check_output(args.output)
    with needs_extra("train"):
        from edgeinfer_export import hosts

        with hosts.joined():
            lines = args.train(args)
    for line in lines:
        common.tell(line)
    return 0
