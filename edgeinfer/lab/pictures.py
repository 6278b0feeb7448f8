"""Masks, overlays and heat maps, for people to look at."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from edgeinfer.detect import heatmap
from edgeinfer.lab import regions
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.runtime.volumes import as_seen
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.specimens.specimen import Specimen

_NAMED = {"artery": (255, 40, 40), "vein": (40, 90, 255), "capillary": (230, 230, 230)}
_OTHERS = ((0, 230, 120), (255, 220, 0), (0, 220, 255), (255, 0, 255), (255, 140, 0))
_LONGEST_OVERLAY, _LONGEST_MAP = 4096, 1600
_LEAST_PLACE = 4  # pixels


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


def pictures_of(specimen: Specimen, prediction: Prediction, model: Model) -> dict[str, tuple[str, bytes]]:
    """For each kind of file that the prediction gives, the end of its name and its bytes."""
    labels, places, threshold = model.labels, prediction.places, model.decision.logit
    if places is not None and prediction.overview is not None and not isinstance(specimen.picture, np.ndarray):
        shown = heatmap.with_places(
            prediction.overview, _at_most(places, prediction.overview) - threshold, _LONGEST_MAP
        )
        found = regions.geojson(places, threshold, labels[1], specimen.picture.sizes[0])
        return {"heat_map": ("heat.jpg", encode_jpeg(shown)), "regions": ("regions.geojson", found)}
    if prediction.mask is not None:
        coloured(prediction.mask, labels).save(mask := io.BytesIO(), "PNG")
        marked = encode_jpeg(overlay(specimen.pixels, prediction.mask, labels), quality=92)
        return {"mask": ("mask.png", mask.getvalue()), "overlay": ("overlay.jpg", marked)}
    if places is not None:
        return {"heat_map": ("heat.jpg", encode_jpeg(heatmap.with_places(specimen.pixels, places - threshold)))}
    return {}


def _at_most(places: np.ndarray, overview: np.ndarray) -> np.ndarray:
    """No finer than can be seen, each place taking the highest that it covers: a small lesion must not average out."""
    for axis in (0, 1):
        step = -(-_LEAST_PLACE * places.shape[axis] // overview.shape[axis])
        count = max(1, places.shape[axis] // step)
        places = np.maximum.reduceat(places, np.arange(count) * places.shape[axis] // count, axis)
    return places
