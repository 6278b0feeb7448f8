"""A USB camera's focus and exposure, through V4L2. That works while a streamer holds it. Not tried on hardware."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from edgeinfer.errors import EdgeinferError, one_line

BY_ID = Path("/dev/v4l/by-id")
_SUFFIX = "-video-index0"  # a camera's other nodes carry metadata
_GET, _SET = 0xC008561B, 0xC008561C  # VIDIOC_G_CTRL and VIDIOC_S_CTRL
_CONTROL = struct.Struct("Ii")
EXPOSURE = "exposure"
# The switch, its value for manual, its values for automatic, and the level. Most webcams know only aperture priority.
_PARTS = {"focus": (0x009A090C, 0, (1,), 0x009A090A), EXPOSURE: (0x009A0901, 1, (3, 0), 0x009A0902)}


def usb_cameras() -> list[Path]:
    return sorted(BY_ID.glob(f"*{_SUFFIX}"))


def name_of(device: str) -> str:
    return device.removeprefix("usb-").removesuffix(_SUFFIX).replace("_", " ")


def is_automatic(device: Path, part: str) -> bool:
    switch, manual, _, _ = _PARTS[part]
    with _opened(device) as camera, contextlib.suppress(OSError):
        return _call(camera, _GET, switch) != manual
    return False


def lock(device: Path, levels: dict[str, int] | None = None) -> dict[str, int]:
    """These parts at these levels, or all where they are now. Returns those that it has: a C270's focus is fixed."""
    locked = {}
    with _opened(device) as camera:
        for part in levels or _PARTS:
            switch, manual, _, level = _PARTS[part]
            with contextlib.suppress(OSError):
                wanted = (levels or {}).get(part, _call(camera, _GET, level))
                _call(camera, _SET, switch, manual)
                locked[part] = wanted
                _call(camera, _SET, level, wanted)
    if not locked:
        raise EdgeinferError(f"{name_of(device.name)} lets neither its focus nor its exposure be locked")
    return locked


def unlock(device: Path, parts: Iterable[str] = _PARTS) -> None:
    with _opened(device) as camera:
        for switch, _, automatic, _ in (_PARTS[part] for part in parts):
            for value in automatic:
                with contextlib.suppress(OSError):
                    _call(camera, _SET, switch, value)
                    break


def _call(camera: int, request: int, control: int, value: int = 0) -> int:
    return int(_CONTROL.unpack(fcntl.ioctl(camera, request, _CONTROL.pack(control, value)))[1])


@contextlib.contextmanager
def _opened(device: Path) -> Iterator[int]:
    try:
        camera = os.open(device, os.O_RDWR | os.O_NONBLOCK)
    except OSError as error:
        fix = "add this user to the group `video`" if isinstance(error, PermissionError) else "is it plugged in?"
        raise EdgeinferError(f"cannot open {name_of(device.name)} ({one_line(error).lower()}): {fix}") from error
    try:
        yield camera
    finally:
        os.close(camera)
