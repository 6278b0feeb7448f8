"""Teach the detector your own printer from frames or whole prints, or learn a job from its good runs."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import edgeinfer
from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError

if TYPE_CHECKING:
    from edgeinfer.runtime.modelfile import ModelFile


def configure(parser: argparse.ArgumentParser) -> None:
    for label, showing in (("ok", "healthy prints"), ("defect", "failed prints")):
        parser.add_argument(
            f"--{label}",
            nargs="+",
            action="extend",
            default=[],
            type=Path,
            metavar="PATH",
            help=f"images or folders of {showing}",
        )
    add_whole_prints(parser)
    parser.add_argument(
        "--job",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="RUN",
        help="learn a job for `watch --job` from its good runs, each a folder or a video; two let it pause",
    )
    parser.add_argument(
        "--file",
        action="append",
        default=[],
        metavar="NAME",
        help="the job's file on the printer, such as star.gcode, if the runs were not recorded with it",
    )
    parser.add_argument(
        "--gcode",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="the job's G-code, to know it by its content, if the runs were not recorded with it",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the model or job to write")
    parser.add_argument(
        "--model",
        metavar="NAME|FILE",
        help="the model to teach; a taught one keeps its examples (con4vit)",
    )
    parser.add_argument(
        "--examples-from", metavar="FILE", help="also use this taught model's examples, as after an upgrade"
    )
    common.add_json(parser)


def add_whole_prints(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--healthy",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="PATH",
        help="healthy prints, each a folder, a video or an animated GIF",
    )
    parser.add_argument(
        "--failed",
        nargs=2,
        action="append",
        default=[],
        metavar=("PATH", "ONSET"),
        help="a failed print and its first bad frame, counted from 0",
    )


def whole_prints(args: argparse.Namespace) -> list[tuple[Path, int | None]]:
    """Each with its onset, if it failed."""
    for path, onset in args.failed:
        if not onset.isdecimal() or len(onset) > 9:
            raise EdgeinferError(f"the onset of {path} is {onset!r}: give a frame's number")
    return [(path, None) for path in args.healthy] + [(Path(path), int(onset)) for path, onset in args.failed]


def run(args: argparse.Namespace) -> int:
    if not args.job:
        if args.file or args.gcode:
            raise EdgeinferError(f"{'--file' if args.file else '--gcode'} names a job: give its good runs with --job")
        return _teach_detector(args)
    if args.ok or args.defect or args.healthy or args.failed or args.model or args.examples_from:
        raise EdgeinferError("a job is learned from good runs alone: teach a model with a command of its own")
    return _learn_job(args)


def _learn_job(args: argparse.Namespace) -> int:
    from edgeinfer.design.reading import read_design_file
    from edgeinfer.teach.jobfile import open_job, save_job
    from edgeinfer.teach.jobs import learn_job, read_runs

    if args.output.exists():
        try:
            open_job(args.output)
        except EdgeinferError as error:
            raise EdgeinferError(f"{args.output} exists and is not a job: choose another output") from error
    fingerprints = tuple(read_design_file(path).fingerprint for path in args.gcode)
    runs = read_runs(args.job)
    _tell_left_out([line for one in runs for line in one.left_out])
    job = learn_job(args.output.stem, runs, (*args.file, *(path.name for path in args.gcode)), fingerprints)
    save_job(job, args.output)
    if args.json:
        counts = {"runs": len(runs), "frames": len(job.pictures), "files": job.files}
        common.print_json({"job": str(args.output), "validated": job.doubt is None, "doubt": job.doubt, **counts})
        return 0
    standing = f"Unvalidated: {job.doubt}." if job.doubt else "Validated: each run passes against the rest."
    common.tell(f"Learned {job.name} from {len(job.pictures)} frames. {standing}")
    if job.fingerprints:
        common.tell("It applies when the printer prints the same G-code, under any name.")
    elif job.files:
        common.tell(f"It applies when the printer prints {' or '.join(job.files)}.")
    else:
        common.tell("It is known by its looks alone. To pause a printer that names its file, it needs --file NAME.")
    common.tell(
        f"Wrote {args.output}, for `watch --job`. It {'can only warn' if job.doubt else 'may pause a printer'}."
    )
    return 0


def _teach_detector(args: argparse.Namespace) -> int:
    from edgeinfer.runtime.modelfile import ModelFile
    from edgeinfer.teach.examples import examples_of_prints, examples_of_stills
    from edgeinfer.teach.teaching import MAX_EXAMPLES, examples_in, teach

    model = edgeinfer.load(args.model or "con4vit")
    left_out: list[str] = []
    examples = examples_in(ModelFile.open(args.examples_from)) if args.examples_from else []
    try:
        examples += examples_of_stills(args.ok, args.defect, left_out)
        room = MAX_EXAMPLES - len({example.jpeg for example in examples + examples_in(model.file)})
        examples += examples_of_prints(whole_prints(args), room, left_out)
    finally:
        _tell_left_out(left_out)
    if not examples and not examples_in(model.file):
        raise EdgeinferError("give frames with --ok and --defect, prints with --healthy and --failed, or --job")
    file, lesson = teach(model, examples)
    if args.output.exists() and not {e.jpeg for e in examples_in(_existing(args.output))} <= {
        e.jpeg for e in examples_in(file)
    }:
        raise EdgeinferError(
            f"{args.output} holds examples that would be lost: "
            f"add --examples-from {args.output}, or choose another output"
        )
    file.save(args.output)
    if args.json:
        common.print_json({"model": str(args.output), "validated": lesson.doubt is None, **asdict(lesson)})
    else:
        common.tell(lesson.summary())
        common.tell(f"Wrote {args.output}. It {'can only warn' if lesson.doubt else 'may pause a printer'}.")
    return 0


def _existing(path: Path) -> ModelFile:
    from edgeinfer.runtime.modelfile import ModelFile

    try:
        return ModelFile.open(path)
    except EdgeinferError as error:
        raise EdgeinferError(f"{path} exists and is not a model file: choose another output") from error


def _tell_left_out(lines: list[str]) -> None:
    for line in lines:
        common.tell(f"edgeinfer: left out {line}", error=True)
