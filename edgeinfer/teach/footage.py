"""Whole prints to teach from: folders, videos and animations, thinned to the frames that are worth keeping."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeinfer.detect.picture import why_unusable
from edgeinfer.errors import EdgeinferError
from edgeinfer.records.recordings import recording_in
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg, find_images
from edgeinfer.sources.opening import replay

_LONGEST_SIDE = 1280


@dataclass(frozen=True)
class Shot:
    number: int  # from 0, as `eval` counts
    frame: Frame
    share: float  # of the footage
    progress: float | None  # the printer's

    def rgb(self) -> np.ndarray:
        return self.frame.rgb()


@dataclass(frozen=True)
class Footage:
    path: Path
    shots: list[Shot]
    length: int
    aspect: float
    file: str
    """What the printer called the job, if that was recorded."""
    left_out: list[str]
    fingerprint: str = ""
    """Of its G-code, if that was recorded."""
    identity: str = ""
    """Of the recording."""

    @property
    def has_progress(self) -> bool:
        told = [shot.progress for shot in self.shots if shot.progress is not None]
        return len(told) == len(self.shots) and len(set(told)) > len(told) / 4


def read_footage(path: Path, most: int, first: int = 0, end: int | None = None) -> Footage:
    """At most so many usable frames, evenly spread from `first` to just before `end`."""
    if not path.exists():
        raise EdgeinferError(f"there is no {path}")
    if path.is_dir() and len({file.parent for file in find_images(path)}) > 1:
        raise EdgeinferError(f"{path} has frames in several folders: give each print's own, such as {path}/*")
    kept: list[tuple[int, Frame]] = []
    stride, length = 1, 0
    for number, _, frame in replay(path):
        length = number + 1
        if first <= number < (length if end is None else end) and (number - first) % stride == 0:
            kept.append((number, packed(frame)))
            if len(kept) > 2 * most:
                kept, stride = kept[::2], 2 * stride
    recording = recording_in(path)
    recorded = recording.frames() if recording else []
    told = {one.name: one.progress for one in recorded}
    shots, left_out, aspect = [], [], 0.0
    for number, frame in _evenly(kept, most):
        try:
            rgb = frame.rgb()
            if reason := why_unusable(rgb):
                raise EdgeinferError(f"{path}, frame {number}: {reason}")
        except EdgeinferError as error:
            left_out.append(str(error))
            continue
        aspect = aspect or rgb.shape[1] / rgb.shape[0]
        progress = told.get(frame.picture.name) if isinstance(frame.picture, Path) else None
        shots.append(Shot(number, frame, (number + 0.5) / length, progress))
    file, identity = (recording.file, recording.prefix) if recording else ("", "")
    fingerprint = next((one.fingerprint for one in recorded if one.fingerprint), "")
    return Footage(path, shots, length, aspect, file, left_out, fingerprint, identity)


def _evenly(items: list[tuple[int, Frame]], most: int) -> list[tuple[int, Frame]]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def packed(frame: Frame) -> Frame:
    """A video's frames would not fit in memory as pixels."""
    is_pixels = isinstance(frame.picture, np.ndarray)
    return Frame(encode_jpeg(frame.rgb(), _LONGEST_SIDE, 95)) if is_pixels else frame
