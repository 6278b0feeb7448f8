"""A label for each pixel of a picture of any size. The network only ever sees one tile."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.prediction import Prediction

Network = Callable[[np.ndarray], np.ndarray]
"""From a uint8 tile (H, W, C) to logits (classes, H, W)."""

_MARGIN_SHARE = 8  # an eighth of a tile on each inner side is context, and is thrown away


def tiled_logits(
    pixels: np.ndarray, spec: ImageInput, network: Network
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Windows that cover the picture once, each with its logits."""
    rows, columns = _spans(len(pixels), spec.height, spec.step), _spans(pixels.shape[1], spec.width, spec.step)
    for (down, kept_rows), (across, kept_columns) in itertools.product(rows, columns):
        tile = pixels[down, across]
        padded = np.pad(tile, [(0, -side % spec.step) for side in tile.shape[:2]] + [(0, 0)], "edge")
        inside = (
            slice(kept.start - seen.start, kept.stop - seen.start)
            for kept, seen in ((kept_rows, down), (kept_columns, across))
        )
        yield (kept_rows, kept_columns), network(padded)[:, *inside]


def _spans(size: int, tile: int, step: int) -> list[tuple[slice, slice]]:
    """What each tile sees and what it keeps. Tiles start on whole steps, so that pooling falls as on the whole."""
    margin = tile // _MARGIN_SHARE // step * step
    steps, inner = -(-size // step), (tile - 2 * margin) // step
    count = max(1, -(-(steps - 2 * margin // step) // inner))
    between = np.linspace(margin // step, steps - margin // step, count + 1).round().astype(int)[1:-1] * step
    return [
        (slice(max(0, start - margin), min(size, stop + margin)), slice(start, stop))
        for start, stop in itertools.pairwise([0, *between.tolist(), size])
    ]


def mask_of(pixels: np.ndarray, spec: ImageInput, network: Network) -> np.ndarray:
    mask = np.empty(pixels.shape[:2], np.uint8)
    for window, logits in tiled_logits(pixels, spec, network):
        mask[window] = logits.argmax(0)
    return mask


def summary(
    mask: np.ndarray, size: tuple[int, ...], labels: tuple[str, ...], microns_per_pixel: float | None
) -> Prediction:
    """The label is the largest class but the first, which is the background."""
    image = Image.fromarray(mask).resize((size[1], size[0]), Image.Resampling.NEAREST)
    counts = dict(zip(labels, image.histogram(), strict=False))
    found = {label: count for label, count in counts.items() if count and label != labels[0]}
    figures: dict[str, float] = {f"{label}_pixels": counts[label] for label in labels[1:]}
    if microns_per_pixel:
        figures |= {f"{label}_mm2": round(counts[label] * (microns_per_pixel / 1000) ** 2, 6) for label in labels[1:]}
    shares = {label: count / (size[0] * size[1]) for label, count in counts.items()}
    label = max(found, key=found.__getitem__, default=labels[0])
    return Prediction(label, shares, review=not found, mask=np.asarray(image), figures=figures)
