"""How well a choice of maps does in cross-validation, quickly enough to be asked 40,000 times.

It fits least-squares SVMs, which need only each fold's products of maps. Those are computed once, so the number of
images does not matter.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from edgeinfer_export.gasvm.svm import standardized
from edgeinfer_export.lab import splits

_FOLDS = 4
_RIDGE = 1.0  # for each map: about what the SVM's own penalty gives


class CrossValidation:
    def __init__(self, features: np.ndarray, truth: np.ndarray, groups: np.ndarray, seed: int) -> None:
        self.maps, x = features.shape[1], standardized(features)[0]
        counts = np.bincount(truth)
        self._worth = len(truth) / (counts[truth] * np.count_nonzero(counts))
        x -= self._worth @ x / len(x)
        sides = 2 * np.eye(len(counts))[truth] - 1
        sides = sides[:, 1:] if len(counts) == 2 else sides
        self._level = (self._worth @ sides / len(x)).astype(np.float32)
        count = max(2, min(_FOLDS, len(set(groups)), counts.max()))
        held = [out for out in splits.folds(truth, groups, count, seed) if out.any()]
        weighted = [x[~out].T * self._worth[~out] for out in held]
        products = [one @ x[~out] for one, out in zip(weighted, held, strict=True)]
        # With the folds last, one gathering serves them all.
        self._products = np.stack(products, 2, dtype=np.float32)
        self._moments = np.array(
            [one @ (sides[~out] - self._level) for one, out in zip(weighted, held, strict=True)], np.float32
        )
        self._held = [np.ascontiguousarray(x[out].T, np.float32) for out in held]
        order = np.concatenate([np.flatnonzero(out) for out in held])
        self._sides, self._worth = sides[order].astype(np.float32), self._worth[order] / len(x)

    def score(self, chosen: np.ndarray) -> float:
        """One minus the balanced squared hinge loss. Accuracy moves in steps, which a search learns by heart."""
        products = np.ascontiguousarray(self._products.take(chosen, 0).take(chosen, 1).transpose(2, 0, 1))
        products.reshape(len(products), -1)[:, :: len(chosen) + 1] += _RIDGE * len(chosen)
        margins = [
            held[chosen].T @ lapack.sposv(product.T, moment, lower=True, overwrite_a=True)[1]
            for product, moment, held in zip(products, self._moments[:, chosen], self._held, strict=True)
        ]
        short = np.maximum(1 - self._sides * (np.concatenate(margins) + self._level), 0)
        return float(1 - self._worth @ np.square(short).mean(1))
