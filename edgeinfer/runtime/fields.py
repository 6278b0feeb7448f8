"""A microscope's field, judged in tiles by a model that was trained on patches."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime import score_map
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.novelty import UNLIKE, Novelty
from edgeinfer.runtime.prediction import Decision, Prediction

EMPTY_LOGIT = -20.0
MAX_SQUARES = 2**24
_ONE_COMPARED_IN = 7  # tiles, with the training images
_LEAST_TISSUE = 0.05  # of a tile's centre
_STAINED, _DARK = 18, 30  # levels of colour; levels of brightness, as outside a field stop
_TEXTURED = 6.0  # the standard deviation that tells unstained tissue from glass
_ROUNDING = 2  # pixels


def is_one_patch(size: tuple[int, ...], spec: ImageInput, *, scale_is_stated: bool) -> bool:
    """A smaller picture of no stated scale is taken for a patch that was shrunk."""
    spare = (size[0] - spec.height, size[1] - spec.width)
    if min(spare) < -_ROUNDING and (scale_is_stated or max(spare) > _ROUNDING):
        raise EdgeinferError(
            f"at the model's scale the image is {size[1]}x{size[0]}, less than one tile of {spec.width}x{spec.height}"
        )
    return max(spare) <= _ROUNDING


@dataclass(frozen=True)
class Tiles:
    stride: int
    """Also the side of the central square that a tile's label is about."""

    def __post_init__(self) -> None:
        if not isinstance(self.stride, int) or self.stride < 8:
            raise ValueError("its tiles' stride is not a whole number from 8 up")


class Scan:
    """Every square of a field is the centre of one tile. Beyond the edges, a tile sees the field mirrored."""

    def __init__(
        self,
        size: tuple[int, ...],
        spec: ImageInput,
        tiles: Tiles,
        decision: Decision,
        judge: Callable[[np.ndarray], Prediction],
        novelty: Novelty | None,
    ) -> None:
        self.spec, self.stride = spec, tiles.stride
        self._decision, self._judge, self._novelty = decision, judge, novelty
        if math.prod(-(-side // self.stride) for side in size[:2]) > MAX_SQUARES:
            raise EdgeinferError(
                f"at the model's scale it has more than the limit of {MAX_SQUARES >> 20} million tiles"
            )
        self._rows, self._columns = _spans(size[0], spec.height, self.stride), _spans(size[1], spec.width, self.stride)
        self.grid = np.full((len(self._rows), len(self._columns)), EMPTY_LOGIT, np.float32)
        self._judged, self._distances = 0, list[float]()

    def window(self, rows: slice, columns: slice) -> tuple[slice, ...]:
        """The pixels that a block of tiles sees."""
        seen = ([tile for tile, _ in spans] for spans in (self._rows[rows], self._columns[columns]))
        return tuple(slice(int(np.min(tiles)), int(np.max(tiles)) + 1) for tiles in seen)

    def judge(self, rgb: np.ndarray, rows: slice, columns: slice, glass: np.ndarray) -> None:
        """`rgb` is the block's window."""
        (top, left), side = (part.start for part in self.window(rows, columns)), self.stride
        for row, (down, y) in enumerate(self._rows[rows], rows.start or 0):
            band = rgb[down - top]
            for column, (across, x) in enumerate(self._columns[columns], columns.start or 0):
                if _holds_tissue(rgb[y - top : y - top + side, x - left : x - left + side], glass):
                    tile = band.take(across - left, 1)
                    self.grid[row, column] = score_map.logit_of(self._judge(tile).scores[self._decision.labels[1]])
                    if self._novelty and self._judged % _ONE_COMPARED_IN == 0:
                        self._distances.append(self._novelty.distance(tile))
                    self._judged += 1

    def result(self) -> Prediction:
        judged = self.grid[self.grid > EMPTY_LOGIT]
        score = score_map.probability(score_map.pool(judged)) if judged.size else 0.0
        positive = int((judged > self._decision.logit).sum())
        found = self._decision.of([1 - score, score])
        if not judged.size:
            found = found.doubted("it shows no tissue")
        elif self._distances and np.median(self._distances) > 1:
            found = found.doubted(UNLIKE)
        elif positive and found.label == self._decision.labels[0]:
            found = found.doubted(f"a tile is {self._decision.labels[1]}, though too few to decide")
        figures = {"tiles": judged.size, "empty_tiles": self.grid.size - judged.size, "positive_tiles": positive}
        return replace(found, places=self.grid, figures={**figures})


def _spans(size: int, side: int, stride: int) -> list[tuple[np.ndarray, int]]:
    """Along one axis, the pixels of each tile, and where its centre starts."""
    starts = np.linspace(0, size - stride, -(-size // stride)).round().astype(int).tolist()
    mirrored = np.pad(np.arange(size), side, "symmetric")
    first = side - (side - stride) // 2
    return [(mirrored[first + start :][:side], start) for start in starts]


def glass_of(rgb: np.ndarray) -> np.ndarray:
    return np.percentile(rgb[::8, ::8], 99, axis=(0, 1))


def _holds_tissue(square: np.ndarray, glass: np.ndarray) -> bool:
    """Glass is flat, and as bright as the field gets. A lamp may tint it, so its colour is measured, within reason."""
    pixels = square.reshape(-1, 3).astype(np.float32)
    if glass.min() > 0.75 * glass.max() > 100:
        pixels *= glass.max() / glass
    red, green, blue = pixels.T
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    lit = high > _DARK
    return bool(
        ((high - low > _STAINED) & lit).mean() > _LEAST_TISSUE or (lit.mean() > 0.9 and green.std() > _TEXTURED)
    )
