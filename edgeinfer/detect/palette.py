"""The colours of a print and of what lies round it, learned from where its design says that it is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_BINS = (20, 28, 28)  # of log brightness, log red to green, and log blue to green
_BLACK = 16
_COARSE, _KINDS = np.ravel_multi_index(tuple(np.indices(_BINS).reshape(3, -1) // [[3], [4], [4]]), (7, 7, 7)), 20
_RARE = 1e-4  # a colour with a smaller share than this is of neither


def shades(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = np.log(np.ascontiguousarray(np.moveaxis(rgb, 2, 0)) + np.float32(_BLACK))
    axes = (((red + green + blue) / 3 - 2.7) * 6, (red - green) * 13 + 12, (blue - green) * 13 + 16)
    return np.ravel_multi_index(tuple(axis.astype(np.intp) for axis in axes), _BINS, mode="clip").astype(np.int16)


def shares(bins: np.ndarray) -> np.ndarray:
    """Blurred, so that a slightly different shade still counts."""
    counts = np.bincount(bins.ravel(), minlength=np.prod(_BINS)).astype(np.float32).reshape(_BINS)
    for axis in range(3):
        counts = 0.6 * counts + 0.2 * (np.roll(counts, 1, axis) + np.roll(counts, -1, axis))
    return counts.ravel() / max(bins.size, 1)


def kinds(bins: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Numbers for the few coarse colours that are commonest there, and 0 for the rest."""
    coarse = _COARSE[bins]
    numbers = np.zeros(_COARSE.max() + 1, np.int32)
    numbers[np.argsort(np.bincount(coarse[where], minlength=len(numbers)))[-_KINDS:]] = np.arange(_KINDS) + 1
    return numbers[coarse]


@dataclass(frozen=True)
class Palette:
    part: np.ndarray
    around: np.ndarray

    def material(self, bins: np.ndarray) -> np.ndarray:
        """From 0 for the surroundings to 1 for the material. A colour of both or neither, as a hand's, is 0.5."""
        return ((self.part + _RARE) / (self.part + self.around + 2 * _RARE)).take(bins)

    def blended(self, other: Palette, share: float) -> Palette:
        return Palette(self.part + share * (other.part - self.part), self.around + share * (other.around - self.around))
