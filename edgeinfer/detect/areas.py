"""The print area and the ignored areas, applied to pictures and to score maps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from edgeinfer.sources.view import Box

WHOLE = Box(0, 0, 1, 1)
_IGNORED_LOGIT = -10.0
_LEAST_SIDE = 0.5  # of a close-up: any nearer, and cables are as large as the strands that the model knows


def window(box: Box, shape: tuple[int, ...]) -> tuple[slice, slice]:
    height, width = shape[:2]
    return slice(round(box.top * height), round(box.bottom * height)), slice(
        round(box.left * width), round(box.right * width)
    )


def covered(box: Box | None, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    if box:
        mask[window(box, shape)] = True
    return mask


def painted_over(rgb: np.ndarray, ignored: Sequence[Box]) -> np.ndarray:
    """Or the network would still see the ignored areas from the places next door."""
    if not ignored:
        return np.ascontiguousarray(rgb)
    rgb = np.array(rgb, order="C")
    for box in ignored:
        rgb[window(box, rgb.shape)] = 0
    grey = int(rgb[::8, ::8].mean())
    for box in ignored:
        rgb[window(box, rgb.shape)] = grey
    return rgb


def close_up(area: Box | None) -> Box:
    """The part of the picture that the second look spends its patches on."""

    def widened(low: float, high: float) -> tuple[float, float]:
        side = max(high - low, _LEAST_SIDE)
        start = min(max((low + high - side) / 2, 0), 1 - side)
        return start, start + side

    area = area or WHOLE
    (left, right), (top, bottom) = widened(area.left, area.right), widened(area.top, area.bottom)
    return Box(left, top, right, bottom)


def in_whole_picture(score_map: np.ndarray, part: Box) -> np.ndarray:
    size, inside = _laid_out(score_map.shape, part)
    whole = np.full(size, _IGNORED_LOGIT, score_map.dtype)
    whole[inside] = score_map
    return whole


def within(
    whole: np.ndarray, part: Box, shape: tuple[int, ...], resize: Callable[[np.ndarray, tuple[int, ...]], np.ndarray]
) -> np.ndarray:
    """What a map of the whole picture holds for `part`, brought to `shape`."""
    size, inside = _laid_out(shape, part)
    return resize(whole, size)[inside]


def _laid_out(shape: tuple[int, ...], part: Box) -> tuple[tuple[int, int], tuple[slice, slice]]:
    rows, columns = shape
    height, width = round(rows / (part.bottom - part.top)), round(columns / (part.right - part.left))
    top, left = min(round(part.top * height), height - rows), min(round(part.left * width), width - columns)
    return (height, width), np.s_[top : top + rows, left : left + columns]


def masked(score_map: np.ndarray, area: Box | None, ignored: Sequence[Box]) -> np.ndarray:
    """The print area gets half a place to spare, so that the smallest one still holds enough places for a score."""

    def covering(low: float, high: float, count: int) -> slice:
        return slice(max(min(math.floor(low * count - 0.5), count - 2), 0), max(math.ceil(high * count + 0.5), 2))

    area, (rows, columns) = area or WHOLE, score_map.shape
    inside = covering(area.top, area.bottom, rows), covering(area.left, area.right, columns)
    kept = np.full_like(score_map, _IGNORED_LOGIT)
    kept[inside] = score_map[inside]
    for box in ignored:
        kept[window(box, kept.shape)] = _IGNORED_LOGIT
    return kept
