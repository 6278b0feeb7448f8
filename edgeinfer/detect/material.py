"""Tells what is being printed from its surroundings: its colours are those that there is more and more of."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from PIL import Image

from edgeinfer.sources.view import Box

BINS = (12, 24, 24)  # of log brightness, log red to green, and log blue to green
COLOURS = int(np.prod(BINS))
THUMBNAIL, SURVEY = (40, 30), (160, 120)
WHOLE = Box(0, 0, 1, 1)
_BLACK = 12  # levels added before a logarithm, or noise would give dark pixels every colour
_GROWN_FROM, _GROWN_BY = 0.25, 0.55  # the share of a colour's pixels that are new, for none and all of it to count


def resampled(rgb: np.ndarray, size: tuple[int, int], box: Box = WHOLE, *, smooth: bool = False) -> np.ndarray:
    """A part of the picture as floats, at a width and height."""
    height, width = rgb.shape[:2]
    corners = (box.left * width, box.top * height, box.right * width, box.bottom * height)
    method = Image.Resampling.BICUBIC if smooth else Image.Resampling.BOX
    return np.asarray(Image.fromarray(np.ascontiguousarray(rgb)).resize(size, method, corners), np.float32)


def gains(thumbnail: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """What brings each channel to the usual light. A median, so that the head and the part do not sway it."""
    brightness = usual.sum(2)
    lit = brightness >= np.median(brightness)
    return np.median((usual[lit] + 1) / (thumbnail[lit] + 1), 0).astype(np.float32)


def colour_bins(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = np.log(np.moveaxis(rgb, 2, 0) + np.float32(_BLACK))
    axes = (((red + green + blue) / 3 - 2.4) * 3.5, (red - green) * 10 + 12, (blue - green) * 10 + 12)
    return np.ravel_multi_index(tuple(axis.astype(np.intp) for axis in axes), BINS, mode="clip")


def histogram(bins: np.ndarray) -> np.ndarray:
    """Blurred, so that a slightly different shade still counts."""
    counts = np.bincount(bins.ravel(), minlength=COLOURS).astype(np.float32).reshape(BINS)
    for axis in range(3):
        counts = 0.6 * counts + 0.2 * (np.roll(counts, 1, axis) + np.roll(counts, -1, axis))
    return counts.ravel()


def grown_colours(early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """From rows of histograms, how surely each colour is the material's, from 0 to 1."""
    new = 1 - (early.mean(0) + 0.02) / (np.median(late, 0) + 0.02)
    return np.clip((new - _GROWN_FROM) / (_GROWN_BY - _GROWN_FROM), 0, 1).astype(np.float32)


def blurred(plane: np.ndarray, weights: tuple[float, ...]) -> np.ndarray:
    return _blur(len(plane), weights) @ plane @ _blur(plane.shape[1], weights).T


@lru_cache(32)
def _blur(pixels: int, weights: tuple[float, ...]) -> np.ndarray:
    """As a matrix, since a product is what NumPy does fastest."""
    bands = np.sum([weight * np.eye(pixels, k=at - len(weights) // 2) for at, weight in enumerate(weights)], 0)
    return (bands / bands.sum(1, keepdims=True)).astype(np.float32)
