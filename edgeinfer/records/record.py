"""What is known of one print, and its form as record.json. See docs/records.md."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, get_origin, get_type_hints

from edgeinfer.design.report import Measures
from edgeinfer.errors import EdgeinferError
from edgeinfer.records import dates

VERSION, RECORD = 3, "record.json"
MOST_POINTS = 600
PROGRESS = "progress"
MEASURED = ("height", "width", "outline")
MEASURE_COLUMNS = (
    "seconds",
    PROGRESS,
    *(f"{one}{of}_mm" for one in MEASURED for of in ("", "_design", "_uncertainty")),
)
_MEASURES_APART = 0.02  # of the job
DAY = 86400.0
JUMP = 5.0  # seconds by which the clock must move before dates are put right
_SHOWN = ("id", "file", "joined_late", "has_ended", "ending", "ended_by", "is_damaged", "seconds")
_ORIGIN = ("fingerprint", "model", "learned_job", "settings")


@dataclass
class RecordedPause:
    seconds: float
    """Of printing, when it began."""
    by: str | None
    length: float = 0.0
    answer: str | None = None
    """None while it lasts. Then "resumed", or the print's ending, or "unknown"."""
    answered_by: str | None = None


@dataclass
class PrintRecord:
    id: str
    file: str
    job: str
    began: float
    """Seconds since 1970."""
    boot: str = ""
    booted: float | None = None
    """When that start of the machine was, by the clock that gave `began`. None if that was an earlier start's."""
    seen_at: float = 0.0
    """By the watch's steady clock, in that start of the machine."""
    elapsed: float | None = None
    """The printer's count, when it was last seen."""
    length: float = 0.0
    """From `began` until it was last seen, pauses included."""
    joined_late: bool = False
    has_ended: bool = False
    ending: str | None = None
    ended_by: str | None = None
    is_damaged: bool = False
    seconds: float = 0.0
    """Of printing, since the watch first saw the print. Pauses do not count."""
    blind: float = 0.0
    is_blind: bool = False
    step: float = 5.0
    points: list[list[Any]] = field(default_factory=list)
    """Seconds, and the highest score in the `step` from there. None is a gap, which lasts until the next score.

    A third item, where there is one, has the PROGRESS and each check's score, likewise at their highest.
    """
    alerts: dict[str, float] = field(default_factory=dict)
    alarmed: list[float] = field(default_factory=list)
    """When the frames were taken that are kept because an alert stood."""
    pauses: list[RecordedPause] = field(default_factory=list)
    skipped: dict[str, float] = field(default_factory=dict)
    fingerprint: str = ""
    """Of its G-code, if that could be read."""
    model: str = ""
    learned_job: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """As they last were while it printed."""
    measures: list[list[Any]] = field(default_factory=list)
    """Rows of MEASURE_COLUMNS. The last is the latest."""

    def add(self, seconds: float, score: float | None, details: Mapping[str, float] | None = None) -> None:
        """The time between two frames was watched only if both could be judged."""
        seconds = round(max(seconds, self.seconds), 1)
        if self.points and (self.is_blind or score is None):
            self.blind += seconds - self.seconds
        self.seconds, self.is_blind = seconds, score is None
        _merge(self.points, self.step, seconds, score, details)
        while len(self.points) > MOST_POINTS:
            points, self.points, self.step = self.points, [], 2 * self.step
            for point in points:
                _merge(self.points, self.step, *point)

    def measure(self, measures: Measures) -> None:
        """The latest takes the place of the one before it, unless that lies far enough into the job to be kept."""
        row: list[Any] = [self.seconds, round(measures.progress, 4)]
        for one in (getattr(measures, name) for name in MEASURED):
            numbers = (one.measured, one.designed, one.uncertainty) if one else (math.nan,) * 3
            is_sound = all(map(math.isfinite, numbers)) and numbers[1] >= 0.01
            row += [round(float(number), 2) for number in numbers] if is_sound else [None] * 3
        if any(row[2:]) or self.measures:  # a part that is no longer seen must not keep its last good figures
            is_near = len(self.measures) > 1 and self.measures[-1][1] - self.measures[-2][1] < _MEASURES_APART
            self.measures = [*self.measures[: -1 if is_near else None], row]

    @property
    def open_pause(self) -> RecordedPause | None:
        return self.pauses[-1] if self.pauses and self.pauses[-1].answer is None else None

    def pass_time(self, seconds: float) -> None:
        self.length += seconds
        if pause := self.open_pause:
            pause.length += seconds

    def answer_pause(self, answer: str, by: str | None) -> None:
        if pause := self.open_pause:
            pause.answer, pause.answered_by = answer, by

    def redate(self) -> bool:
        """Follows a jump of the clock, unless the clock has lost the time. Returns whether the date has changed."""
        booted = dates.booted()
        if self.boot != dates.BOOT or self.booted is None or abs(booted - self.booted) < JUMP:
            return False
        if not dates.is_known(time.time()):
            return False
        self.began, self.booted = self.began + booted - self.booted, booted
        return True

    def age(self, now: float) -> float:
        """Since it was last seen. `now` is by the steady clock. It is below zero if this machine's clock is behind."""
        return now - self.seen_at if self.boot == dates.BOOT else time.time() - self.began - self.length

    def shown(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in (*_SHOWN, *_ORIGIN)} | {
            "began": datetime.fromtimestamp(self.began, UTC).isoformat() if dates.is_known(self.began) else None,
            "watched": round(self.seconds - self.blind, 1),
            "blind": round(self.blind, 1),
            "points": [point[:2] for point in self.points],
            "details": [point[2] if point[2:] else {} for point in self.points],
            "measures": self.measures,
            "alerts": dict(self.alerts),
            "pauses": [vars(pause) | {"length": round(pause.length, 1)} for pause in self.pauses],
            "skipped": [{"part": part, "seconds": seconds} for part, seconds in self.skipped.items()],
        }

    def stored(self) -> bytes:
        return json.dumps({"version": VERSION, **vars(self)}, default=asdict).encode()


def parse_record(data: bytes) -> PrintRecord | None:
    """None if it is damaged. Raises if it is from a later release."""
    try:
        stored = json.loads(data, parse_int=float, parse_constant=int)  # int() refuses NaN
        if (version := stored.pop("version")) > VERSION:
            raise EdgeinferError(f"this print's record has format version {version:g}: upgrade edgeinfer to open it")
        if version == 1:
            began = datetime.fromisoformat(stored["began"]).timestamp()
            stored |= {"began": began, "length": stored["seconds"], "seen_at": 0.0, "pauses": []}
        record = PrintRecord(**stored | {"pauses": [RecordedPause(**pause) for pause in stored["pauses"]]})
        record.shown()
        numbers = [*record.alerts.values(), *record.skipped.values(), *record.alarmed]
        for at, score, *details in record.points:
            numbers += [at, 0.0 if score is None else score, *(details[0].values() if details else ())]
        for row in record.measures:
            numbers += [*row[:2], *(one for _, one in zip(MEASURE_COLUMNS, row, strict=True) if one is not None)]
        is_sound = (
            record.step > 0
            and all(len(point) <= 3 for point in record.points)
            and all(isinstance(number, float) for number in numbers)
        )
        return record if is_sound and all(map(_has_its_types, (record, *record.pauses))) else None
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, OSError, RecursionError):
        return None


_TYPES = {kind: get_type_hints(kind) for kind in (PrintRecord, RecordedPause)}
_PLAIN: dict[Any, type] = {list: list, dict: dict}


def _has_its_types(one: Any) -> bool:
    hints = _TYPES[type(one)].items()
    return all(isinstance(getattr(one, name), _PLAIN.get(get_origin(hint), hint)) for name, hint in hints)


def _merge(
    points: list[list[Any]],
    step: float,
    seconds: float,
    score: float | None,
    details: Mapping[str, float] | None = None,
) -> None:
    """A step holds one score and one gap at most, so a camera that flaps all night cannot fill the list."""
    if score is None and points and points[-1][1] is None:
        return
    for point in points[-2:]:
        if (point[1] is None) == (score is None) and seconds - point[0] < step:
            point[1] = None if score is None else max(point[1], score)
            break
    else:
        points.append(point := [seconds, score])
    if details and score is not None:  # a new table, since the old one may be on its way to a page
        known = dict(*point[2:])
        point[2:] = [known | {name: max(value, known.get(name, value)) for name, value in details.items()}]
