"""What goes wrong with filament. Each strand comes in the order that it was extruded."""

from __future__ import annotations

import numba
import numpy as np
from numpy.random import Generator

from edgeinfer_export.render.beads import Beads


@numba.njit(cache=False)
def _wander(kicks: np.ndarray, start: np.ndarray, reach: np.ndarray, step: float, memory: float) -> np.ndarray:
    """A path whose curvature drifts at random, which turns back at `reach` and lies on the bed."""
    path = np.empty_like(kicks)
    at, heading, bend = start.copy(), np.array([1.0, 0.0, -0.3]), np.zeros(3)
    for i in range(len(kicks)):
        grown = 0.45 + 0.55 * np.sqrt(i / len(kicks))
        length = 1e-9
        for axis in range(3):
            away = (at[axis] - (start[axis] if axis < 2 else 0.0)) / (reach[axis] * grown)
            bend[axis] = memory * bend[axis] + kicks[i, axis]
            heading[axis] += bend[axis] - 0.25 * step * min(abs(away), 1.5) ** 3 * np.sign(away) / np.sqrt(reach[axis])
            length += heading[axis] ** 2
        for axis in range(3):
            heading[axis] /= np.sqrt(length)
            at[axis] += step * heading[axis]
        if at[2] < 0.3:
            at[2], heading[2], bend[2] = 0.3, 0.0, abs(bend[2])
        path[i] = at
    return path


def tangle(rng: Generator, start: np.ndarray, colour: np.ndarray, radius: float, strand: float | None = None) -> Beads:
    """Anything from a few wide loops to a crinkled nest, from `strand` millimetres or a random length."""
    step = max(0.3, 0.7 * radius)
    bend_radius = np.exp(rng.uniform(np.log(2.5 * radius), np.log(14)))
    memory = np.exp(-step / (bend_radius * rng.uniform(0.4, 2)))
    width = np.exp(rng.uniform(np.log(8), np.log(45)))
    reach = np.array([width, width * rng.uniform(0.4, 1), max(start[2], 3) * rng.uniform(0.8, 1.3) + 0.15 * width])
    length = width * np.exp(rng.uniform(np.log(22), np.log(170))) * np.sqrt(0.3 / radius)
    if rng.random() < 0.2:  # the first loops, before there is a nest
        bend_radius, memory, length = rng.uniform(7, 16), 0.995, rng.uniform(250, 800)
        reach = np.array([1, 1, 0.8]) * rng.uniform(25, 45) + (0, 0, start[2])
    kicks = rng.normal(0, step / bend_radius * np.sqrt((1 - memory**2) / 2), (int((strand or length) / step), 3))
    path = _wander(kicks, start.astype(float), reach, step, memory)
    thickness = radius * (1 + 0.25 * np.sin(np.cumsum(rng.normal(0, 0.15, len(path)))))
    return Beads.of(path, thickness, colour, faulty=True)


def clump(rng: Generator, start: np.ndarray, colour: np.ndarray, radius: float) -> Beads:
    """A short strand that has curled up on itself, as when a first layer does not stick."""
    step, bend_radius = 0.3, rng.uniform(0.9, 3)
    memory, width = np.exp(-step / bend_radius), rng.uniform(4, 11)
    kicks = rng.normal(0, step / bend_radius * np.sqrt((1 - memory**2) / 2), (int(width * rng.uniform(70, 220)), 3))
    reach = width * np.array([1, rng.uniform(0.5, 1), rng.uniform(0.4, 0.9)])
    return Beads.of(_wander(kicks, start * (1, 1, 0) + (0, 0, 1), reach, step, memory), radius, colour, faulty=True)


def loops(rng: Generator, start: np.ndarray, colour: np.ndarray, radius: float) -> Beads:
    """The first few curls of a strand that is extruded into the air, and hangs from the part."""
    size, turns = np.exp(rng.uniform(np.log(2.5), np.log(8))), rng.uniform(1.6, 5)
    along = np.linspace(0, 2 * np.pi * turns, int(40 * size * turns))[:, None]
    # Curls of several sizes, added up, wander as a strand that cools unevenly does.
    waves = [(1, 1), (0.6, rng.uniform(0.55, 0.85)), (0.9, rng.uniform(0.1, 0.3)), (0.15, rng.uniform(1.5, 2.6))]
    phases = rng.uniform(0, 2 * np.pi, (len(waves), 3)) * np.array([[0], [1], [1], [1]]) + (0, rng.uniform(0, 3), 1.6)
    path = size * sum(share * np.sin(pace * along + phase) for (share, pace), phase in zip(waves, phases, strict=True))
    path = path * rng.uniform(0.6, 1.1, 3) + along / along[-1] * (np.sign(start[0]) * size, 0, -size)
    path += start - path[0]
    path[:, 2] = np.abs(path[:, 2])
    return Beads.of(path, radius, colour, faulty=True)


def blob(rng: Generator, start: np.ndarray, colour: np.ndarray) -> Beads:
    """Molten plastic piling up round the nozzle."""
    reach = rng.uniform(5, 11, 3)
    path = _wander(rng.normal(0, 0.3, (1500, 3)), np.zeros(3), reach, 0.6, 0.7)
    size = rng.uniform(0.9, 1.8) * (1 + 0.5 * np.sin(np.cumsum(rng.normal(0, 0.2, len(path)))))
    return Beads.of(path + start - (0, 0, 1), size, colour, faulty=True)


def toppled(part: Beads, direction: float) -> Beads:
    """The part on its side, dragged off its place."""
    c, s = np.cos(direction), np.sin(direction)
    turn = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]]) @ np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])
    centre = part.centre @ turn + (22 * c, 22 * s, 0)
    centre[:, 2] -= centre[:, 2].min(initial=0)
    return Beads.of(centre, part.radius, part.colour, part.normal @ turn)


def shifted(part: Beads, z: float, offset: np.ndarray) -> Beads:
    """Every layer above `z` displaced. The step is the fault, not all that stands on it."""
    above = part.centre[:, 2] - z
    return Beads.of(
        part.centre + (above > 0)[:, None] * offset, part.radius, part.colour, part.normal, (above > 0) & (above < 3)
    )
