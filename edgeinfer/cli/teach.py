"""Teach the detector your own printer, from a few frames of it."""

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
    from edgeinfer.teach.teaching import Example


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
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the model file to write")
    parser.add_argument(
        "--model",
        default="con4vit",
        metavar="NAME|FILE",
        help="the model to teach; a taught one keeps its examples (con4vit)",
    )
    parser.add_argument(
        "--examples-from", metavar="FILE", help="also use this taught model's examples, as after an upgrade"
    )
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from edgeinfer.runtime.modelfile import ModelFile
    from edgeinfer.teach.teaching import examples_in, teach

    model = edgeinfer.load(args.model)
    ok, defect = _read(args.ok, "ok"), _read(args.defect, "defect")
    for jpeg in ok.keys() & defect.keys():
        raise EdgeinferError(f"{ok[jpeg][0]} is given as ok, and {defect[jpeg][0]}, the same picture, as defect")
    examples = examples_in(ModelFile.open(args.examples_from)) if args.examples_from else []
    examples += [example for _, example in (ok | defect).values()]
    if not examples and not examples_in(model.file):
        raise EdgeinferError("give frames with --ok and --defect")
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


def _read(paths: list[Path], label: str) -> dict[bytes, tuple[Path, Example]]:
    from edgeinfer.detect.picture import why_unusable
    from edgeinfer.sources.images import find_images, read_image
    from edgeinfer.teach.teaching import MAX_EXAMPLES, as_example

    for path in paths:
        if not path.exists():
            raise EdgeinferError(f"there is no {path}")
    files = [file for path in paths for file in (find_images(path) if path.is_dir() else [path])]
    if len(files) > MAX_EXAMPLES:
        raise EdgeinferError(
            f"there are {len(files)} {label} frames: teaching takes at most {MAX_EXAMPLES} in all, and 20 go a long way"
        )
    examples = {}
    for file in files:
        try:
            rgb = read_image(file)
            if reason := why_unusable(rgb):
                raise EdgeinferError(f"{file}: {reason}")
        except EdgeinferError as error:
            common.tell(f"edgeinfer: left out {error}", error=True)
            continue
        example = as_example(rgb, label)
        examples[example.jpeg] = file, example
    if files and not examples:
        raise EdgeinferError(f"none of the {label} frames can be used")
    return examples
