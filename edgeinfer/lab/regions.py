"""A slide's positive squares as GeoJSON, in the form that QuPath imports: in pixels of the largest level."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator

import numpy as np

from edgeinfer.runtime.score_map import probability

_COLOUR = [200, 0, 0]


def rectangles(marked: np.ndarray) -> Iterator[tuple[int, int, int, int]]:
    """Top, left, bottom and right of rectangles that cover each marked square once."""
    open_since: dict[tuple[int, int], int] = {}
    for row, line in enumerate([*marked, marked[0] & False]):
        edges = np.flatnonzero(np.diff(line, prepend=False, append=False)).tolist()
        runs = set(zip(edges[::2], edges[1::2], strict=True))
        for left, right in sorted(open_since.keys() - runs):
            yield open_since.pop((left, right)), left, row, right
        open_since |= dict.fromkeys(runs - open_since.keys(), row)


def geojson(logits: np.ndarray, threshold: float, label: str, size: tuple[int, int]) -> bytes:
    down, across = size[0] / logits.shape[0], size[1] / logits.shape[1]
    text, separator = io.BytesIO(), b"\n"
    text.write(b'{"type": "FeatureCollection", "features": [')
    for top, left, bottom, right in rectangles(logits > threshold):
        corners = ((left, top), (right, top), (right, bottom), (left, bottom), (left, top))
        feature = {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[round(x * across), round(y * down)] for x, y in corners]],
            },
            "properties": {
                "objectType": "detection",
                "classification": {"name": label, "color": _COLOUR},
                "measurements": {"highest score": round(probability(logits[top:bottom, left:right].max()), 3)},
            },
        }
        text.write(separator + json.dumps(feature, separators=(",", ":")).encode())
        separator = b",\n"
    text.write(b"\n]}\n")
    return text.getvalue()
