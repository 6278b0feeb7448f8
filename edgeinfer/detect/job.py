"""A learned job: pictures of its good runs by progress, and how far those runs were from each other."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PureWindowsPath

import numpy as np
from PIL import Image

from edgeinfer.detect.matching import Match, Sight, match
from edgeinfer.detect.material import THUMBNAIL, gains, resampled
from edgeinfer.sources.images import decode
from edgeinfer.sources.view import Box

_BEHIND, _AHEAD = 0.2, 0.08  # of the job: where good pictures are sought, from the progress expected
_NEAR = 0.05  # of the job
_MOST_COMPARED = 40


@dataclass(frozen=True)
class Framing:
    """Where the part is, and what it is made of."""

    aspect: float  # the picture's width over its height
    window: Box
    size: tuple[int, int]  # the width and height at which the window is compared
    usual: np.ndarray  # a thumbnail in the usual light
    colours: np.ndarray
    side: int | None = None  # the longest of the frames that it was learned from

    def cut(self, rgb: np.ndarray) -> np.ndarray:
        # A picture that is sharper than the good runs' would depart from them at every edge.
        if self.side and self.side < min(max(rgb.shape), self._side_needed):
            scale = self.side / max(rgb.shape)
            rgb = np.asarray(Image.fromarray(rgb).resize((round(rgb.shape[1] * scale), round(rgb.shape[0] * scale))))
        light = gains(resampled(rgb, THUMBNAIL), self.usual)
        return np.minimum(resampled(rgb, self.size, self.window, smooth=True) * light, 255)

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """For scaled decoding, whichever way the picture is turned afterwards."""
        scale = min(1, min(self._side_needed, self.side or math.inf) / max(height, width))
        return max(1, int(height * scale)), max(1, int(width * scale))

    @property
    def _side_needed(self) -> float:
        return self.size[0] / (self.window.right - self.window.left) / min(1, self.aspect)


@dataclass(frozen=True)
class Spread:
    """The worst that one good run showed for a few frames on end, against the others."""

    departure: float
    likeness: float
    lag: float  # of the job, by which the pictures seemed behind


@dataclass(frozen=True)
class Job:
    name: str
    framing: Framing
    pictures: list[bytes] = field(repr=False)  # of the window, as JPEG
    progress: np.ndarray = field(repr=False)
    spread: Spread
    files: tuple[str, ...] = ()
    """What the printer called it."""
    by_printer: bool = False
    """Whether `progress` is the printer's own, and not merely the share of the frames."""
    doubt: str | None = None
    """Why it is not validated."""
    fingerprints: tuple[str, ...] = ()
    """Of its G-code. Without any, it is known by its file's name."""
    runs: tuple[str, ...] = ()
    """The recorded prints that it was learned from."""

    def covers(self, progress: float) -> bool:
        """Whether the good runs were seen at about this point: they may have been recorded only in part."""
        return bool(progress <= self.progress.max() and np.abs(self.progress - progress).min() <= _NEAR)

    def is_called(self, file: str) -> bool:
        return bool(file) and file_name(file) in map(file_name, self.files)

    def is_of(self, file: str, fingerprint: str) -> bool:
        """By the G-code's content, under any name, where that is known of both."""
        return fingerprint in self.fingerprints if fingerprint and self.fingerprints else self.is_called(file)


def file_name(file: str) -> str:
    """Without its folder, which differs among a farm's printers."""
    return PureWindowsPath(file).name.casefold()


class GoodRuns:
    """A job's pictures, of which only those near the present progress are kept decoded."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._sight = lru_cache(_MOST_COMPARED + 16)(self._decoded)

    def compare(
        self, sight: Sight, expected: float | None, watched: np.ndarray | float = 1.0, among: np.ndarray | None = None
    ) -> tuple[Match, float]:
        """The match, and the progress that the picture shows. `among` marks the pictures that may be used."""
        progress = self.job.progress
        near = np.arange(len(progress)) if among is None else np.flatnonzero(among)
        if expected is not None:
            beyond = np.maximum(expected - _BEHIND - progress[near], progress[near] - expected - _AHEAD)
            near = near[beyond <= max(0, beyond.min())]
        if len(near) > _MOST_COMPARED:  # the same ones from look to look, as far as can be
            near = near[np.argsort(near * 0.618034 % 1)[:_MOST_COMPARED]]
        found = match(sight, [self._sight(index) for index in near.tolist()], watched)
        return found, float(np.median(progress[near[found.nearest[:3]]]))

    def _decoded(self, index: int) -> Sight:
        return Sight.of(decode(self.job.pictures[index]).astype(np.float32), self.job.framing.colours)
