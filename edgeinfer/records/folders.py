"""Prints' records on disk, within a size limit. Each is a recording of a few frames, with record.json beside them."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.files import write_atomically
from edgeinfer.records.footage import require_free_space
from edgeinfer.records.history import History, Record
from edgeinfer.records.record import RECORD, PrintRecord, parse_record
from edgeinfer.records.recordings import (
    FAILED,
    INDEX,
    PREFIX,
    Recording,
    prefixes_under,
    recording_in,
    recordings_under,
)

MOST_PRINTS, MOST_FRAMES, MOST_LEAD_UPS = 200, 100, 5
LEAST_GAP = 10.0  # seconds between kept frames
_LEAD_UP = "before-[0-9][0-9][0-9]-[0-9][0-9].jpg"
_LAST_MARK = "last mark of "
_RUN, _RUN_VERSION = "removed run ", 1


def last_mark_of(folder: str, history: History) -> Record | None:
    """Of a print that was removed to make room."""
    return history.recall(_LAST_MARK + folder)


def marks_of(recording: Recording | None) -> Record:
    """What the owner has said of a print."""
    outcome, onset = recording.outcome() if recording else (None, None)
    return {"outcome": outcome, "onset": onset, "note": recording.note() if recording else ""}


def as_row(shown: Record) -> Record:
    """A print without its scores, for a list."""
    return shown | {"points": None, "details": None} | {key: len(shown[key]) for key in ("alerts", "pauses")}


def frame_gap(seconds: float) -> float:
    """It doubles as the print gets longer, so that a night's print writes a few hundred frames in all."""
    return LEAST_GAP * 2 ** max(0, math.ceil(math.log2(max(seconds, 1) / (0.9 * MOST_FRAMES * LEAST_GAP))))


class PrintFolders:
    """Every method may wait for the disk."""

    def __init__(self, root: Path | None, history: History, megabytes: Callable[[], float]) -> None:
        self._root, self._megabytes, self._writing = root, megabytes, threading.Lock()
        self._history = history
        self._removed: list[Record] | None = None
        self._others_bytes: tuple[str, int] | None = None

    def identities(self) -> list[str]:
        """Newest first."""
        return prefixes_under(self._root)[::-1] if self._root else []

    def find(self, identity: str) -> Recording | None:
        return recording_in(self._root / f"print-{identity}") if self._root and PREFIX.fullmatch(identity) else None

    def read(self, identity: str) -> PrintRecord:
        """Where record.json is damaged or missing, what the frames' index knows stands in for it."""
        if (recording := self.find(identity)) is None:
            raise EdgeinferError("this print is no longer kept")
        with contextlib.suppress(OSError):
            if (record := parse_record((recording.folder / RECORD).read_bytes())) and record.id == identity:
                return record
        record = PrintRecord(identity, recording.file, "", 0.0, has_ended=True, is_damaged=True)
        record.seconds = record.length = max((frame.seconds for frame in recording.frames()), default=0.0)
        with contextlib.suppress(ValueError):
            record.began = datetime.fromisoformat(recording.began).timestamp()
        return record

    def stamp(self, identity: str) -> list[int]:
        """It changes when the record or its mark does, and is empty if that cannot be told."""
        with contextlib.suppress(OSError):
            files = [Path(self._root or "", f"print-{identity}", name).stat() for name in (RECORD, INDEX)]
            return [number for file in files for number in (file.st_mtime_ns, file.st_size)]
        return []

    def records(self) -> Iterator[PrintRecord]:
        """Newest first, read as they are wanted."""
        for identity in self.identities():
            with contextlib.suppress(EdgeinferError):
                yield self.read(identity)

    def save(self, record: PrintRecord, stored: bytes) -> None:
        with self._writing:
            write_atomically(self._open(record).folder / RECORD, stored)

    def redate(self) -> None:
        for record in self.records():
            if record.redate():
                self.save(record, record.stored())

    def add_frame(self, record: PrintRecord, jpeg: bytes, seconds: float, **told: Any) -> None:
        """As the print goes on, its frames are thinned, so that they stay spread over all of it."""
        with self._writing:
            recording, last = self._open(record), -math.inf
            frames = recording.frames()
            number = int(Path(frames[-1].name).stem.rpartition("-")[2]) + 1 if frames else 0
            if len(frames) >= MOST_FRAMES + len(record.alarmed):
                onset = recording.outcome()[1]
                for at, one in enumerate(frames):
                    if one.seconds - last >= frame_gap(seconds) or one.seconds in record.alarmed or at == onset:
                        last = one.seconds
                    else:
                        _remove(recording.folder / one.name)
            self._make_room(recording, len(jpeg))
            recording.add(number, jpeg, seconds, **told)

    def add_lead_up(self, record: PrintRecord, alert: int, jpegs: Sequence[bytes]) -> None:
        """`alert` counts this print's alerts. Only the latest few keep the frames that led up to them."""
        with self._writing:
            recording = self._open(record)
            for file in recording.folder.glob(_LEAD_UP):
                if int(file.name.split("-")[1]) <= alert - MOST_LEAD_UPS:
                    _remove(file)
            self._make_room(recording, sum(map(len, jpegs)))
            for at, jpeg in enumerate(jpegs):
                write_atomically(recording.folder / f"before-{alert:03d}-{at:02d}.jpg", jpeg)

    def lead_up(self, identity: str, alert: int | None = None) -> list[str]:
        recording, start = self.find(identity), "" if alert is None else f"before-{alert:03d}-"
        files = recording.folder.glob(_LEAD_UP) if recording else ()
        return sorted(file.name for file in files if file.name.startswith(start))

    def frame(self, identity: str, frame: str) -> bytes:
        recording = self.find(identity)
        if recording and (frame in self.lead_up(identity) or frame in (one.name for one in recording.frames())):
            with contextlib.suppress(OSError):
                return (recording.folder / frame).read_bytes()
        raise EdgeinferError("this frame is no longer kept")

    def mark(self, identity: str, outcome: str | None, frame: str | None) -> None:
        """The frame goes by its name, since its place changes when a running print is thinned."""
        with self._writing:
            if (recording := self.find(identity)) is None or not (names := [one.name for one in recording.frames()]):
                raise EdgeinferError("no frames of this print are kept")
            if outcome == FAILED and frame not in names:
                raise EdgeinferError("choose the first frame that shows the failure")
            recording.mark(outcome, names.index(frame) if frame in names else None)

    def set_note(self, identity: str, note: str) -> None:
        with self._writing:
            if recording := self.find(identity):
                recording.set_note(note)
            elif run := self._history.recall(_RUN + identity):
                self._keep_run(run | {"note": note})
            else:
                raise EdgeinferError("this print is no longer kept")

    def removed_runs(self) -> list[Record]:
        """What was measured and noted of the prints that have gone to make room."""
        with self._writing:
            if self._removed is None:
                stored = self._history.recall_all(_RUN).values()
                self._removed = [run | {"is_removed": True} for run in stored if run.get("version") == _RUN_VERSION]
            return self._removed

    def _keep_run(self, run: Record) -> None:
        self._history.remember(_RUN + run["id"], {"version": _RUN_VERSION, **run})
        self._removed = None

    def marked(self) -> list[tuple[Path, int | None]]:
        outcomes = [(one.folder, *one.outcome()) for one in (recordings_under(self._root) if self._root else ())]
        return [(folder, onset) for folder, outcome, onset in outcomes if outcome]

    def _open(self, record: PrintRecord) -> Recording:
        assert self._root is not None
        if recording := self.find(record.id):
            return recording
        self._make_room(None)
        return Recording.begin(self._root, record.file, record.id)

    def _make_room(self, current: Recording | None, needed: int = 0) -> None:
        """A print that the owner has marked goes only after all that are not marked."""
        assert self._root is not None
        require_free_space(self._root)
        room = self._megabytes() * 1e6 - needed - (_size(current) if current else 0)
        if current and self._others_bytes and self._others_bytes[0] == current.prefix and self._others_bytes[1] <= room:
            return
        if room < 0:
            raise EdgeinferError(f"this print's pictures have filled the limit of {self._megabytes():g} MB")
        others = {one: _size(one) for one in recordings_under(self._root) if one != current}
        while others and (sum(others.values()) > room or len(others) >= MOST_PRINTS):
            oldest = next((one for one in others if one.outcome()[0] is None), next(iter(others)))
            del others[oldest]
            try:
                shown = self.read(oldest.prefix).shown()
            except EdgeinferError:
                continue  # a later release's
            if (run := as_row(shown | marks_of(oldest)))["note"] or run["measures"]:
                self._keep_run(run)
            if mark := oldest.last_mark():
                self._history.remember(_LAST_MARK + oldest.folder.name, mark)
            for file in (oldest.folder / RECORD, *oldest.folder.glob(_LEAD_UP)):
                _remove(file)
            oldest.remove()
        self._others_bytes = (current.prefix, sum(others.values())) if current else None


def _size(recording: Recording) -> int:
    with contextlib.suppress(OSError):
        return sum(file.stat().st_size for file in recording.folder.iterdir())
    return 0


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise EdgeinferError(f"cannot remove {path}: {one_line(error)}") from error
