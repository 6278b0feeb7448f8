"""What a cheap webcam does to a picture."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator


def as_jpeg(rgb: np.ndarray, quality: int = 85) -> bytes:
    return cv2.imencode(".jpg", np.ascontiguousarray(rgb[..., ::-1]), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def through_webcam(
    rgb: np.ndarray, rng: Generator, *, exposure: float = 1.0, blur: float = 0.0, noise: float = 2.0, quality: int = 85
) -> np.ndarray:
    picture: np.ndarray = rgb.astype(np.float32) * np.float32(exposure)
    if blur > 0:
        picture = cv2.GaussianBlur(picture, (0, 0), blur)
    picture += np.float32(noise) * rng.standard_normal((*rgb.shape[:2], 1), np.float32)
    encoded = np.frombuffer(as_jpeg(np.clip(picture, 0, 255).astype(np.uint8), quality), np.uint8)
    return np.ascontiguousarray(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1])


def tinted(rgb: np.ndarray, lamp: Sequence[float] | np.ndarray) -> np.ndarray:
    """Coloured LEDs show most surfaces in their own colour."""
    return ((0.6 * rgb + 0.4 * rgb.max(2, keepdims=True)) * lamp).astype(np.uint8)


def night_vision(rgb: np.ndarray) -> np.ndarray:
    """Grey, brightest in the middle, as under a camera's own infrared lamp."""
    rows, columns = np.ogrid[-1 : 1 : rgb.shape[0] * 1j, -1 : 1 : rgb.shape[1] * 1j]
    grey = (0.6 * rgb.max(2) + 0.4 * rgb[..., 0]) * (1.2 - 0.4 * (rows**2 + columns**2))
    return np.repeat(np.clip(grey, 0, 255).astype(np.uint8)[..., None], 3, 2)
