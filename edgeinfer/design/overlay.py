"""What a design should look like at some moment, as lines and boxes over the picture."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from edgeinfer.design.camera import Head, Placement
from edgeinfer.design.shape import NO_PART, Design
from edgeinfer.sources.view import Box

_DIRECTIONS = np.stack([np.cos(_ANGLES := np.arange(32) * np.pi / 16), np.sin(_ANGLES)])
_MARGIN = 15.0  # mm round the parts, where what goes wrong with them mostly lies


def outlines(
    design: Design,
    placement: Placement,
    position: float | None = None,
    head: Head = None,
    skipped: Collection[str] = (),
) -> list[tuple[str, list[list[float]]]]:
    """Each part's name and convex outline, as printed up to `position` or else whole."""
    position = design.size if position is None else position
    laid = design.laid(position, skipped)
    seen = placement.project(design.points[laid], design.head_at(position) if head is None else head)
    found = []
    for number, name in enumerate(design.names):
        own = seen[(design.parts[laid] == number) & np.isfinite(seen[:, 0])]
        if len(own):
            found.append((name, own[list(dict.fromkeys((own @ _DIRECTIONS).argmax(0).tolist()))].round(4).tolist()))
    return found


def job_area(design: Design, placement: Placement, position: float) -> Box | None:
    """What holds the print so far in the picture, wherever a moving bed takes it. None if it is out of view."""
    points = design.points[design.parts != NO_PART]
    low, high = points.min(0) - _MARGIN, points.max(0) + _MARGIN
    heights = 0, design.height_at(position) + _MARGIN / 3
    corners = [(x, y, z) for x in (low[0], high[0]) for y in (low[1], high[1]) for z in heights]
    z = design.head_at(position)[2]
    seen = np.concatenate([placement.project(corners, (0, y, z)) for y in design.travel])
    if np.isnan(seen).any():
        return None
    box = Box(*seen.min(0).clip(0, 1).tolist(), *seen.max(0).clip(0, 1).tolist())
    return box if box.left < box.right and box.top < box.bottom else None
