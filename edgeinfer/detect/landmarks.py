"""Whether the camera has moved, by the edges in the room that have stood stillest."""

from __future__ import annotations

from collections import deque

import numpy as np

from edgeinfer.detect.material import SURVEY, blurred, resampled
from edgeinfer.sources.view import Box

_KEPT, _LEAST_KEPT, _EVERY = 7, 3, 4  # looks: they span some layers, so that a gantry is seen to rise
_CLEAR, _LEAST_EDGES = 4.0, 60  # an edge's contrast, in times its unrest; pixels
_MOVED = 0.35  # pixels of a survey


class Landmarks:
    def __init__(self) -> None:
        self._views: deque[np.ndarray] = deque(maxlen=_KEPT)
        self._looks = 0

    def keep(self, rgb: np.ndarray) -> None:
        self._looks += 1
        if self._looks <= _LEAST_KEPT or self._looks % _EVERY == 0:
            self._views.append(_relief(rgb))

    def have_moved(self, rgb: np.ndarray, part: Box) -> bool | None:
        """None if there are too few. The print's own edges do not count."""
        if len(self._views) < _LEAST_KEPT:
            return None
        views = np.array(self._views)
        usual, view = np.median(views, 0), _relief(rgb)
        unrest, answers = np.abs(views - usual).max(0) + 0.01, []
        left, top, right, bottom = (np.array(part) * np.tile(SURVEY, 2)).astype(int)
        unrest[top : bottom + 1, left : right + 1] = np.inf
        for contrast in np.abs(np.gradient(usual)):
            edges = contrast > _CLEAR * unrest
            if edges.sum() >= _LEAST_EDGES:
                # Most must have moved, since a gantry that rises slowly has some.
                answers.append(np.quantile(np.abs(view - usual)[edges] / contrast[edges], 0.4) > _MOVED)
        return True if any(answers) else False if len(answers) == 2 else None


def _relief(rgb: np.ndarray) -> np.ndarray:
    """Less its surroundings, so that the light does not count."""
    grey = blurred(np.log(resampled(rgb[..., 1], SURVEY) + 20), (1, 2, 1))
    return grey - blurred(grey, (1,) * 11)
