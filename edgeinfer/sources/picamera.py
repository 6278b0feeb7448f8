"""A Raspberry Pi camera module, through picamera2."""

from __future__ import annotations

from typing import Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.stream import Frames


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
        # picamera2 names formats backwards: BGR888 gives arrays in the order R, G, B.
        camera.configure(
            camera.create_video_configuration({"size": (640, 480), "format": "BGR888"}, controls={"FrameRate": 5})
        )
        camera.start()
        while True:
            yield Frame(camera.capture_array())
    finally:
        camera.close()
