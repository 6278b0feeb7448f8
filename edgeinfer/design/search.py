"""Tries many guesses at once, to find roughly where in the picture a design lies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgeinfer.design.silhouette import POSE, Projector, Silhouette

_DIRECTIONS = 4
_CLEAR_STEP = 0.12  # in log brightness, over two pixels
_SHIFTS = 21
_SIDES = np.array([-2.0, 3.0])  # pixels outwards, at which there should be material and none
_FARTHEST_COSTS = 0.08  # of a score


@dataclass(frozen=True)
class Cues:
    """What a window of the picture shows."""

    material: np.ndarray
    edges: np.ndarray
    steps: np.ndarray
    usable: np.ndarray


def edges_of(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each direction, how clearly the colour changes along it and not across it, from 0 to 1; and how steeply."""
    logs = np.pad(
        np.log(np.ascontiguousarray(np.moveaxis(rgb, 2, 0)) + np.float32(30)), ((0, 0), (1, 1), (1, 1)), "edge"
    )
    x, y = logs[:, :, 2:] - logs[:, :, :-2], logs[:, 2:] - logs[:, :-2]
    x, y = (x[:, 2:] + x[:, 1:-1] + x[:, :-2]) / 3, (y[:, :, 2:] + y[:, :, 1:-1] + y[:, :, :-2]) / 3
    xx, yy, xy = (x * x).mean(0), (y * y).mean(0), (x * y).mean(0)
    clearness = np.maximum([xx - yy, 2 * xy, yy - xx, -2 * xy], 0) / (xx + yy + _CLEAR_STEP**2)
    return clearness, np.sqrt(xx + yy) * np.exp(logs[1, 1:-1, 1:-1])


def direction_of(normals: np.ndarray) -> np.ndarray:
    return np.rint(np.arctan2(normals[:, 1], normals[:, 0]) * _DIRECTIONS / np.pi).astype(int) % _DIRECTIONS


class Search:
    """A guess scores by the edges along its contour, and by the material that lies just inside it and not outside."""

    def __init__(self, projector: Projector, guess: np.ndarray, silhouette: Silhouette, cues: Cues) -> None:
        self.guess, self._projector = guess, projector
        contour = projector.contour(guess, silhouette, cues.usable)
        self._numbers, normals = contour.numbers[:120], contour.normals[:120]
        self._offsets = projector.edges(guess, contour)[:120] - self._pixels(guess)
        self._sides, self._directions = _SIDES[:, None, None] * normals, direction_of(normals)
        # Long straight sides would outvote the ends that tell where along them the part is.
        weights = np.bincount(self._directions)[self._directions] ** -0.5
        self._weights = weights / max(weights.sum(), 1e-9)
        edges = np.pad(cues.edges, ((0, 0), (2, 2), (2, 2)))
        edges = np.maximum(np.maximum(edges[:, 2:], edges[:, :-2]), edges[:, 1:-1])
        self._edges = np.maximum(np.maximum(edges[:, :, 2:], edges[:, :, :-2]), edges[:, :, 1:-1]).ravel()
        self._material = np.pad(cues.material, 1, "edge")

    def _pixels(self, guesses: np.ndarray) -> np.ndarray:
        return self._projector.middles(guesses, self._numbers)

    def _at(self, xy: np.ndarray, side: np.ndarray | float = 0.0) -> np.ndarray:
        (height, width), offsets = self._material.shape, self._offsets + side + 1.5
        x, y = ((xy[..., axis] + offsets[:, axis]).astype(np.int32) for axis in (0, 1))
        return y.clip(0, height - 1) * width + x.clip(0, width - 1)

    def _on_edges(self, xy: np.ndarray) -> np.ndarray:
        return self._edges[self._at(xy) + self._directions * self._material.size]

    def _scores(self, xy: np.ndarray) -> np.ndarray:
        inside, outside = (self._material.ravel()[self._at(xy, side)] for side in self._sides)
        return (self._on_edges(xy) + inside - outside) @ self._weights

    def along(self, value: int, choices: np.ndarray, aimed: np.ndarray | None = None, margin: float = 0.0) -> None:
        """Takes the best of the choices for one value, as seen with the pose of `aimed`."""
        guesses = np.tile(self.guess if aimed is None else aimed, (len(choices) + 1, 1))
        guesses[:, value] = self.guess[value], *choices
        scores = self._scores(self._pixels(guesses))
        scores[0] += margin
        self.guess = self.guess.copy()
        self.guess[value] = guesses[scores.argmax(), value]

    def shifts(self, reach: float, kinds: np.ndarray) -> np.ndarray:
        """Scores a grid of shifts with no colours known: by edges, and by how the kinds of pixel differ across them."""
        grid, count = _grid(reach), int(kinds.max()) + 1
        xy, kinds = self._pixels(self.guess) + grid[:, None], np.pad(kinds, 1, "edge").ravel()
        rows = np.arange(len(grid))[:, None] * count
        weights = np.broadcast_to(self._weights, xy.shape[:2]).ravel()
        inside, outside = (
            np.bincount((rows + kinds[self._at(xy, side)]).ravel(), weights, len(grid) * count) for side in self._sides
        )
        apart = 1 - np.sqrt(inside * outside).reshape(len(grid), -1).sum(1)
        return self._on_edges(xy) @ self._weights + apart - _FARTHEST_COSTS * (grid**2).sum(1) / reach**2

    def shift(self, scores: np.ndarray, reach: float, covariance: np.ndarray) -> np.ndarray:
        """Moves the camera, in the likeliest way that gives the best of those shifts."""
        steps = np.sqrt(np.diag(covariance)[POSE]) / 1000 + 1e-9
        wanted = self._pixels(self.guess) + _grid(reach)[scores.argmax()]
        for _ in range(2 if len(self._numbers) else 0):
            guesses = np.tile(self.guess, (len(steps) + 1, 1))
            guesses[1:, POSE] += np.diag(steps)
            xy = self._pixels(guesses)
            slopes = (xy[1:] - xy[0]).mean(1) / steps[:, None]
            leverage, self.guess = covariance[POSE, POSE] @ slopes, guesses[0]
            self.guess[POSE] += leverage @ np.linalg.solve(
                slopes.T @ leverage + 1e-6 * np.eye(2), (wanted - xy[0]).mean(0)
            )
        return self.guess


def _grid(reach: float) -> np.ndarray:
    return np.stack(np.meshgrid(*[np.linspace(-reach, reach, _SHIFTS)] * 2), -1).reshape(-1, 2)
