"""The one owner of prints' records. What the watch tells it goes to memory at once, and to the disk on a queue."""

from __future__ import annotations

import contextlib
import itertools
import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from edgeinfer.design.report import Measures
from edgeinfer.detect import heatmap
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.printers.base import CANCELLED, FINISHED, IDLE, LOST, PRINTING, PrinterStatus
from edgeinfer.queues import SinkQueue
from edgeinfer.records import dates, downloads
from edgeinfer.records.folders import LEAST_GAP, MOST_PRINTS, PrintFolders, as_row, frame_gap, marks_of
from edgeinfer.records.history import History, Record
from edgeinfer.records.record import DAY, JUMP, PROGRESS, PrintRecord, RecordedPause
from edgeinfer.records.recordings import next_prefix, told_by
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.view import Orientation

MOST_ALERTS, MOST_PAUSES, MOST_ALARMED_FRAMES = 200, 500, 20
SAVED_EVERY = 60.0  # seconds, to spare the SD card
LEAD_UP_FRAMES, LEAD_UP_GAP = 12, 15.0
_KEPT, _LEAD_UP = (640, 90), (480, 70)  # the longest side, and the JPEG's quality
_MOST_WAITING, _MOST_HELD = 16, 250_000  # jobs for the disk, and bytes of a frame that is held as it came
_FRAME_EVERY = 0.0125  # of the job, so that a short one has enough frames to be learned from
MOST_NOTE = 1000  # characters
_SETTINGS = ("material", "action", "sensitivity", "hold", "grace", "interval", "area", "ignore", "clog_warning")


class PrintRecords:
    def __init__(
        self, spec: WatchSpec, history: History, events: Events, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Reads the last day's records, and no others."""
        self.spec, self.history, self._events, self._clock = spec, history, events, clock
        self._folders = PrintFolders(spec.data and spec.data / "prints", history, lambda: self.spec.keep_prints)
        self._lock, self._queue = threading.Lock(), SinkQueue("print records", _MOST_WAITING, _MOST_WAITING)
        self._current: PrintRecord | None = None
        self._unsaved: dict[str, tuple[PrintRecord, bytes]] = {}
        self._rows: dict[str, tuple[list[int], Record]] = {}
        self._ring: deque[tuple[Frame, Orientation]] = deque(maxlen=LEAD_UP_FRAMES)
        self._offset, self._is_announced, self._is_closed = 0.0, False, False
        self._saved_at = self._framed_at = self._ringed_at = -math.inf
        self._status, self._scores, self._framed_progress = PrinterStatus(IDLE), dict[str, float](), 0.0
        self._last_identity = next(iter(self._folders.identities()), "")
        self._recent = self._read_last_day()
        """Newest first. Only the newest has its scores."""
        dated = (one.booted for one in self._recent if one.boot == dates.BOOT and one.booted is not None)
        self._booted = next(dated, dates.booted())

    def _read_last_day(self) -> list[PrintRecord]:
        """While the clock is behind, the day is counted back from the last print."""
        records, now = self._folders.records(), self._clock()
        if (last := next(records, None)) is None:
            return []
        oldest = DAY + min(last.age(now), 0)
        recent = itertools.takewhile(lambda one: one.age(now) < oldest, records)
        return [last, *(replace(one, points=[]) for one in recent)]

    def begin(self, status: PrinterStatus, *, joined_late: bool, goes_on: bool) -> None:
        """With `goes_on`, a restarted watch has found the same print, and its stored record is carried on."""
        if self._current or not goes_on:
            self.end(None, None)
        with self._changing():
            if status.state == IDLE:
                return
            self._ring, self._framed_at, self._ringed_at = deque(maxlen=LEAD_UP_FRAMES), -math.inf, -math.inf
            self._status, self._scores, self._framed_progress = status, {}, 0.0
            if stored := self._unfinished():
                record = self._carry_on(stored, status)
            else:
                self._last_identity = next_prefix(self._last_identity)
                record = PrintRecord(self._last_identity, status.file, status.job, time.time(), joined_late=joined_late)
                record.boot, record.booted, self._offset = dates.BOOT, dates.booted(), 0.0
                earlier = (replace(one, points=[]) for one in self._recent if one.age(self._clock()) < DAY)
                self._recent = [record, *itertools.islice(earlier, MOST_PRINTS)]
            record.seen_at, record.elapsed = self._clock(), status.elapsed
            self._current, self._is_announced = record, stored is not None
            self._save(record)

    def _unfinished(self) -> PrintRecord | None:
        return next((one for one in self._recent[:1] if not one.has_ended), None)

    def _carry_on(self, record: PrintRecord, status: PrinterStatus) -> PrintRecord:
        """The time away is by the printer's count or the steady clock, since the date may have jumped meanwhile."""
        by_clock = max(record.age(self._clock()), 0.0) if record.boot == dates.BOOT else 0.0
        is_counted = status.elapsed is not None and record.elapsed is not None
        away = max((status.elapsed or 0) - (record.elapsed or 0), 0.0) if is_counted else by_clock
        if status.state == PRINTING:
            record.answer_pause("resumed", None)
        record.pass_time(max(away, by_clock))  # some printers do not count a pause
        if not record.open_pause:
            record.add(record.seconds, None)
            record.add(record.seconds + away, None)
        self._offset = record.seconds
        if record.boot != dates.BOOT:
            was_dated = dates.is_known(record.began)
            record.began = record.began if was_dated else time.time() - record.length
            record.boot, record.booted = dates.BOOT, None if was_dated else dates.booted()
        return record

    def end(self, ending: str | None, by: str | None) -> None:
        """With no print under way, it ends the stored one that a restarted watch has found to be over."""
        with self._changing() as current:
            if (record := self._unfinished()) is None:
                return
            record.has_ended, record.ending, record.ended_by = True, ending, by
            record.answer_pause("resumed" if ending == FINISHED else ending or "unknown", by)
            self._current, self._ring = None, deque(maxlen=LEAD_UP_FRAMES)
            self._save(record)
            shown = record.shown()
        if current and self.spec.notify_prints:
            told = {key: shown[key] for key in ("file", "watched", "blind", "joined_late", "ending")}
            self._events.emit("print_ended", id=uuid.uuid4().hex, **told, alerts=len(shown["alerts"]))

    def follow(self, status: PrinterStatus) -> None:
        with self._changing() as record:
            if record and status.state != IDLE:
                record.file, record.elapsed, self._status = status.file or record.file, status.elapsed, status
                self._save(record, if_due=True)

    def describe(self, *, model: str, job: str | None, fingerprint: str | None) -> None:
        """What the print is watched with. What was once known of it stays."""
        with self._changing() as record:
            if record:
                record.model, record.learned_job = model, job or record.learned_job
                record.fingerprint = fingerprint or record.fingerprint
                record.settings = {name: getattr(self.spec, name) for name in _SETTINGS}

    def see(
        self,
        seconds: float,
        score: float | None,
        alert: str | None,
        frame: Frame | None,
        orientation: Orientation,
        checks: Mapping[str, float] | None = None,
    ) -> None:
        """`seconds` are of printing, since this watch first saw the print. A score of None is blind.

        `checks` has the score of each that has looked at this frame.
        """
        with self._changing() as record:
            if record is None:
                return
            details, self._scores = dict(checks or {}), {**self._scores, **(checks or {})}
            if self._status.progress is not None:
                details[PROGRESS] = round(self._status.progress, 4)
            record.add(self._offset + seconds, score, details)
            is_new = alert is not None and alert not in record.alerts and len(record.alerts) < MOST_ALERTS
            if alert is not None and is_new:
                record.alerts[alert] = record.seconds
            if self._keeps:
                self._offer(record, frame, orientation, alert is not None, is_new)
            self._save(record, if_due=not is_new)
            announces = score is not None and not self._is_announced
            self._is_announced |= announces
        if announces and self.spec.notify_prints:
            self._events.emit("print_watched", id=uuid.uuid4().hex, file=record.file)

    def _offer(self, record: PrintRecord, frame: Frame | None, turned: Orientation, stands: bool, is_new: bool) -> None:
        seconds, ring, alert = record.seconds, self._ring, len(record.alerts) - 1
        is_alarmed = stands and len(record.alarmed) < MOST_ALARMED_FRAMES
        progress = self._status.progress or 0
        is_due = seconds - self._framed_at >= (LEAST_GAP if is_alarmed else frame_gap(seconds))
        keeps = frame is not None and (is_due or progress - self._framed_progress >= _FRAME_EVERY)
        rings = frame is not None and (is_new or seconds - self._ringed_at >= LEAD_UP_GAP)
        if keeps:
            self._framed_at, self._framed_progress = seconds, progress
            record.alarmed += [seconds] * is_alarmed
            told = told_by(self._status) | {"fingerprint": record.fingerprint or None, "scores": self._scores or None}
        if rings:
            self._ringed_at = seconds

        def write() -> None:
            if frame is not None and rings:
                ring.append(_to_hold(frame, turned))
            if keeps or is_new:
                with self._events.reporting("print frames"):
                    if is_new:
                        self._folders.add_lead_up(record, alert, [_small(*one, _LEAD_UP) for one in ring])
                    if frame is not None and keeps:
                        self._folders.add_frame(record, _small(frame, turned, _KEPT), seconds, **told)

        if keeps or rings or is_new:
            self._queue.put(write, urgent=is_new)

    def measured(self, measures: Measures) -> None:
        with self._changing() as record:
            if record:
                record.measure(measures)

    def paused(self, by: str | None) -> None:
        """Repeated for the same pause, it corrects `by`."""
        with self._changing() as record:
            if record is None:
                return
            if not (pause := record.open_pause):
                record.pauses = [*record.pauses[1 - MOST_PAUSES :], RecordedPause(record.seconds, by)]
            elif pause.by == by:
                return
            record.pauses[-1].by = by
            self._save(record)

    def resumed(self, by: str | None) -> None:
        with self._changing() as record:
            if record and record.open_pause:
                record.answer_pause("resumed", by)
                self._save(record)

    def skipped(self, part: str) -> None:
        with self._changing() as record:
            if record and part not in record.skipped:
                record.skipped[part] = record.seconds
                self._save(record)

    def flush(self, seconds: float) -> bool:
        return self._queue.flush(seconds)

    def close(self, seconds: float) -> None:
        """Nothing is written after it, since the folder may pass to another watch."""
        with self._changing() as record:
            if record:
                self._save(record)
            elif self._unsaved and self._keeps:
                self._queue.put(self._write_unsaved, urgent=True)
            self._is_closed = True
        self.flush(seconds)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[PrintRecord | None]:
        """Holds the lock, and gives the running print with its lengths and dates brought up to now."""
        with self._lock:
            if record := self._current:
                now = self._clock()
                record.pass_time(now - record.seen_at)
                record.seen_at = now
            if abs(dates.booted() - self._booted) >= JUMP:
                self._booted = dates.booted()
                for one in self._recent:
                    if one.redate() and one is self._recent[0]:
                        self._save(one)
                if self._keeps:
                    self._queue.put(self._redate_stored, urgent=True)
            yield record

    def _redate_stored(self) -> None:
        self._write_unsaved()
        with self._events.reporting("print records"):
            self._folders.redate()

    @property
    def _keeps(self) -> bool:
        return bool(self.spec.data and self.spec.keep_prints) and not self._is_closed

    def _save(self, record: PrintRecord, if_due: bool = False) -> None:
        if self._keeps and not (if_due and self._clock() - self._saved_at < SAVED_EVERY):
            self._saved_at, self._unsaved[record.id] = self._clock(), (record, record.stored())
            self._unsaved = dict(list(self._unsaved.items())[-_MOST_WAITING:])
            self._queue.put(self._write_unsaved, urgent=True)

    def _write_unsaved(self) -> None:
        """What cannot be written now is tried again with the next."""
        with self._lock:
            unsaved = dict(self._unsaved)
        with self._events.reporting("print records"):
            for identity, pair in unsaved.items():
                self._folders.save(*pair)
                with self._lock:
                    if self._unsaved.get(identity) is pair:
                        del self._unsaved[identity]

    def latest(self) -> Record | None:
        with self._changing():
            return self._recent[0].shown() if self._recent else None

    def last_day(self) -> dict[str, int]:
        """Counts over the prints that ran at some time in the last 24 hours."""
        with self._changing():
            recent = [one for one in self._recent if -JUMP < one.age(self._clock()) < DAY]
            return {
                "prints": len(recent),
                **{ending: sum(one.ending == ending for one in recent) for ending in (FINISHED, CANCELLED, LOST)},
                "alerts": sum(len(one.alerts) for one in recent),
                "pauses": sum(len(one.pauses) for one in recent),
            }

    def _shown(self, identity: str) -> Record:
        with self._changing() as current:
            shown = self._recent[0].shown() if self._recent and self._recent[0].id == identity else None
        told = {"is_running": current is not None and current.id == identity} | marks_of(self._folders.find(identity))
        return (shown or self._folders.read(identity).shown()) | told

    def listing(self) -> list[Record]:
        """Newest first. A print is read again only when its files have changed."""
        with self._changing():
            newest = [one.id for one in self._recent[:1]]
        rows = {}
        for identity in sorted({*newest, *self._folders.identities()}, reverse=True):
            stamp = [] if identity in newest else self._folders.stamp(identity)
            with contextlib.suppress(EdgeinferError):
                if not (stamp and (row := self._rows.get(identity)) and row[0] == stamp):
                    row = stamp, as_row(self._shown(identity))
                rows[identity] = row
        self._rows = rows
        return [row for _, row in rows.values()]

    def runs(self) -> list[Record]:
        """The listing, and after it the removed prints that had measures or a note."""
        kept = self.listing()
        known = {row["id"] for row in kept}
        removed = (run for run in self._folders.removed_runs() if run["id"] not in known)
        return sorted([*kept, *removed], key=lambda run: run["id"], reverse=True)

    def folder(self, identity: str) -> Path | None:
        return recording.folder if (recording := self._folders.find(identity)) else None

    def set_note(self, identity: str, note: str) -> None:
        if len(note := note.strip()) > MOST_NOTE:
            raise EdgeinferError(f"a note may have {MOST_NOTE} characters, and this one has {len(note)}")
        self._folders.set_note(identity, note)

    def one(self, identity: str) -> Record:
        shown, recording = self._shown(identity), self._folders.find(identity)
        frames = [{"name": one.name, "seconds": one.seconds} for one in recording.frames()] if recording else []
        alerts = [one for one in self.history.alerts() if one["id"] in shown["alerts"]]
        return shown | {"frames": frames, "alert_records": alerts}

    def lead_up(self, alert: str) -> list[tuple[str, str]]:
        """The print, and the name of each frame from the minutes before a recent alert, oldest first."""
        with self._lock:
            found = [(one.id, list(one.alerts).index(alert)) for one in self._recent if alert in one.alerts]
        return [(identity, name) for identity, at in found[-1:] for name in self._folders.lead_up(identity, at)]

    def frame(self, identity: str, frame: str) -> bytes:
        return self._folders.frame(identity, frame)

    def mark(self, identity: str, outcome: str | None, frame: str | None) -> None:
        self._folders.mark(identity, outcome, frame)

    def marked(self) -> list[tuple[Path, int | None]]:
        """Each with its onset, if it failed."""
        return self._folders.marked()

    def export(self, identity: str) -> bytes:
        return downloads.as_zip(self.one(identity), self._folders.find(identity), self.history)

    def timelapse(self, identity: str) -> bytes:
        """An animated GIF."""
        return downloads.as_gif(self._folders.find(identity))


def _small(frame: Frame, turned: Orientation, how: tuple[int, int]) -> bytes:
    return encode_jpeg(turned.apply(frame.rgb(heatmap.showing_size)), *how)


def _to_hold(frame: Frame, turned: Orientation) -> tuple[Frame, Orientation]:
    """Nearly all of these are thrown away, so a camera's own JPEG is shrunk only when an alert comes."""
    if isinstance(frame.picture, bytes) and len(frame.picture) <= _MOST_HELD:
        return Frame(frame.picture), turned
    return Frame(_small(frame, turned, (_LEAD_UP[0], _KEPT[1]))), Orientation()
