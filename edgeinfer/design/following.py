"""Keeps a design lying on the print in the picture: a Kalman filter, fed with the edges of the material.

The camera is taken to stand nearly still, and the part to be free to change. So the first layers, which lie where the
nozzle put them, correct the taps, and what departs later is put down to the part.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.design.camera import DESCENDS, LOG_FOCAL, MOVES_IN_Y, Placement
from edgeinfer.design.search import Cues, direction_of
from edgeinfer.design.silhouette import BED, HEIGHT, POSE, WIDTH, Contour, Projector, Silhouette

_STRAIGHT = (0.12, 0.12, 0.12, 25, 25, 25, 0.15, 1)  # how far a pose may change and its effects still add up
_FORGOTTEN = 3e-4
_NUDGE, _ORIGIN = 0.015, 4.0  # radians since the taps; mm between the bed's corner and the printer's zero
_REACH, _FINE = 9, 2  # pixels either way in which an edge is sought; samples a pixel
_ALONG = np.arange(-_REACH * _FINE, _REACH * _FINE + 1) / _FINE
_INDEPENDENT = 30  # edges: neighbours share their errors
_BLURS = (5, 4, 3), (3, 2, 1.5)  # pixels by which an edge may be off, in each step of the last rounds
_CLEAR_EDGE = 0.3


@dataclass(frozen=True)
class Belief:
    guess: np.ndarray
    covariance: np.ndarray

    @classmethod
    def at_first(cls, placement: Placement, bead: float, *, is_soft: bool) -> Belief:
        """Plastic keeps its width, so any error of it is the camera's."""
        shape = (0.2, 0.01) if is_soft else (0.04, 0)
        covariance = np.diag(np.array([*[_NUDGE] * 3, *[_ORIGIN] * 3, 0.02, 0, 1, *shape, 0.1 + 0.2 * bead]) ** 2)
        bound = np.diag(1 / np.array(_STRAIGHT) ** 2)
        covariance[POSE, POSE] += np.linalg.solve(np.eye(8) + placement.covariance @ bound, placement.covariance)
        return cls(np.append(placement.pose, [0, 1, 1, 0]), covariance)

    def error(self, value: int) -> float:
        return float(np.sqrt(max(self.covariance[value, value], 0)))

    def later(self, bed: str, looks: float, height: float, first: Belief) -> Belief:
        """A look on, or a few. Each look has much the same errors, so some of the first doubt comes back."""
        kept = np.ones(len(self.guess))
        kept[BED] = 0.9 if bed == DESCENDS else 0
        drift = np.zeros(len(self.guess))
        drift[BED:] = 60 if bed == MOVES_IN_Y else 0.6, 0.01 + 0.15 / max(height, 3), 0.25 * first.error(WIDTH), 0.02
        covariance = self.covariance * np.outer(kept, kept) + looks * np.diag(drift**2)
        covariance[POSE, POSE] += looks * _FORGOTTEN * first.covariance[POSE, POSE]
        return Belief(self.guess * kept, covariance)

    def unsure_of_height(self) -> Belief:
        covariance = self.covariance.copy()
        covariance[HEIGHT, HEIGHT] += 0.3**2
        return replace(self, covariance=covariance)

    def with_camera_of(self, other: Belief) -> Belief:
        guess = other.guess.copy()
        guess[[BED, HEIGHT, WIDTH]] = self.guess[[BED, HEIGHT, WIDTH]]
        return replace(other, guess=guess)


@dataclass(frozen=True)
class OutlineFit:
    belief: Belief
    silhouette: Silhouette
    contour: Contour
    matched: float
    """The share of the contour at which the material ends."""
    offsets: np.ndarray
    """For each sample of the contour, the pixels outwards to the material's edge. NaN where there is none."""
    slopes: np.ndarray

    @property
    def scatter(self) -> float:
        """The mean pixels between the contour and the material's edge."""
        found = np.abs(self.offsets[np.isfinite(self.offsets)])
        return float(np.minimum(found, 3).mean()) if len(found) else 3.0


def fitted(
    projector: Projector,
    prior: Belief,
    start: np.ndarray,
    numbers: np.ndarray,
    cues: Cues,
    drawn_at_start: Silhouette | None,
    rounds: int,
) -> OutlineFit:
    """Each round draws the silhouette anew."""
    guess, covariance = start, prior.covariance
    for blurs in _BLURS[-rounds:]:
        silhouette = drawn_at_start if drawn_at_start and guess is start else projector.silhouette(guess, numbers)
        contour = projector.contour(guess, silhouette, cues.usable)
        if len(contour.numbers) < 12:
            return OutlineFit(
                prior,
                silhouette,
                contour,
                0,
                np.full(len(contour.numbers), np.nan),
                np.zeros((len(contour.numbers), len(guess))),
            )
        xy, slopes = projector.edges(guess, contour), projector.slopes(guess, contour)
        drawn, falls = guess, _falls(cues, xy, contour.normals)
        strengths = falls * falls * falls
        for blur in blurs:
            expected = slopes @ (guess - drawn)
            weights = strengths * np.exp(-0.5 * ((_ALONG - expected[:, None]) / blur) ** 2)
            total = weights.sum(1) + 1e-9
            found, trust = weights @ _ALONG / total, total / (total + 2 * _CLEAR_EDGE**3 * _FINE * 2)
            trust *= min(1, _INDEPENDENT / len(trust)) / (0.5 * max(1, projector.enlarged)) ** 2
            information = slopes.T @ (slopes * trust[:, None])
            covariance = np.linalg.solve(np.eye(len(guess)) + prior.covariance @ information, prior.covariance)
            guess = prior.guess + covariance @ (slopes.T @ (trust * (found - slopes @ (prior.guess - drawn))))
            guess[[HEIGHT, WIDTH]] = guess[[HEIGHT, WIDTH]].clip(0.15, 1.6)
    expected = slopes @ (guess - drawn)
    is_matched = (falls * (np.abs(_ALONG - expected[:, None]) <= 1.5 * max(1, projector.enlarged))).max(1) > _CLEAR_EDGE
    offsets = _nearest_edges(falls) - expected
    # Distance trades against the focal length itself, not its logarithm, or the picture's scale would drift.
    rescaled = np.ones(len(guess))
    rescaled[LOG_FOCAL] = np.exp(prior.guess[LOG_FOCAL] - guess[LOG_FOCAL])
    belief = Belief(guess, (covariance + covariance.T) / 2 * np.outer(rescaled, rescaled))
    return OutlineFit(belief, silhouette, contour, _on_most_sides(is_matched, contour), offsets, slopes)


def offsets_from(projector: Projector, guess: np.ndarray, contour: Contour, cues: Cues) -> np.ndarray:
    """The pixels outwards from where a guess puts the contour to the material's edge."""
    return _nearest_edges(_falls(cues, projector.edges(guess, contour), contour.normals))


def _nearest_edges(falls: np.ndarray) -> np.ndarray:
    peaks = _ALONG[(falls - 0.03 * np.abs(_ALONG)).argmax(1)]
    weights = falls * falls * falls * (np.abs(_ALONG - peaks[:, None]) <= 2)
    return np.where(weights.max(1, initial=0) > _CLEAR_EDGE**3, weights @ _ALONG / (weights.sum(1) + 1e-9), np.nan)


def _on_most_sides(is_matched: np.ndarray, contour: Contour) -> float:
    """Each side counts alike, or a long flat part would match any long line."""
    sides = contour.normals @ np.array([(1, -1, 0, 0), (0, 0, 1, -1)]) > 0.6
    return float(np.mean(sides[is_matched].sum(0) / np.maximum(sides.sum(0), 4)))


def _falls(cues: Cues, xy: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Along each normal, by how much there is less material just beyond a place than just before it."""
    side = 2 * _FINE
    along = np.arange(-_REACH * _FINE - side, _REACH * _FINE + side + 1) / _FINE
    material = cues.material
    height, width = material.shape
    x, y = (
        (xy[:, axis, None] + normals[:, axis, None] * along).clip(0, most - 1.001)
        for axis, most in enumerate((width, height))
    )
    left, top = x.astype(int), y.astype(int)
    upper, lower = (
        material[row, left] * (1 - x + left) + material[row, left + 1] * (x - left) for row in (top, top + 1)
    )
    sums = np.pad(np.cumsum(upper * (1 - y + top) + lower * (y - top), 1), ((0, 0), (1, 0)))
    means = (sums[:, side:] - sums[:, :-side]) / side
    edges = cues.edges[direction_of(normals)[:, None], (y + 0.5).astype(int), (x + 0.5).astype(int)][:, side:-side]
    falls = np.maximum(means[:, : -side - 1] - means[:, side + 1 :], 0) * np.minimum(0.3 + 1.4 * edges, 1)
    # A pixel that is only tinged with the material may count as material, so the steepest change tells where it ends.
    steps = cues.steps[(y + 0.5).astype(int), (x + 0.5).astype(int)][:, side:-side]
    steepest = (steps * (falls >= falls.max(1, keepdims=True) / 2)).max(1, keepdims=True)
    return falls * np.minimum(0.5 + 0.7 * steps / (steepest + 1e-6), 1.2)
