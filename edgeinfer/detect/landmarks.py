"""Whether the camera has moved, by the edges in the room that have stood stillest."""

from __future__ import annotations

from collections import deque

import numpy as np

from edgeinfer.detect.material import SURVEY, blurred, resampled
from edgeinfer.sources.view import Box

_KEPT, _LEAST_KEPT, _EVERY = 7, 3, 4  # looks: they span some layers, so that a gantry is seen to rise
_CLEAR, _LEAST_EDGES = 4.0, 60  # an edge's contrast, in times its unrest; pixels
_MOVED = 0.3  # pixels of a survey


class RoomEdges:
    def __init__(self) -> None:
        self._views: deque[np.ndarray] = deque(maxlen=_KEPT)
        self._looks = 0

    def keep(self, rgb: np.ndarray) -> None:
        self._looks += 1
        if self._looks <= _LEAST_KEPT or self._looks % _EVERY == 0:
            self._views.append(_relief(rgb))

    def have_moved(self, rgb: np.ndarray, part: Box) -> bool | None:
        """None if they are too few, or disagree. The print's own edges do not count."""
        if len(self._views) < _LEAST_KEPT:
            return None
        views = np.array(self._views)
        usual, view = np.median(views, 0), _relief(rgb)
        unrest, still = np.abs(views - usual).max(0) + 0.01, 0
        left, top, right, bottom = (np.array(part) * np.tile(SURVEY, 2)).astype(int)
        unrest[top : bottom + 1, left : right + 1] = np.inf
        for contrast in np.abs(np.gradient(usual)):
            edges = contrast > _CLEAR * unrest
            if edges.sum() >= _LEAST_EDGES:
                # Nearly all must have moved, since a gantry that rises slowly may have most of them.
                nearly_all, half = np.quantile(np.abs(view - usual)[edges] / contrast[edges], (0.15, 0.5))
                if nearly_all > _MOVED:
                    return True
                still += half < _MOVED
        return False if still == 2 else None


def _relief(rgb: np.ndarray) -> np.ndarray:
    """Less its surroundings, so that the light does not count."""
    grey = blurred(np.log(resampled(rgb[..., 1], SURVEY) + 20), (1, 2, 1))
    return grey - blurred(grey, (1,) * 11)
