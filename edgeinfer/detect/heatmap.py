"""Shows and says where in the picture the evidence is."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageFilter

LONGEST_SIDE = 800


def showing_size(height: int, width: int) -> tuple[int, int]:
    """For scaled decoding: between half of LONGEST_SIDE and all of it is enough to look at."""
    scale = min(1, 0.75 * LONGEST_SIDE / max(height, width))
    return max(1, int(height * scale)), max(1, int(width * scale))


def with_heat(rgb: np.ndarray, heat: np.ndarray, longest_side: int = LONGEST_SIDE) -> np.ndarray:
    """The picture, tinted yellow to red where the coarse grid `heat` (0 to 1) is high, and outlined at one half."""
    picture = Image.fromarray(np.ascontiguousarray(rgb))
    picture.thumbnail((longest_side, longest_side))
    level = Image.fromarray((255 * np.clip(heat, 0, 1)).astype(np.uint8)).resize(picture.size, Image.Resampling.BICUBIC)
    tint = Image.merge("RGB", (level.point(lambda _: 255), level.point(lambda v: 255 - v), level.point(lambda _: 0)))
    # The tint stays light so that the strands show through it; the outline shows on a red part too.
    picture.paste(tint, mask=level.point(lambda v: min(90, max(0, v - 60))))
    softened = level.point(lambda v: 255 * (v >= 128)).filter(ImageFilter.BoxBlur(2))
    picture.paste((255, 255, 0), mask=softened.point(lambda v: 255 * (30 < v < 225)))
    return np.asarray(picture)


def with_places(rgb: np.ndarray, logits: np.ndarray | None, longest_side: int = LONGEST_SIDE) -> np.ndarray:
    heat = np.zeros((1, 1)) if logits is None or logits.size == 1 else 0.5 + 0.5 * np.tanh(logits / 2)
    return with_heat(rgb, heat, longest_side)


def whereabouts(logits: np.ndarray) -> str:
    if logits.size == 1:
        return "in the picture"
    row, column = (
        3 * (index + 0.5) // size
        for index, size in zip(np.unravel_index(logits.argmax(), logits.shape), logits.shape, strict=True)
    )
    words = f"{('top', '', 'bottom')[int(row)]} {('left', '', 'right')[int(column)]}".strip()
    return f"at the {words or 'centre'} of the picture"
