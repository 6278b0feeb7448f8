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
    from edgeinfer.runtime.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")
    common.add_model(parser)
    parser.add_argument("--explain", action="store_true", help="write a heat map of each image")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("heatmaps"), metavar="DIR", help="for heat maps (%(default)s)"
    )
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    model = edgeinfer.load(args.model)
    if args.explain and "places" not in model.file.manifest["outputs"]:
        raise EdgeinferError(f"{args.model} gives no score for each place, so it has no heat map")
    failed = False
    for result in _results(model, args.paths, args.output if args.explain else None):
        failed |= "error" in result
        if args.json:
            common.print_json(result)
        elif "error" in result:
            common.tell(f"edgeinfer: {result['source']}: {result['error']}", error=True)
        else:
            heat_map = f"  heat map: {result['heat_map']}" if args.explain else ""
            common.tell(f"{result['source']}: {result['label']} ({result['scores'][result['label']]:.1%}){heat_map}")
    return int(failed)


def _results(model: Model, paths: list[str], heat_maps: Path | None) -> Iterator[dict[str, Any]]:
    from edgeinfer.sources.images import find_images

    for given in paths:
        try:
            sources = list(map(str, find_images(Path(given)))) if Path(given).is_dir() else [given]
        except (EdgeinferError, OSError):
            yield {"source": given, "error": "no images can be read there"}
            continue
        for source in sources:
            try:
                yield {"source": source, **_judged(model, Path(source), heat_maps)}
            except EdgeinferError as error:
                yield {"source": source, "error": str(error)}


def _judged(model: Model, path: Path, heat_maps: Path | None) -> dict[str, Any]:
    from edgeinfer.files import unused_path, write_atomically
    from edgeinfer.monitor import heatmap
    from edgeinfer.sources.images import decode, encode_jpeg, read_bytes

    data = read_bytes(path)
    prediction = model.predict(decode(data, model.input_size))
    result = {
        "label": prediction.label,
        "scores": {label: round(score, 6) for label, score in prediction.scores.items()},
    }
    if heat_maps is not None:
        target = unused_path(heat_maps / f"{path.stem}-heat.jpg")
        write_atomically(
            target, encode_jpeg(heatmap.with_places(decode(data, heatmap.showing_size), prediction.places))
        )
        result["heat_map"] = str(target)
    return result
