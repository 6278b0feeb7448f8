"""A watch's pictures for pages. Each is drawn once, however many pages are open, and none runs the model."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from edgeinfer.detect import heatmap
from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import IDLE, PRINTING
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.watch.loop import FrameLoop
from edgeinfer.watch.prints import PrintWatch

REDRAWN_AFTER, THUMBNAIL_REDRAWN_AFTER = 1.5, 10.0  # seconds, at the soonest
_THUMBNAIL_SIDE = 320
_FRESH_SECONDS = 25.0
# One for all watches: each thread that has drawn keeps about 5 MB, and pages get no more than one core.
_painter = ThreadPoolExecutor(1, "pictures")


class Pictures:
    def __init__(self, watch: PrintWatch) -> None:
        self._watch, self._drawing = watch, threading.Lock()
        self._drawn: dict[tuple[int, bool] | None, tuple[str, float, bytes]] = {}

    def look(self) -> list[dict[str, Any]]:
        """Each camera's name, trouble and picture's stamp. Between prints, asking is what keeps pictures coming."""
        found = []
        for loop in self._watch.loops:
            loop.want_glimpses()
            trouble = loop.cannot_see if _is_judging(loop) else loop.glimpse_trouble
            found.append({"name": loop.camera.name, "trouble": trouble, "stamp": _stamp(loop)})
        return found

    def newest(self, camera: int = 0, heat: bool = True) -> bytes:
        if camera >= len(self._watch.loops):
            raise EdgeinferError("there is no such camera")
        loop = self._watch.loops[camera]
        with self._drawing:
            stamp, at, jpeg = self._drawn.get((camera, heat), ("", 0.0, b""))
            is_due = time.monotonic() - at >= REDRAWN_AFTER or not _is_judging(loop)
            if stamp != (wanted := _stamp(loop)) and (is_due or not jpeg):
                jpeg = _painter.submit(_draw, loop, heat).result()
                self._drawn[camera, heat] = wanted or "", time.monotonic(), jpeg
            return jpeg

    def fresh(self, camera: int = 0, heat: bool = True) -> tuple[bytes, str | None]:
        """Waits for the camera, unless a print is being judged. Also says why the picture cannot be judged, if so."""
        loop = self._watch.loops[camera]
        if not _is_judging(loop):
            loop.await_glimpse(_FRESH_SECONDS)
        trouble = loop.cannot_see if _is_judging(loop) else loop.glimpse_trouble
        is_stale = _is_judging(loop) and trouble and loop.latest and not loop.latest[1].cannot_see
        if is_stale or _stamp(loop) is None:
            raise EdgeinferError(trouble or "there is no picture yet")
        return _painter.submit(_draw, loop, heat).result(), trouble

    def thumbnail_stamp(self) -> int | None:
        loop = self._watch.loops[0]
        if loop.latest is None or loop.status is None or loop.status.state == IDLE:
            return None
        return int(loop.latest_at // THUMBNAIL_REDRAWN_AFTER)

    def thumbnail(self) -> bytes:
        loop = self._watch.loops[0]
        with self._drawing:
            stamp, _, jpeg = self._drawn.get(None, ("", 0.0, b""))
            if loop.latest is None:
                raise EdgeinferError("there is no picture yet")
            if stamp != (wanted := str(self.thumbnail_stamp())):
                jpeg = _painter.submit(_small, loop, loop.latest[0]).result()
                self._drawn[None] = wanted, 0.0, jpeg
            return jpeg


def _is_judging(loop: FrameLoop) -> bool:
    return loop.status is not None and loop.status.state == PRINTING


def _newest(loop: FrameLoop) -> tuple[Frame | None, float]:
    if _is_judging(loop) or loop.latest_at > loop.glimpse_at:
        return loop.latest and loop.latest[0], loop.latest_at
    return loop.glimpse, loop.glimpse_at


def _stamp(loop: FrameLoop) -> str | None:
    frame, at = _newest(loop)
    return f"{at:.3f}" if frame else None


def _draw(loop: FrameLoop, heat: bool) -> bytes:
    latest, (frame, _) = loop.latest, _newest(loop)
    if frame is None:
        raise EdgeinferError("there is no picture yet")
    rgb = loop.camera.orientation.apply(frame.rgb(heatmap.showing_size))
    if heat and latest and latest[0] is frame and latest[1].prediction:
        rgb = heatmap.with_places(rgb, latest[1].prediction.places)
    return encode_jpeg(rgb, heatmap.LONGEST_SIDE)


def _small(loop: FrameLoop, frame: Frame) -> bytes:
    rgb = frame.rgb(lambda height, width: (height * _THUMBNAIL_SIDE // width, _THUMBNAIL_SIDE))
    return encode_jpeg(loop.camera.orientation.apply(rgb), _THUMBNAIL_SIDE, 75)
