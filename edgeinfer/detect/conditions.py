"""The light, noise, focus and aim under which a part last matched its good runs.

A change that is too small to stop the comparison can still push a good part past its limit.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from edgeinfer.detect.material import blurred, gains

_KEPT, _LEAST_KEPT, _LATEST = 30, 4, 3  # looks
_HARMLESS_AFTER = 18  # looks on end in which the part still matches
_TOLERANCES = np.array([0.12, 0.12, 0.12, 0.25, 0.25])  # of the logarithms of red, green, blue, noise and sharpness
_ROWS = 120
_LEAST_EDGES, _MOST_EDGES = 10, 80  # pixels of a thumbnail
_CLEAR, _MOVED = 3.0, 0.12  # an edge's contrast, in times its unrest; its change, as a share of that contrast


class Conditions:
    def __init__(self) -> None:
        self.have_changed, self._harmless_for = False, 0
        self._first: np.ndarray | None = None
        self._usual: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_KEPT)
        self._latest: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_LATEST)

    def observe(self, rgb: np.ndarray, thumbnail: np.ndarray, *, part_matches: bool) -> None:
        self._first = thumbnail if self._first is None else self._first
        rows = rgb[:: max(1, len(rgb) // _ROWS), :, 1].astype(np.int16)
        curvature = np.abs(np.diff(rows, 2)).ravel()
        light = gains(thumbnail, self._first)
        noise, sharpness = np.minimum(curvature, 12).mean() + 0.5, np.quantile(curvature, 0.995) + 1
        grey = blurred(thumbnail.sum(2), (1, 2, 1))  # or a shift would show on one side of each edge only
        self._latest.append(
            (np.log([*light, noise, sharpness]), grey * light.mean() / (np.median(self._first.sum(2)) + 1))
        )
        self.have_changed = len(self._usual) >= _LEAST_KEPT and self._differ()
        self._harmless_for = self._harmless_for + 1 if self.have_changed and part_matches else 0
        if self._harmless_for >= _HARMLESS_AFTER:
            self._usual.clear()
        if not self.have_changed and (part_matches or len(self._usual) < _LEAST_KEPT):
            self._usual.append(self._latest[-1])

    def _differ(self) -> bool:
        (figures, views), (new_figures, new_views) = (
            map(np.array, zip(*looks, strict=True)) for looks in (self._usual, self._latest)
        )
        lowest, highest = np.quantile(figures, (0.1, 0.9), 0)  # exposure and focus wander by themselves
        now = np.median(new_figures, 0)
        has_drifted = (np.maximum(lowest - now, now - highest) > _TOLERANCES).any()
        return bool(has_drifted) or _has_moved(views, np.median(new_views, 0))


def _has_moved(views: np.ndarray, view: np.ndarray) -> bool:
    """By the edges that have stood stillest. Most must have moved, since a gantry that rises slowly has some."""
    usual = np.median(views, 0)
    unrest = np.quantile(np.abs(views - usual), 0.8, 0) + 0.01
    for contrast in np.abs(np.gradient(usual)):
        clearness = (contrast / unrest).ravel()
        edges = np.argsort(clearness)[-_MOST_EDGES:]
        edges = edges[clearness[edges] > _CLEAR]
        change = (np.abs(view - usual) / (contrast + _CLEAR * unrest)).ravel()[edges]
        if len(edges) >= _LEAST_EDGES and np.quantile(change, 0.25) > _MOVED:
            return True
    return False
