"""A linear SVM on standardized features, one class against the rest, as plain weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sklearn
from sklearn.svm import SVC

_LEAST_SPREAD = 0.1  # of the layer's usual spread: a map that is nearly dead must not magnify int8's rounding


def standardized(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With the mean and the spread that were taken out."""
    mean, spread = features.mean(0), features.std(0)
    spread = np.maximum(spread, _LEAST_SPREAD * spread.mean() + 1e-9)
    return (features - mean) / spread, mean, spread


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """One margin for two classes, and otherwise one for each."""
        return features @ self.weights + self.bias


class Problem:
    """One layer's features, split in two, ready to be fitted on any choice of maps.

    By the paper, the penalty is 1 and the score is accuracy. Otherwise the margin is softer, and classes weigh the
    same in the fit and in the score, since the largest class alone may give a high accuracy.
    """

    def __init__(
        self, features: np.ndarray, truth: np.ndarray, train: np.ndarray, held: np.ndarray, by_the_paper: bool = False
    ) -> None:
        self.maps = features.shape[1]
        even, self._mean, self._spread = standardized(features[train])
        self._train = np.ascontiguousarray(even.T)
        self._held, self._truth, self._by_the_paper = features[held], truth[held], by_the_paper
        classes = truth.max() + 1
        self._sides = [truth[train] == label for label in (range(classes) if classes > 2 else [1])]
        counts = np.bincount(self._truth)
        balanced = 1 / (counts[self._truth] * np.count_nonzero(counts))
        self._worth = np.full(len(held), 1 / len(held)) if by_the_paper else balanced

    def fitted(self, chosen: np.ndarray) -> Linear:
        x = self._train[chosen]
        kernel, weights, bias = x.T @ x, np.zeros((len(chosen), len(self._sides))), np.zeros(len(self._sides))
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for column, side in enumerate(self._sides):
                if side.all() or not side.any():
                    bias[column] = 1 if side.any() else -1
                    continue
                worth = None if self._by_the_paper else 0.5 / np.where(side, side.mean(), 1 - side.mean())
                svm = SVC(kernel="precomputed", C=1 if self._by_the_paper else 1 / len(chosen)).fit(kernel, side, worth)
                weights[:, column], bias[column] = x[:, svm.support_] @ svm.dual_coef_[0], svm.intercept_[0]
        weights /= self._spread[chosen, None]
        return Linear(weights, bias - self._mean[chosen] @ weights)

    def margins(self, chosen: np.ndarray) -> np.ndarray:
        return self.fitted(chosen)(self._held[:, chosen])

    def score(self, chosen: np.ndarray) -> float:
        margins = self.margins(chosen)
        predicted = margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(1)
        return float(self._worth @ (predicted == self._truth))
