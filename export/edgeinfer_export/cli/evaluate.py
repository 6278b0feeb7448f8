"""Measure a model on labelled images, masks or whole prints, and write an HTML report."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import edgeinfer
from edgeinfer.cli import common
from edgeinfer.cli.teach import add_whole_prints, whole_prints
from edgeinfer.errors import EdgeinferError, needs_extra
from edgeinfer_export.cli.train.options import add_listing, listing_of
from edgeinfer_export.lab.listing import Listing

if TYPE_CHECKING:
    from edgeinfer.runtime.model import Model
    from edgeinfer_export.datasets import Still, WholePrint
    from edgeinfer_export.evaluation.prints import PrintResult
    from edgeinfer_export.evaluation.stills import SourceResult

Item = TypeVar("Item", "Still", "WholePrint")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        metavar="DATA",
        help="a folder for each class (ok and defect), folders of images and masks, or a CSV manifest",
    )
    parser.add_argument("--prints", type=Path, metavar="CSV", help="a list of whole prints (sequences.csv in DATA)")
    add_whole_prints(parser)
    parser.add_argument("--split", nargs="+", help="which parts of a manifest to use (dev or val, if it has one)")
    parser.add_argument("--source", nargs="+", help="only stills of these sources")
    parser.add_argument("-o", "--output", type=Path, default=Path("report.html"), metavar="FILE", help="(%(default)s)")
    common.add_model(parser)
    common.add_json(parser)
    common.add_settings(
        parser, "sensitivity", "hold", "grace", "area", "ignore", "job", "frame_seconds", "look_seconds"
    )
    add_listing(parser)
    common.add_settings(parser, "bit_depth", "microns_per_pixel", "channels")
    parser.add_argument(
        "--include-training", action="store_true", help="also score the images that a lab model was trained on"
    )


def run(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() not in (".html", ".htm"):
        raise EdgeinferError(f"the report is a web page: end {args.output} with .html")
    model = edgeinfer.load(args.model)
    if model.is_for_prints:
        is_for_lab = args.bit_depth or args.microns_per_pixel or args.channels or args.include_training
        if listing_of(args, args.data) != Listing(args.data) or is_for_lab:
            raise EdgeinferError(
                "--where, --encoding, the columns, --channels, --include-training, --bit-depth and --microns-per-pixel "
                "are for lab models"
            )
        return _run_on_prints(args, model)
    if args.data is None or args.prints or args.healthy or args.failed or args.source or args.job:
        raise EdgeinferError(f"{model.name} is a lab model: give DATA, and no prints")
    with needs_extra("report"):
        from edgeinfer_export.evaluation import lab

    analyser = lab.Analyser(model, args.bit_depth, args.microns_per_pixel, args.channels)
    figures, lines, notes, report = lab.evaluate(
        analyser, listing_of(args, args.data), args.split, args.output, include_training=args.include_training
    )
    report.save(args.output)
    for note in notes:
        common.tell(note, error=True)
    for line in [json.dumps(figures)] if args.json else lines:
        common.tell(line)
    common.tell(f"Wrote {args.output}, and {args.output.with_suffix('.predictions.csv')}", error=args.json)
    return 0


def _run_on_prints(args: argparse.Namespace, model: Model) -> int:
    from edgeinfer.detect.check import operating_points
    from edgeinfer.runtime.score_map import probability
    from edgeinfer.teach.jobfile import open_jobs
    from edgeinfer_export.evaluation.own_prints import replay_with_jobs, was_taught
    from edgeinfer_export.evaluation.prints import replay_print
    from edgeinfer_export.evaluation.stills import by_source, score_stills

    settings, (stills, wholes) = common.spec_from(args, "source"), _chosen(args)
    scored, left_out = score_stills(model, stills)
    jobs, followed, notes = open_jobs(settings.job), [], []
    taught: list[bool] = []
    for whole in wholes:
        try:
            is_taught = was_taught(whole.path, model, jobs)
            result, comparison = (
                replay_with_jobs(model, settings, whole, jobs) if jobs else (replay_print(model, settings, whole), None)
            )
        except EdgeinferError as error:
            left_out.append(str(error))
            continue
        followed.append(result)
        taught.append(is_taught)
        notes += [f"{whole.path} was also taught, so its result says nothing of the next print"] * is_taught
        notes += [f"{whole.path}: {comparison}"] * bool(comparison)
    for line in notes:
        common.tell(f"edgeinfer: {line}", error=True)
    for line in left_out:
        common.tell(f"edgeinfer: left out {line}", error=True)
    if not scored and not followed:
        raise EdgeinferError("nothing is left to measure")
    sources = by_source(scored)
    (_print_json if args.json else _print_words)(sources, followed, taught)

    with needs_extra("report"):
        from edgeinfer_export.evaluation import sections
        from edgeinfer_export.report import Report

    report = Report(f"Evaluation of {model.name}")
    splits = sorted(({still.split for still in stills} | {whole.split for whole in wholes}) - {""})
    data = ", ".join([str(args.data or args.prints or "the prints below"), *splits])
    report.note(
        f"Data: {data}. Back end: {model.backend}. "
        f"Sensitivity {settings.sensitivity:g}, hold {settings.hold:g} s, grace {settings.grace:g} s."
    )
    for line in notes:
        report.note(f"{line}.")
    if scored:
        sections.add_stills(report, sources, scored)
    if followed:
        sections.add_prints(
            report, followed, probability(sum(operating_points(model.thresholds, settings.sensitivity)))
        )
    if left_out:
        report.heading("Left out")
        report.table(["what and why"], [[line] for line in left_out])
    report.save(args.output)
    common.tell(f"Wrote {args.output}", error=args.json)
    return 0


def _chosen(args: argparse.Namespace) -> tuple[list[Still], list[WholePrint]]:
    from edgeinfer_export.datasets import WholePrint, prints_beside, read_prints, read_stills
    from edgeinfer_export.evaluation.own_prints import recorded_seconds

    stills = _in_split(read_stills(args.data), args.split) if args.data else []
    if unknown := set(args.source or ()) - {still.source for still in stills}:
        raise EdgeinferError(
            f"there is no source {', '.join(sorted(unknown))} among {', '.join(sorted({s.source for s in stills}))}"
        )
    stills = [still for still in stills if not args.source or still.source in args.source]
    listed = (
        read_prints(args.prints) if args.prints else prints_beside(args.data) if args.data and not args.source else []
    )
    wholes = _in_split(listed, args.split)
    for path, onset in whole_prints(args):
        wholes.append(WholePrint(path, onset is not None, onset, args.frame_seconds or recorded_seconds(path)))
    for whole in wholes:
        if not whole.path.exists():
            raise EdgeinferError(f"there is no {whole.path}")
    if not stills and not wholes:
        raise EdgeinferError(
            "there is nothing to measure: give DATA, --prints, --healthy or --failed, and a --split that exists"
        )
    return stills, wholes


def _in_split(items: list[Item], wanted: list[str] | None) -> list[Item]:
    from edgeinfer_export.datasets import CHOOSING_SPLITS

    splits = {split.lower() for split in wanted or ()} or {item.split for item in items} & CHOOSING_SPLITS
    return [item for item in items if not splits or item.split in splits]


def _print_json(sources: list[SourceResult], followed: list[PrintResult], taught: list[bool]) -> None:
    from edgeinfer_export.evaluation.prints import totals

    for result in sources:
        counts = {"ok": int((~result.truth).sum()), "defect": int(result.truth.sum()), "groups": result.groups}
        common.print_json(
            {"source": result.source, **counts, **{name: asdict(value) for name, value in result.metrics.items()}}
        )
    for one, is_taught in zip(followed, taught, strict=True):
        fields = ("onset", "false_warnings", "false_pauses", "caught_at", "delay_frames", "delay_seconds")
        common.print_json(
            {
                "print": one.name,
                "frames": len(one.scores),
                "taught": is_taught,
                **{field: getattr(one, field) for field in fields},
            }
        )
    if followed:
        common.print_json({"prints": len(followed), **totals(followed)})


def _print_words(sources: list[SourceResult], followed: list[PrintResult], taught: list[bool]) -> None:
    from edgeinfer_export.evaluation.prints import in_words, outcome, totals

    for result in sources:
        found = result.metrics
        common.tell(
            f"{result.source} ({len(result.truth)} stills): AUC {found['auc']}, "
            f"recall {found['recall']}, ok called defect {found['false_alarm_rate']}"
        )
    for one, is_taught in zip(followed, taught, strict=True):
        common.tell(f"{one.name}{' (also taught)' * is_taught}: {outcome(one)}")
    if followed:
        common.tell(in_words(totals(followed)))
