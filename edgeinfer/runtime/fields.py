"""A microscope's field, judged in tiles by a model that was trained on patches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime import score_map
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.prediction import Prediction

EMPTY_LOGIT = -20.0
_LEAST_TISSUE = 0.05  # of a tile's centre
_STAINED, _DARK = 18, 30  # levels of colour; levels of brightness, as outside a field stop
_TEXTURED = 6.0  # the standard deviation that tells unstained tissue from glass
_ROUNDING = 2  # pixels


def is_one_patch(rgb: np.ndarray, spec: ImageInput, *, scale_is_stated: bool) -> bool:
    """A smaller picture of no stated scale is taken for a patch that was shrunk."""
    spare = (rgb.shape[0] - spec.height, rgb.shape[1] - spec.width)
    if min(spare) < -_ROUNDING and (scale_is_stated or max(spare) > _ROUNDING):
        raise EdgeinferError(
            f"at the model's scale the image is {rgb.shape[1]}x{rgb.shape[0]}, "
            f"less than one tile of {spec.width}x{spec.height}"
        )
    return max(spare) <= _ROUNDING


@dataclass(frozen=True)
class Tiles:
    stride: int
    """Also the side of the central square that a tile's label is about."""

    def __post_init__(self) -> None:
        if not isinstance(self.stride, int) or self.stride < 8:
            raise ValueError("its tiles' stride is not a whole number from 8 up")

    def examine(
        self,
        rgb: np.ndarray,
        spec: ImageInput,
        labels: tuple[str, ...],
        judge: Callable[[np.ndarray], Prediction],
        review_below: float,
    ) -> Prediction:
        """Every square of the field is the centre of one tile. Beyond the edges, a tile sees the field mirrored."""
        rows, columns = (_spans(size, side, self.stride) for size, side in zip(rgb.shape, (spec.height, spec.width)))  # noqa: B905
        glass = np.percentile(rgb[::8, ::8], 99, axis=(0, 1))
        grid = np.full((len(rows), len(columns)), EMPTY_LOGIT, np.float32)
        for row, (down, middle_rows) in enumerate(rows):
            band = rgb[down]
            for column, (across, middle_columns) in enumerate(columns):
                if _holds_tissue(rgb[middle_rows, middle_columns], glass):
                    grid[row, column] = score_map.logit_of(judge(band[:, across]).scores[labels[1]])
        judged = grid[grid > EMPTY_LOGIT]
        score = score_map.probability(score_map.pool(judged)) if judged.size else 0.0
        figures: dict[str, float] = {
            "tiles": judged.size,
            "empty_tiles": grid.size - judged.size,
            "positive_tiles": int((judged > 0).sum()),
        }
        # A lone positive tile does not decide the label, but a person should see it; so too an empty field.
        unsure = max(score, 1 - score) < review_below or not judged.size or (score <= 0.5 and judged.max() > 0)
        scores = {labels[0]: 1 - score, labels[1]: score}
        return Prediction(labels[score > 0.5], scores, grid, bool(unsure), figures=figures)


def _spans(size: int, side: int, stride: int) -> list[tuple[np.ndarray, slice]]:
    """Along one axis, the pixels of each tile and of its centre."""
    starts = np.linspace(0, size - stride, -(-size // stride)).round().astype(int)
    mirrored = np.pad(np.arange(size), side, "symmetric")
    first = side - (side - stride) // 2
    return [(mirrored[first + start :][:side], slice(start, start + stride)) for start in starts]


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
