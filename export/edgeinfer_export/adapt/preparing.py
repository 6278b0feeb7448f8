"""Runs the ground and integrate steps eye by eye, and keeps their results as files that people can open."""

from __future__ import annotations

import hashlib
import io
import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.files import write_atomically
from edgeinfer.lab.pictures import coloured
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.scale import resized
from edgeinfer_export.adapt.grounding import Ground, ground
from edgeinfer_export.adapt.integrating import integrated, shared_classes
from edgeinfer_export.adapt.registering import Landmarks
from edgeinfer_export.adapt.views import Eye, View
from edgeinfer_export.vessels import masks, segmenter
from edgeinfer_export.vessels.segmenter import Segmenter

_ZOOMS = (0.8, 1.0, 1.25)
_VERSION = 3  # part of each folder's name, so another version's results are made again and not read


@dataclass(frozen=True)
class Readers:
    segmenter: Segmenter
    auxiliary: Model | None = None

    def __post_init__(self) -> None:
        if self.auxiliary and not (self.auxiliary.segments and set(self._shared) <= set(self.auxiliary.labels)):
            raise EdgeinferError(f"the auxiliary model must be a segmenter of {' and '.join(self._shared)}")

    @property
    def _shared(self) -> list[str]:
        return [self.segmenter.labels[at] for at in shared_classes(self.segmenter.labels)]

    def chances(self, view: View) -> np.ndarray:
        """In the main model's classes. Of the auxiliary model's, all but the shared ones become background."""
        if self.auxiliary is None or not view.auxiliary:
            return self.segmenter.chances(view.pixels)
        labels = self.segmenter.labels
        places = [labels.index(name) if name in self._shared else 0 for name in self.auxiliary.labels]
        theirs = segmenter.chances(view.pixels, self.auxiliary.input, self.auxiliary.pixel_logits)
        return theirs @ np.eye(len(labels), dtype=np.float32)[places]


@dataclass(frozen=True)
class Prepared:
    eye: Eye
    ground: Ground
    labels: dict[int, np.ndarray]
    """The integrated labels, by view."""


def _varied_chances(readers: Readers, view: View, number: int) -> np.ndarray:
    """Each reading is turned and zoomed its own way. Their mistakes then differ, as an ensemble's would."""
    (height, width), found = view.pixels.shape[:2], []
    for way, zoom in enumerate(_ZOOMS, number * len(_ZOOMS)):
        mirror, zoomed = -1 if way // 4 % 2 else 1, resized(view.pixels, (round(height * zoom), round(width * zoom)))
        chances = readers.chances(replace(view, pixels=np.rot90(zoomed[:, ::mirror], way)))
        found.append(cv2.resize(np.ascontiguousarray(np.rot90(chances, -way)[:, ::mirror]), (width, height)))
    return np.mean(found, 0)


def prepared(eye: Eye, readers: Readers, root: Path, identity: str, *, integrate: bool) -> Prepared:
    """`identity` stands for the models and all the views, so a stale result is never taken up."""
    digest = hashlib.sha256(f"{_VERSION} {identity} {eye.name}".encode(errors="replace")).hexdigest()[:8]
    folder = root / "-".join([*re.findall(r"[A-Za-z0-9]+", eye.name[:60]), digest])
    chances: list[np.ndarray] = []
    shared, names = shared_classes(readers.segmenter.labels), [view.path.name for view in eye.views]

    def predicted() -> list[np.ndarray]:
        chances[:] = chances or [_varied_chances(readers, view, at) for at, view in enumerate(eye.views)]
        return chances

    try:
        found = Ground(**json.loads((folder / "ground.json").read_bytes())["ground"])
    except (OSError, ValueError, LookupError, TypeError):
        maps = [one[..., shared].sum(2) for one in predicted()]
        found = ground([Landmarks.of(view.pixels, one) for view, one in zip(eye.views, maps, strict=True)], names)
        write_atomically(folder / "ground.json", json.dumps({"views": names, "ground": asdict(found)}).encode())
    if not (integrate and found.matrices):
        return Prepared(eye, found, {})
    files = {at: folder / f"labels-{at + 1}.png" for at, view in enumerate(eye.views) if not view.auxiliary}
    if not all(path.exists() for path in files.values()):
        for at, labels in integrated(eye.views, predicted(), found, readers.segmenter.labels).items():
            coloured(labels, readers.segmenter.labels).save(png := io.BytesIO(), "PNG")
            write_atomically(files[at], png.getvalue())
    return Prepared(eye, found, {at: masks.read_values(path).astype(np.uint8) for at, path in files.items()})
