"""Food paste: fat beads along a toolpath, and the ways in which they fail."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from edgeinfer_export.render.beads import Beads, along

# Dark, milk and white chocolate, dough, icing, pink icing, pea and carrot purée, clay.
_COLOURS = np.array(
    [
        (0.24, 0.13, 0.08),
        (0.45, 0.27, 0.15),
        (0.93, 0.87, 0.7),
        (0.85, 0.7, 0.45),
        (0.95, 0.95, 0.93),
        (0.95, 0.6, 0.7),
        (0.5, 0.68, 0.25),
        (0.93, 0.5, 0.15),
        (0.66, 0.66, 0.6),
    ]
)


def paste_colour(rng: Generator) -> np.ndarray:
    return _COLOURS[rng.integers(len(_COLOURS))] * rng.uniform(0.85, 1.1, 3)


def toolpath(rng: Generator, colour: np.ndarray) -> Beads:
    """A round, square or lobed wall, layer upon layer, in the order of extrusion."""
    bead, size = rng.uniform(0.7, 1.6), rng.uniform(16, 42)
    lobes, depth = rng.integers(2, 9), rng.choice([0, rng.uniform(0.05, 0.3)])
    squareness, taper, twist = rng.choice([2, 2, 6]), rng.uniform(-0.1, 0.35), rng.choice([0, rng.uniform(-0.04, 0.04)])
    layers, walls = rng.integers(7, 22), rng.integers(1, 4)
    angle = np.linspace(0, 2 * np.pi, 140)
    outline = (abs(np.cos(angle)) ** squareness + abs(np.sin(angle)) ** squareness) ** (-1 / squareness)
    outline = size * outline * (1 + depth * np.cos(lobes * angle))
    rings = []
    for layer in range(layers):
        for wall in range(walls):
            reach, turned = outline * (1 - taper * layer / layers) - 1.8 * bead * wall, angle + twist * layer
            height = np.full_like(angle, bead * (0.7 + 1.35 * layer))
            rings.append(along(np.stack([reach * np.cos(turned), reach * np.sin(turned), height], 1), 0.4 * bead))
    path = np.concatenate(rings)
    return Beads.of(path, bead * (1 + 0.06 * np.sin(np.cumsum(rng.normal(0, 0.1, len(path))))), colour)


def slump(rng: Generator, path: Beads, severity: float) -> Beads:
    """One side of the wall sinks and spreads, and its layers lose their order."""
    x, y, z = path.centre.T
    side = np.exp((np.cos(np.arctan2(y, x) - rng.uniform(-np.pi, 0)) - 1) * rng.uniform(1, 5)) * severity
    wobble = np.sin(np.cumsum(rng.normal(0, 0.16, (len(path), 3)), 0)) * (2.6, 2.6, 1.2) * path.radius[:, None]
    outward = path.centre * (1, 1, 0) / (np.hypot(x, y)[:, None] + 1e-6)
    centre = path.centre + side[:, None] * (outward * z[:, None] * rng.uniform(0.4, 1) + wobble)
    centre[:, 2] = np.maximum(centre[:, 2] - 0.7 * side * z, 0.5)
    return Beads.of(centre, path.radius * (1 + 0.45 * side), path.colour, faulty=side > 0.4)


def gap(rng: Generator, path: Beads, first: int, last: int) -> Beads:
    """From bead `first` to `last`, the flow comes in spurts that leave crumbs."""
    flow = np.sin(np.cumsum(rng.normal(0.12, 0.25, len(path))))
    late = np.arange(len(path)) >= first
    centre = path.centre + late[:, None] * 0.9 * np.sin(np.cumsum(rng.normal(0, 0.25, (len(path), 3)), 0))
    broken = Beads.of(centre, path.radius * np.where(late, 0.3 + 0.9 * flow, 1), path.colour, faulty=late)
    return broken[:last][(~late | (flow > 0.2))[:last]]


def smear(rng: Generator, path: Beads) -> Beads:
    """Streaks that the nozzle has dragged off the part and across the plate."""
    streaks = []
    direction = rng.uniform(-np.pi, 0)
    nearest = path.centre[np.argmax(path.centre[:, :2] @ (np.cos(direction), np.sin(direction)))]
    for _ in range(rng.integers(10, 26)):
        heading = direction + rng.normal(0, 0.7) + np.cumsum(rng.normal(0, 0.07, rng.integers(25, 90)))
        xy = nearest[:2] + rng.normal(0, 4, 2) + 0.4 * np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1), 0)
        fade = np.linspace(1, 0, len(xy))
        centre = np.column_stack([xy, fade**3 * rng.uniform(0, 5)])
        flat = np.tile([0, 0, 0.25], (len(xy), 1))
        streaks.append(Beads.of(centre, 0.4 + fade * rng.uniform(1, 2.8), path.colour[0], flat, faulty=True))
    return Beads.join(streaks)
