"""Options that the training commands share."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer_export.lab.listing import Listing

_MOST_SEED = 2**31
_COLUMNS = ("path", "patient", "label")


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the model file, NAME.eim")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("runs"),
        metavar="DIR",
        help="checkpoints and caches; run again to resume (%(default)s)",
    )
    parser.add_argument("--seed", type=common.at_least(0, _MOST_SEED), default=0)


def check_output(output: Path) -> None:
    """Now, not after an hour of training."""
    if output.suffix != ".eim" or output.is_dir():
        raise EdgeinferError(f"the output is a file whose name ends with .eim, not {output}")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise EdgeinferError(f"cannot write {output}: {one_line(error)}") from error


def add_listing(parser: argparse.ArgumentParser, *, labels: bool = True) -> None:
    group = parser.add_argument_group("a lab's manifest")
    group.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="use only these rows of the manifest; may be repeated",
    )
    for name in _COLUMNS if labels else _COLUMNS[:-1]:
        group.add_argument(f"--{name}-column", metavar="NAME", help=f"what it calls its column of {name}s")
    group.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16 (%(default)s)")


def listing_of(args: argparse.Namespace, data: Path) -> Listing:
    columns = {name: title for name in _COLUMNS if (title := getattr(args, f"{name}_column", None))}
    return Listing(data, args.where, columns, args.encoding)


def add_count(parser: argparse.ArgumentParser, flag: str, default: int, meaning: str, least: int = 1) -> None:
    parser.add_argument(flag, type=common.at_least(least), default=default, metavar="N", help=f"{meaning} ({default})")


def written(output: Path, *, records: bool = True) -> str:
    return (
        f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB), its float32 twin, "
        f"{'its split and predictions as CSV, ' * records}and the report {output.with_suffix('.html')}"
    )
