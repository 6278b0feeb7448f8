"""Finds the part in good runs of a job: its colours, and the window that holds it wherever the bed is."""

from __future__ import annotations

import numpy as np

from edgeinfer.detect.job import Framing
from edgeinfer.detect.matching import CELL
from edgeinfer.detect.material import THUMBNAIL, blurred, colour_bins, gains, grown_colours, histogram, resampled
from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.score_map import widened
from edgeinfer.sources.view import Box

_EARLY, _LATE = 0.04, 0.4  # of a run
_WINDOW_PIXELS = 128 * 96
_MARGIN = 0.3  # of the part's size, for what a fault spreads round it
_DENSER = 1.5  # times, that a colour must be there as it is elsewhere
_LEAST_PART = 12  # pixels of a survey


def frame_the_part(runs: list[list[np.ndarray]], aspect: float) -> Framing:
    """Each run is its frames in order, as bytes at the size of a survey."""
    usual = np.median([resampled(rgb, THUMBNAIL) for rgb in runs[0]], 0).astype(np.float32)

    def binned(rgb: np.ndarray) -> np.ndarray:
        return colour_bins(np.minimum(rgb * gains(resampled(rgb, THUMBNAIL), usual), 255)).astype(np.int16)

    early = [binned(rgb) for run in runs for rgb in run[: max(2, round(_EARLY * len(run)))]]
    late = [binned(rgb) for run in runs for rgb in run[int(_LATE * len(run)) :: 1 + len(run) // 50]]
    colours = grown_colours(*(np.array([histogram(bins) for bins in frames]) for frames in (early, late)))

    def patch(nearly: float) -> tuple[np.ndarray, np.ndarray]:
        before, after = (np.mean([colours[bins] for bins in frames], 0) for frames in (early, late))
        return _largest_patch(blurred(after, (1,) * 5), after - before, nearly), after

    # A wall that the rising gantry uncovers grows too, so only the colours of what has grown most are kept.
    core = patch(1)[0]
    within, beyond = (histogram(np.array(late)[:, where]) / max(where.sum(), 1) for where in (core, ~core))
    colours = colours * np.clip(within / (beyond + 1e-6) - _DENSER, 0, 1).astype(np.float32)
    part, after = patch(0.75)
    if (after * part).sum() < _LEAST_PART:
        raise EdgeinferError(
            "no part can be seen to grow: record from the print's start, with a plate and background of other colours"
        )
    window = _around(part, aspect)
    shape = (window.right - window.left) * aspect / (window.bottom - window.top)
    width, height = (2 * CELL * max(4, round(np.sqrt(_WINDOW_PIXELS * s) / (2 * CELL))) for s in (shape, 1 / shape))
    return Framing(aspect, window, (width, height), usual, colours)


def _largest_patch(occupied: np.ndarray, grown: np.ndarray, nearly: float) -> np.ndarray:
    """Where most has grown, and all that is joined to it or has grown nearly as much, as a plate of parts has."""
    grown = blurred(grown, (1,) * 13)
    inside = occupied > 0.3 * occupied.max()
    patch = inside & (grown >= nearly * grown[inside].max(initial=0))
    while (wider := widened(patch) & inside).sum() > patch.sum():
        patch = wider
    return patch


def _around(part: np.ndarray, aspect: float) -> Box:
    rows, columns = np.nonzero(part)
    (top, bottom), (left, right) = (
        (found.min() / side, (found.max() + 1) / side) for found, side in zip((rows, columns), part.shape, strict=True)
    )
    margin = _MARGIN * max((right - left) * aspect, bottom - top) + 0.03
    corners = np.clip([left - margin / aspect, top - margin, right + margin / aspect, bottom + margin], 0, 1)
    return Box(*corners.round(4).tolist())
