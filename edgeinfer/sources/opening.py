"""From what the user typed as SOURCE to a recording or a camera."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources import capture
from edgeinfer.sources.frames import Camera, Frame
from edgeinfer.sources.http import HttpCamera
from edgeinfer.sources.images import SUFFIXES, animation_frames, find_images, frame_count
from edgeinfer.sources.picamera import picamera_frames
from edgeinfer.sources.stream import Stream
from edgeinfer.web import redacted

TIMELAPSE_SECONDS = 30.0  # what a frame stands for when nothing says


def is_recording(source: str) -> bool:
    return bool(source) and "://" not in source and (os.path.isdir(source) or os.path.isfile(source))


def replay(path: Path, frame_seconds: float | None = None, interval: float = 0) -> Iterator[tuple[int, float, Frame]]:
    """Number, print time and picture of each frame to judge. A video without `frame_seconds` runs in its own time."""
    if path.is_dir() or path.suffix.lower() in {*SUFFIXES, ".apng"}:
        for index, picture in enumerate(_timelapse(path)):
            yield index, index * (frame_seconds or TIMELAPSE_SECONDS), Frame(picture)
    else:
        for index, seconds, frame in capture.video_frames(path, 0 if frame_seconds else interval):
            yield index, index * frame_seconds if frame_seconds else seconds, frame


def _timelapse(path: Path) -> Iterable[Path | np.ndarray]:
    if path.is_dir():
        return find_images(path)
    is_animated = path.suffix.lower() in (".gif", ".webp", ".png", ".apng") and frame_count(path) > 1
    return animation_frames(path) if is_animated else [path]


def open_camera(source: str, ca_file: str | os.PathLike[str] | None = None) -> Camera:
    source = source.strip()
    scheme = source.partition("://")[0].lower()
    if scheme in ("http", "https"):
        return HttpCamera(source, ca_file)
    if scheme in ("rtsp", "rtsps"):
        return Stream(lambda: capture.rtsp_frames(source), redacted(source))
    if re.fullmatch(r"/dev/(video\d+|v4l/.+)|\d", source):
        device = f"/dev/video{source}" if source.isdigit() else source
        return Stream(lambda: capture.v4l2_frames(device), device)
    if pi := re.fullmatch(r"picamera2?(?::(\d))?", source):
        return Stream(lambda: picamera_frames(int(pi[1] or 0)), "the Pi camera")
    raise EdgeinferError(
        f"there is no {redacted(source) or 'source'}: "
        "give a folder, a video, an http:// or rtsp:// URL, /dev/videoN or picamera2"
    )
