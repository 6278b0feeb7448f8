"""Watch a farm and serve its dashboard, where printers can be added and set up."""

from __future__ import annotations

import argparse
from pathlib import Path

from edgeinfer.cli import common, watch


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, default=Path("farm.toml"), metavar="FILE", help="it need not exist yet (farm.toml)"
    )
    common.add_json(parser)
    common.add_dashboard(parser)
    parser.set_defaults(dashboard=True)


def run(args: argparse.Namespace) -> int:
    return watch.run(args, may_be_empty=True)
