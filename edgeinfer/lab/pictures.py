"""Masks, overlays and heat maps, for people to look at."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from edgeinfer.detect import heatmap
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.runtime.volumes import as_seen
from edgeinfer.sources.images import encode_jpeg

_NAMED = {"artery": (255, 40, 40), "vein": (40, 90, 255), "capillary": (230, 230, 230)}
_OTHERS = ((0, 230, 120), (255, 220, 0), (0, 220, 255), (255, 0, 255), (255, 140, 0))
_LONGEST_OVERLAY = 4096


def coloured(mask: np.ndarray, labels: tuple[str, ...]) -> Image.Image:
    """A palette image: programs read each pixel's class, and people see its colour."""
    colours = [(0, 0, 0), *(_NAMED.get(label, _OTHERS[i % len(_OTHERS)]) for i, label in enumerate(labels[1:]))]
    image = Image.fromarray(mask)
    image.putpalette([level for colour in colours for level in colour])
    return image


def overlay(pixels: np.ndarray, mask: np.ndarray, labels: tuple[str, ...]) -> np.ndarray:
    """On the picture in grey, since red arteries would not show on a red retina."""
    picture = Image.fromarray(np.ascontiguousarray(as_seen(pixels)[..., 1]))
    picture.thumbnail((_LONGEST_OVERLAY, _LONGEST_OVERLAY))
    small = np.asarray(Image.fromarray(mask).resize(picture.size, Image.Resampling.NEAREST))
    opacity = Image.fromarray(((small > 0) & (small < len(labels))) * np.uint8(200))
    return np.asarray(Image.composite(coloured(small, labels).convert("RGB"), picture.convert("RGB"), opacity))


def pictures_of(pixels: np.ndarray, prediction: Prediction, labels: tuple[str, ...]) -> dict[str, tuple[str, bytes]]:
    """For each kind of picture that the prediction gives, the end of its file's name and its bytes."""
    if prediction.mask is not None:
        coloured(prediction.mask, labels).save(mask := io.BytesIO(), "PNG")
        marked = encode_jpeg(overlay(pixels, prediction.mask, labels), quality=92)
        return {"mask": ("mask.png", mask.getvalue()), "overlay": ("overlay.jpg", marked)}
    if prediction.places is not None:
        return {"heat_map": ("heat.jpg", encode_jpeg(heatmap.with_places(pixels, prediction.places)))}
    return {}
