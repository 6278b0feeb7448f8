"""A Raspberry Pi camera module, through picamera2. Written from its source and libcamera's; not tried on hardware."""

from __future__ import annotations

import time
from typing import Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.stream import Frames

_WIDTH = 960
_FULL_VIEW = 0.95  # of the sensor's width and of its height
_RATE, _FOCUSING_RATE = 5, 15  # frames a second. A scan takes from 20 frames to about 100
_FOCUSING_SECONDS, _REFOCUS_SECONDS = 8.0, 60.0
_AUTO, _START, _SCANNING, _FOCUSED = 1, 0, 1, 2  # libcamera's AfMode, AfTrigger and two of AfState


def picamera_frames(number: int) -> Frames:
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise EdgeinferError(
            "picamera2 is not installed: run `sudo apt install --no-install-recommends python3-picamera2`, "
            "and make the virtual environment with --system-site-packages"
        ) from error
    camera: Any = Picamera2(number)
    try:
        _configure_full_view(camera)
        camera.start()
        focus_at = time.monotonic() if "AfMode" in camera.camera_controls else None
        while True:
            if focus_at is not None and time.monotonic() >= focus_at:  # again if the light was still off, say
                focus_at = None if _focus(camera) else time.monotonic() + _REFOCUS_SECONDS
            camera.capture_metadata()  # waits for a frame without copying it
            yield lambda: Frame(camera.capture_array())
    finally:
        camera.close()


def _configure_full_view(camera: Any) -> None:
    """Left to itself, picamera2 takes the sensor mode nearest the picture's size, which shows only the middle.

    Half the sensor's size is nearest to its binned mode. A picture of another shape would be cropped again.
    """
    width, height = camera.sensor_resolution
    # picamera2 names formats backwards: BGR888 gives arrays in the order R, G, B.
    main = {"size": (_WIDTH, 2 * round(_WIDTH * height / width / 2)), "format": "BGR888"}
    for size in ((width // 2, height // 2), (width, height)):
        camera.configure(camera.create_video_configuration(main, raw={"size": size}, controls={"FrameRate": _RATE}))
        _, (_, _, seen_width, seen_height), _ = camera.camera_controls["ScalerCrop"]
        if min(seen_width / width, seen_height / height) >= _FULL_VIEW:
            return


def _focus(camera: Any) -> bool:
    """One scan, after which the lens stays. picamera2's own `autofocus_cycle` would wait for it without a limit."""
    camera.set_controls({"AfMode": _AUTO, "AfTrigger": _START, "FrameRate": _FOCUSING_RATE})
    deadline, has_begun, state = time.monotonic() + _FOCUSING_SECONDS, False, None
    while time.monotonic() < deadline and (state == _SCANNING or not has_begun):
        state = camera.capture_metadata().get("AfState")
        has_begun |= state == _SCANNING  # the frames that were on their way still tell of the last scan
    camera.set_controls({"FrameRate": _RATE})
    return state == _FOCUSED
