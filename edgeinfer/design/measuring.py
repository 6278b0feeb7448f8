"""A print's height, width and outline, from how its design had to be stretched to lie on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeinfer.design.camera import axes
from edgeinfer.design.following import OutlineFit
from edgeinfer.design.report import Measure, Measures
from edgeinfer.design.shape import NO_PART
from edgeinfer.design.silhouette import HEIGHT, POSE, SWELL, WIDTH, Projector

_EDGE_ERROR = 0.5  # pixels that do not average away
_MISFIT = 0.1  # of a length, if no edge matched: an outline that fits badly has the camera's scale wrong
_MOST_DOUBT = 0.2  # of a length, for it to be told
_LEAST_EDGES = 6


def measured(
    projector: Projector, fit: OutlineFit, designs_seconds: float, seconds: float, *, is_misshapen: bool
) -> Measures:
    design, belief, guess = projector.design, fit.belief, fit.belief.guess
    if np.isfinite(fit.offsets).sum() < _LEAST_EDGES:
        return Measures(seconds, designs_seconds / design.seconds, None, None, None)
    position = design.position_at(designs_seconds)
    points = design.points[(laid := design.laid(position))[design.parts[laid] != NO_PART]]
    steps = projector.per_millimetre(guess, design.points[fit.contour.numbers].astype(float)).mean(0)
    pixel = max(1, projector.enlarged)
    slopes, unmatched = fit.slopes, 1 - fit.matched
    swell = guess[SWELL] if belief.error(WIDTH) else 0  # paste swells, and plastic only seems to, by blur
    is_seen = np.abs(np.nan_to_num(fit.offsets, nan=np.inf)) <= (1e9 if is_misshapen else 1.5 * pixel)

    def length(value: int, designed: float, per_mm: float, ends: int) -> Measure | None:
        """Only edges that move with it tell of it: otherwise it would be the design's own figure."""
        telling = is_seen & (slopes[:, value] > 0.5 * np.abs(slopes[:, value]).max())
        doubts = belief.error(value) * designed, _EDGE_ERROR * pixel / (per_mm + 1e-6), _MISFIT * unmatched * designed
        error = 2 * float(np.linalg.norm(doubts))
        if not belief.error(value) or telling.sum() < _LEAST_EDGES or error > _MOST_DOUBT * designed:
            return None
        # The fit keeps to what still matches, so the edges that have left it are added, with their scatter.
        left = fit.offsets[telling] / slopes[telling, value] * designed * is_misshapen
        found = guess[value] * designed + ends * swell + left.mean()
        return Measure(float(found), designed, float(np.hypot(error, left.std())))

    right = axes(guess[POSE])[0, :2]
    right, per_mm = right / (np.linalg.norm(right) + 1e-9), float(np.linalg.norm(steps, axis=(0, 1)) / np.sqrt(2))
    across = float(np.ptp(points[:, :2] @ right) + 2 * design.radii[0]) if len(points) else 0.0
    # The outline is taken from the design as drawn, not as stretched.
    distances = np.abs(fit.offsets + slopes[:, [HEIGHT, WIDTH]] @ (guess[[HEIGHT, WIDTH]] - 1)) / slopes[:, SWELL]
    outline = Measure(float(np.nanmean(distances)), across, 2 * _EDGE_ERROR * pixel / per_mm) if across else None
    height = length(HEIGHT, design.height_at(position), float(np.linalg.norm(steps[2])), 1)
    return Measures(seconds, designs_seconds / design.seconds, height, length(WIDTH, across, per_mm, 2), outline)


def steadied(latest: Sequence[Measures]) -> Measures:
    """The last of them, at the middle one's percent, since the head now and then passes for an edge."""

    def middle(ones: list[Measure | None]) -> Measure | None:
        percents = [one.percent for one in ones if one]
        if (last := ones[-1]) is None or len(percents) < 3:
            return last
        return replace(last, measured=float(np.median(percents)) * last.designed / 100)

    names = ("height", "width", "outline")
    height, width, outline = (middle([getattr(one, name) for one in latest]) for name in names)
    return replace(latest[-1], height=height, width=width, outline=outline)
