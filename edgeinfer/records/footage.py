"""Records prints as they are watched, within a size limit, and off the frame loop."""

from __future__ import annotations

import contextlib
import json
import math
import shutil
from pathlib import Path

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.printers.base import PrinterStatus
from edgeinfer.queues import SinkQueue
from edgeinfer.records.recordings import Recording, recordings_under, told_by
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.view import Orientation

_LONGEST_SIDE, _QUALITY = 1280, 92
_LINE_BYTES = 200  # of the index, for each frame
_KEPT_FREE = 200 * 10**6  # the printer's own host needs the card more than we do
_MOST_WAITING = 8
_EARLY = 0.05  # of the interval: frames come a little early or late


class RecordingWriter:
    """Writes one print at a time, and makes room for it by removing earlier ones."""

    def __init__(self, root: Path, limit: float = math.inf) -> None:
        """`limit` is in bytes."""
        self._root, self._limit = root, limit
        self.current: Recording | None = None
        self._earlier: list[tuple[Recording, int]] = []
        self._frames = self._bytes = 0

    def end_print(self) -> None:
        self.current = None

    def write(
        self,
        frame: Frame,
        orientation: Orientation,
        seconds: float,
        status: PrinterStatus,
        fingerprint: str | None = None,
    ) -> None:
        jpeg = encode_jpeg(orientation.apply(frame.rgb()), _LONGEST_SIDE, _QUALITY)
        if self.current is None or not self.current.folder.is_dir():
            self.current, self._frames, self._bytes = None, 0, _LINE_BYTES + len(json.dumps(status.file))
            found = recordings_under(self._root) if math.isfinite(self._limit) else []
            self._earlier = [(recording, recording.size()) for recording in found]
        self._make_room(len(jpeg) + _LINE_BYTES)
        self.current = self.current or Recording.begin(self._root, status.file)
        self.current.add(self._frames, jpeg, seconds, **told_by(status), fingerprint=fingerprint)
        self._frames += 1
        self._bytes += len(jpeg) + _LINE_BYTES

    def _make_room(self, needed: int) -> None:
        """A print that the owner has marked goes only after all that are not marked."""
        if self._bytes + needed > self._limit:
            raise EdgeinferError(f"this print alone has filled the limit of {self._limit / 1e6:g} MB")
        while self._bytes + needed + sum(size for _, size in self._earlier) > self._limit:
            oldest = next((one for one in self._earlier if one[0].outcome()[0] is None), self._earlier[0])
            oldest[0].remove()
            self._earlier.remove(oldest)
        require_free_space(self._root)


def require_free_space(root: Path) -> None:
    with contextlib.suppress(OSError):  # the folder may not be there yet
        if shutil.disk_usage(root).free < _KEPT_FREE:
            raise EdgeinferError(f"under {_KEPT_FREE // 10**6} MB are free in {root}")


class FootageRecorder:
    def __init__(self, spec: WatchSpec, events: Events) -> None:
        """It does nothing unless the spec says where to record."""
        self.spec, self._events = spec, events
        self._writer = RecordingWriter(spec.record, spec.record_limit * 1e6) if spec.record else None
        self._queue = SinkQueue("recording", _MOST_WAITING)
        self._print = self._print_being_written = 0
        self._last = -math.inf

    def begin(self) -> None:
        """The next frame is another print's."""
        self._print, self._last = self._print + 1, -math.inf

    def offer(
        self,
        frame: Frame,
        orientation: Orientation,
        seconds: float,
        status: PrinterStatus,
        fingerprint: str | None = None,
    ) -> None:
        """Returns at once."""
        if (writer := self._writer) is None or seconds - self._last < self.spec.record_every * (1 - _EARLY):
            return
        self._last, number = seconds, self._print

        def write() -> None:
            if number != self._print_being_written:
                self._print_being_written = number
                writer.end_print()
            with self._events.reporting("recording"):
                writer.write(frame, orientation, seconds, status, fingerprint)

        if self._queue.waiting >= _MOST_WAITING:
            self._events.problem("recording", "the disk is too slow, and frames are lost")
        self._queue.put(write)

    def flush(self, seconds: float) -> bool:
        return self._queue.flush(seconds)
