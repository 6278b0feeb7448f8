"""Draws the second look's and the light model's crops: what a webcam makes of the examples, in any light."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.random import Generator

from edgeinfer.runtime.inputs import ImageInput
from edgeinfer_export.con4vit.examples import TrainingPicture
from edgeinfer_export.con4vit.sampler import Sampler, captioned, crop, degrade, paste, place_labels
from edgeinfer_export.dinov2 import INPUT, PATCH
from edgeinfer_export.render.optics import through_webcam, tinted

SIDE = 16 * PATCH


class Views(Sampler):
    def __init__(
        self, examples: list[TrainingPicture], judged: ImageInput = INPUT, poor_light: float = 0.2, glare: float = 0
    ) -> None:
        """Crops are drawn at about the scale at which `judged` shows a picture."""
        super().__init__(examples)
        self._area, self._poor_light, self._glare = judged.height * judged.width, poor_light, glare

    def one(self, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """A crop of an example, and its labels."""
        rgb, marks = self.drawn(rng, SIDE)
        return rgb, place_labels(marks, PATCH)

    def drawn(self, rng: Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
        """A crop, which may be smaller than `side`, and its marks."""
        index = int(rng.choice(len(self._examples), p=self._odds))
        example = self._examples[index]
        if self._scenes and rng.random() < self._pasting * (0.4 if "rendered" in example.kind else 1):
            scene = self._scenes[rng.integers(len(self._scenes))]
            backdrop, _ = crop(rng, scene, side, self._scale(rng, scene))
            rgb, marks = paste(rng, example, backdrop, int(_between(rng, 40, 160)), 0.14)
        else:
            rgb, marks = crop(rng, example, side, self._scale(rng, example))
        rgb = np.ascontiguousarray(captioned(rng, rgb) if rng.random() < 0.1 else rgb)
        if rng.random() < self._poor_light:
            rgb = _in_poor_light(rng, rgb)
        elif self._glare and rng.random() < self._glare:
            rgb = _burnt_out(rng, rgb)
        # A small or soft camera's frames are enlarged for the second look, noise and all.
        small = round(side * rng.uniform(0.6, 0.9)) if rng.random() < 0.35 else side
        rgb = degrade(rng, cv2.resize(rgb, (small, small), interpolation=cv2.INTER_AREA))
        return rgb, marks

    def _scale(self, rng: Generator, example: TrainingPicture) -> float:
        return math.sqrt(self._area / example.rgb[..., 0].size) * _between(rng, 0.6, 1.35)


def _between(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _burnt_out(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    """A camera that exposes for a dark room turns a pale part white, and its strands thick."""
    levels = cv2.GaussianBlur((rgb / np.float32(255)) ** rng.uniform(1.3, 2.5), (0, 0), rng.uniform(0.5, 1.3))
    levels = 0.5 * levels + 0.5 * levels.max(2, keepdims=True)
    middle, top = np.quantile(levels[::4, ::4], (0.6, 0.97)) + 0.02
    return (255 * np.minimum(levels * min(rng.uniform(1.2, 3) / top, 0.5 / middle), 1)).astype(np.uint8)


def _in_poor_light(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    """Under coloured LEDs, or dim, or both."""
    if is_tinted := rng.random() < 0.65:
        lamp = rng.permutation([1, rng.uniform(0.1, 1), rng.uniform(0.1, 0.5)])
        rgb = tinted(rgb, lamp)
    if is_tinted and rng.random() < 0.5:
        return rgb
    return through_webcam(rgb, rng, exposure=rng.uniform(0.3, 0.6), noise=rng.uniform(0, 4))
