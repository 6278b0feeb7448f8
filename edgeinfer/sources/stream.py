"""Keeps up with a camera that sends frames of its own accord, and hands over only the newest."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable, Generator

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.sources.frames import Frame

STALL_SECONDS = 10.0
_log = logging.getLogger(__name__)

Frames = Generator[Frame | Callable[[], Frame], None, None]
"""A frame that costs work to fetch comes as a function, called only while somebody waits."""


class FellBehind(EdgeinferError):
    """What the stream now gives is old. A new connection begins at the present."""


def first_frame_seconds() -> float:
    """A stream that is joined between two keyframes has nothing to show until the next."""
    return 2 * STALL_SECONDS


class _Reader(threading.Thread):
    def __init__(self, frames: Frames, name: str) -> None:
        super().__init__(name="camera", daemon=True)
        self._frames, self._shown = frames, name
        self.changed = threading.Condition()
        self.frame: Frame | None = None
        self.error: EdgeinferError | None = None
        self.wanted, self.stopping = True, False
        self.start()

    def run(self) -> None:
        error = EdgeinferError(f"{self._shown} ended its stream")
        try:
            with contextlib.closing(self._frames):
                for frame in self._frames:
                    if self.stopping:
                        break
                    if isinstance(frame, Frame) or self.wanted:
                        fetched = frame if isinstance(frame, Frame) else frame()
                        with self.changed:
                            self.frame, self.wanted = fetched, False
                            self.changed.notify()
        except EdgeinferError as known:
            error = known
        except Exception as unknown:  # camera drivers raise whatever they like
            quotes_url = "://" in self._shown
            error = EdgeinferError(
                f"{self._shown} failed: {type(unknown).__name__ if quotes_url else one_line(unknown)}"
            )
        with self.changed:
            self.error = error
            self.changed.notify()


class Stream:
    def __init__(self, connect: Callable[[], Frames], name: str) -> None:
        self._connect, self._name = connect, name
        self._reader: _Reader | None = None

    def newest(self) -> Frame:
        try:
            return self._newest()
        except FellBehind as error:
            _log.info("%s, so it is connected again", error)
            return self._newest()

    def _newest(self) -> Frame:
        patience = STALL_SECONDS if self._reader else first_frame_seconds()
        reader = self._reader = self._reader or _Reader(self._connect(), self._name)
        with reader.changed:
            reader.wanted = reader.frame is None
            reader.changed.wait_for(lambda: reader.frame or reader.error, patience)
            frame, reader.frame = reader.frame, None
        if frame is None:
            self.close()
            raise reader.error or EdgeinferError(f"{self._name} sent no frame for {patience:g} s")
        return frame

    def close(self) -> None:
        if self._reader is not None:
            self._reader.stopping = True
            self._reader.join(0.5)  # long enough for a working device to be released
            self._reader = None
