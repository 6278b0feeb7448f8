"""What OpenCV opens: video files, RTSP streams and V4L2 cameras."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import require_camera_size
from edgeinfer.sources.stream import FellBehind, Frames
from edgeinfer.web import TIMEOUT_SECONDS, redacted

MOST_LAG_SECONDS = 5.0
_IN_USE = (
    "if OctoPrint's or another streamer holds it, give its snapshot URL, such as http://127.0.0.1:8080/?action=snapshot"
)


def _opencv(purpose: str) -> Any:
    # Left to themselves, OpenCV and FFmpeg log every damaged packet, and URLs with their passwords.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp")
    try:
        import cv2
    except ImportError as error:
        raise EdgeinferError(
            f"{purpose} needs opencv-python-headless; a snapshot URL, MJPEG or a folder does not"
        ) from error
    return cv2


def _retrieved(capture: Any) -> Frame:
    ok, pixels = capture.retrieve()
    if not ok or pixels is None:
        raise EdgeinferError("a frame could not be decoded")
    return Frame(np.ascontiguousarray(pixels[..., ::-1]) if pixels.ndim == 3 else pixels.tobytes())


def _grabbing(cv2: Any, capture: Any, silence: str, *, is_jpeg: bool = False) -> Frames:
    def check_size() -> None:
        width, height = (capture.get(side) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        require_camera_size(max(width, 0), max(height, 0), is_jpeg=is_jpeg)

    try:
        check_size()
        while capture.grab():
            check_size()  # a stream can change its size
            yield lambda: _retrieved(capture)
    finally:
        capture.release()
    raise EdgeinferError(silence)


def video_frames(path: Path, every: float) -> Iterator[tuple[int, float, Frame]]:
    """Number, time in the video and picture of one frame in every so many seconds; of each frame if that is 0."""
    cv2 = _opencv("reading a video")
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    rate = capture.get(cv2.CAP_PROP_FPS)
    rate = rate if rate > 0 else 25
    stride, index = max(1, round(every * rate)), 0
    try:
        while capture.grab():
            if index % stride == 0:
                yield index, index / rate, _retrieved(capture)
            index += 1
    finally:
        capture.release()
    if not index:
        raise EdgeinferError(f"{path} is not a video, or is damaged")


class _Lag:
    """How much further a stream's timestamps are behind the clock than they have been at best."""

    def __init__(self) -> None:
        self._stamp, self._least, self._lag = 0.0, math.inf, 0.0

    def of(self, stamp: float, now: float) -> float:
        """Timestamps that stand still or start again say nothing new of it."""
        if stamp != self._stamp:
            self._least = min(self._least, now - stamp) if stamp > self._stamp else now - stamp - self._lag
            self._stamp, self._lag = stamp, now - stamp - self._least
        return self._lag


def rtsp_frames(url: str) -> Frames:
    """TCP loses nothing, so behind a slow network or decoder the frames queue up, and each is older than the last."""
    cv2 = _opencv("RTSP")
    limits = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        3 * TIMEOUT_SECONDS * 1000,  # opening waits for a keyframe
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        TIMEOUT_SECONDS * 1000,
    ]
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [*limits, cv2.CAP_PROP_N_THREADS, 1])
    lag, shown = _Lag(), redacted(url)
    with contextlib.closing(_grabbing(cv2, capture, f"{shown} sends no video: check its address and login")) as frames:
        for frame in frames:
            if lag.of(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, time.monotonic()) > MOST_LAG_SECONDS:
                raise FellBehind(f"{shown} falls behind, since the network or this computer is too slow for its stream")
            yield frame


def v4l2_frames(device: str) -> Frames:
    try:
        os.close(os.open(device, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        fixes = {errno.EBUSY: _IN_USE, errno.EACCES: "add this user to the group `video`"}
        fix = fixes.get(error.errno or 0, "is the camera plugged in?")
        raise EdgeinferError(f"cannot open {device} ({one_line(error).lower()}): {fix}") from error
    cv2 = _opencv("a V4L2 camera")
    capture = cv2.VideoCapture(device, cv2.CAP_V4L2)
    mjpg = cv2.VideoWriter.fourcc(*"MJPG")
    capture.set(cv2.CAP_PROP_FOURCC, mjpg)
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1280)
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 720)
    capture.set(cv2.CAP_PROP_FPS, 5)
    if is_jpeg := int(capture.get(cv2.CAP_PROP_FOURCC)) == mjpg:
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # take the JPEG as it is, to decode it scaled and only when used
    # A device that is streaming to another program opens, and then gives nothing.
    yield from _grabbing(cv2, capture, f"{device} gives no picture: {_IN_USE}", is_jpeg=is_jpeg)
