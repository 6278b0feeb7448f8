"""Judge images, or folders of them."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import edgeinfer
from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError

if TYPE_CHECKING:
    from edgeinfer.lab.analyser import Analyser, Finding


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")
    common.add_model(parser)
    parser.add_argument("--explain", action="store_true", help="write a heat map of each image")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="for heat maps (heatmaps) or masks (masks)")
    common.add_json(parser)
    common.add_instrument(parser)


def run(args: argparse.Namespace) -> int:
    from edgeinfer.events import result_in_words
    from edgeinfer.lab.analyser import Analyser

    model = edgeinfer.load(args.model)
    if args.explain and not (model.segments or model.tiles or "places" in model.file.manifest["outputs"]):
        raise EdgeinferError(f"{args.model} gives no score for each place, so it has no heat map")
    drawing = model.segments or args.explain
    folder = (args.output or Path("masks" if model.segments else "heatmaps")) if drawing else None
    failed = False
    for result in _results(Analyser(model, args.bit_depth, args.microns_per_pixel), args.paths, folder):
        failed |= "error" in result
        if args.json:
            common.print_json(result)
        else:
            common.tell("edgeinfer: " * ("error" in result) + result_in_words(result), error="error" in result)
    return int(failed)


def _results(analyser: Analyser, paths: list[str], folder: Path | None) -> Iterator[dict[str, Any]]:
    for given in paths:
        sources = [given]
        if Path(given).is_dir():
            own_output = folder.resolve() if folder and folder.resolve() != Path(given).resolve() else None
            sources = [str(path) for path in analyser.files_under(Path(given)) if path.parent.resolve() != own_output]
        if not sources:
            yield {"source": given, "error": "no images can be read there"}
        for source in sources:
            try:
                for page, pixels in analyser.pictures(Path(source)):
                    finding = analyser.look(pixels, page)
                    drawn = _drawn(analyser, Path(source), finding, folder) if folder else {}
                    yield {"source": source, **finding.fields(), **drawn}
            except EdgeinferError as error:
                yield {"source": source, "error": str(error)}


def _drawn(analyser: Analyser, path: Path, finding: Finding, folder: Path) -> dict[str, str]:
    from edgeinfer.detect.heatmap import showing_size
    from edgeinfer.files import unused_path, write_atomically
    from edgeinfer.lab.pictures import pictures_of
    from edgeinfer.sources.images import read_image

    shrunk = analyser.model.is_for_prints and finding.page is None and analyser.bit_depth is None
    pixels = read_image(path, showing_size) if shrunk else finding.pixels
    stem, written = path.stem + (f"-page{finding.page}" if finding.page else ""), {}
    for kind, (ending, data) in pictures_of(pixels, finding.prediction, analyser.model.labels).items():
        write_atomically(target := unused_path(folder / f"{stem}-{ending}"), data)
        written[kind] = str(target)
    return written
