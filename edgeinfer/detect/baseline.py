"""Suspicious places that are known to be harmless: a cable seen before the part began, or what the owner resumed on."""

from __future__ import annotations

import numpy as np

from edgeinfer.runtime.score_map import regridded

# Logits here are relative to the warning threshold, so a place is suspicious above 0.
CALM = -1.0
_STRONGER = 1.0  # more than this above the known level is another thing, not the same one moved


def widened(grid: np.ndarray) -> np.ndarray:
    """Each place takes the highest value of itself and its eight neighbours."""
    for _ in range(2):
        wider = grid.copy()
        np.maximum(wider[1:], grid[:-1], out=wider[1:])
        np.maximum(wider[:-1], grid[1:], out=wider[:-1])
        grid = wider.T
    return grid


class Baseline:
    def __init__(self, *, grows: bool) -> None:
        """With `grows`, suspicious places that adjoin the known ones join them, as a branching part's do."""
        self.level = np.full((1, 1), CALM)
        self._grows = grows
        self._was_hot = np.zeros((1, 1), bool)

    def learn(self, logits: np.ndarray, at_most: float = np.inf) -> None:
        """Only what is suspicious is learned. Subtracting every place's own level makes a growing part look faulty."""
        if logits.max() <= 0:
            return
        seen = np.where(logits > 0, np.minimum(logits, at_most), CALM)
        self.level = np.maximum(regridded(self.level, logits.shape), widened(seen))

    @property
    def knows_any(self) -> bool:
        return bool((self.level > CALM).any())

    def forget(self) -> None:
        self.level = np.full_like(self.level, CALM)

    def in_sight(self) -> bool:
        return bool((self._was_hot & (regridded(self.level, self._was_hot.shape) > CALM)).any())

    def discount(self, logits: np.ndarray) -> np.ndarray:
        """What to subtract from this frame, after following the known things to where they now are."""
        self.level, was_hot = regridded(self.level, logits.shape), regridded(self._was_hot, logits.shape)
        hot, known = logits > 0, self.level > CALM
        if known.any():
            peak = self.level.max()
            if self._grows:
                self.level = np.where(hot & widened(known), np.maximum(self.level, widened(self.level)), self.level)
                known = self.level > CALM
            # What vanishes here as it appears there has moved: a clip on the bed, or a bumped camera's view.
            vanished, appeared = was_hot & known & ~hot, hot & ~known & ~was_hot
            if 0 < appeared.sum() <= 2 * vanished.sum() and logits[appeared].max() <= peak + _STRONGER:
                self.level = np.maximum(self.level, widened(np.where(appeared, peak, CALM)))
        self._was_hot = hot
        return self.level - CALM
