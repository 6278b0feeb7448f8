"""Compares each patch of a part with its nearest neighbour among pictures of good runs, as PatchCore does.

Two things differ. The pictures are first aligned on the part, so a patch is compared only with the same spot of it.
And only pixels of the material count, so the head, a hand and the room depart from nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeinfer.detect.material import blurred, colour_bins

CELL = 4  # pixels between patches
_PATCH = 16
_NEAREST = 6  # pictures that are compared patch by patch
_SLACK = (1, 2)  # rows and columns by which a patch may be off, as the bed comes nearer or the camera turns
_THIRDS = np.full(3, 1 / 3, np.float32)
_GAIN = 1.3  # how much more or less relief another lamp may give
_FLAT = 0.003  # relief below which a patch is all noise


@dataclass(frozen=True)
class Sight:
    """The window round the part, in the light of the good runs."""

    relief: np.ndarray  # log brightness less that of its surroundings
    material: np.ndarray  # from 0 to 1
    spectrum: np.ndarray  # of the material's outline, at unit length

    @classmethod
    def of(cls, rgb: np.ndarray, colours: np.ndarray) -> Sight:
        brightness = blurred(np.log(rgb @ _THIRDS + np.float32(25)), (1, 2.8, 1))
        material = blurred(colours[colour_bins(rgb)], (1, 1, 1))
        outline = material - blurred(material, (1,) * 15)
        spectrum = np.fft.rfft2(outline / (np.linalg.norm(outline) + 1e-3)).astype(np.complex64)
        return cls(brightness - blurred(brightness, (1,) * 7), material, spectrum)


@dataclass(frozen=True)
class Match:
    departure: np.ndarray  # for each patch
    likeness: float  # of the outline to the nearest picture's, up to 1
    nearest: np.ndarray  # the numbers of the nearest pictures, best first


def outline_overlaps(sight: Sight, others: list[Sight]) -> np.ndarray:
    """A row for each of the others: how alike the outlines are, up to 1, at every shift."""
    products = sight.spectrum * np.conj([other.spectrum for other in others])
    return np.fft.irfft2(products, sight.relief.shape).reshape(len(others), -1)


def match(sight: Sight, good: list[Sight], watched: np.ndarray | float = 1.0) -> Match:
    """`watched` is 0 at the pixels that must not count."""
    shape = height, width = sight.relief.shape
    overlaps = outline_overlaps(sight, good)
    likeness = overlaps.max(1)
    nearest = np.argsort(-likeness)[:_NEAREST]
    rows, columns = _patches(height), _patches(width).T
    weight = (sight.material * watched).astype(np.float32)
    weighted = weight * sight.relief
    own = rows @ (weighted * sight.relief) @ columns
    departure, totals = np.full(own.shape, np.inf, np.float32), []
    for index in nearest:
        aligned = np.roll(good[index].relief, divmod(int(overlaps[index].argmax()), width), (0, 1))
        shifted = sliding_window_view(np.pad(aligned, [(slack, slack) for slack in _SLACK], "edge"), shape)
        shared, theirs = (rows @ product @ columns for product in (weighted * shifted, weight * shifted**2))
        gain = np.clip(shared / (theirs + 1e-9), 1 / _GAIN, _GAIN)
        residue = (own - 2 * gain * shared + gain**2 * theirs).min((0, 1))
        departure = np.minimum(departure, residue)
        totals.append(residue.sum())
    # Strong edges leave more behind, however well they match.
    departure = np.maximum(departure, 0) / np.sqrt(own + _FLAT)
    return Match(departure, float(likeness.max()), nearest[np.argsort(totals)])


@lru_cache(16)
def _patches(pixels: int) -> np.ndarray:
    """A matrix that averages the pixels of each patch along one side."""
    centres = np.arange(CELL / 2, pixels, CELL)[:, None]
    return (np.abs(np.arange(pixels) + 0.5 - centres) < _PATCH / 2).astype(np.float32) / _PATCH
