"""Shares the processor between watches: first come, first served, and all slowed alike when there is too little."""

from __future__ import annotations

import math
import statistics
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from edgeinfer.detect.cadence import SLOW
from edgeinfer.detect.judge import Verdict
from edgeinfer.watch.pace import Pace

_USABLE = 0.85  # of the workers' time: a queue that is always full would add delay and no frames
_CROWDED = 0.4
_TURNS_AVERAGED = 20
_OVERLOADED, _RECOVERED = 1.2, 1.05
_LATE_BY, _LEAST_DELAY = 0.1, 0.2  # of the interval; seconds
_LATE_SHARE, _STILL_LATE_SHARE = 0.1, 0.05  # of the frames that are remembered
_LEAST_LATE = 5  # frames, since one hiccup makes a few late
_REMEMBERED_SECONDS = 60.0  # a problem also lasts this long after its last sign, so that it does not come and go


class Schedule:
    def __init__(self, workers: int) -> None:
        self._workers = self._free = workers
        self._lock = threading.Lock()
        self._queue: deque[threading.Event] = deque()
        self._paces: weakref.WeakSet[SharedPace] = weakref.WeakSet()
        self.stretch, self.is_crowded = 1.0, False
        self._slowdown: float | None = None
        self._frames: deque[tuple[float, bool]] = deque()  # when each was judged, and whether late
        self._late_frames, self._late_at = "", -math.inf
        self._slow_looks_at = -math.inf

    def pace(self) -> SharedPace:
        self._paces.add(pace := SharedPace(self))
        return pace

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A lock or a semaphore would let a busy thread jump the queue."""
        called = threading.Event()
        with self._lock:
            if self._free > 0:
                self._free -= 1
                called.set()
            else:
                self._queue.append(called)
        called.wait()
        try:
            yield
        finally:
            with self._lock:
                self._free += 1
                self._call_next()

    def resize(self, workers: int) -> None:
        with self._lock:
            self._free, self._workers = self._free + workers - self._workers, workers
            self._call_next()

    def _call_next(self) -> None:
        while self._free > 0 and self._queue:
            self._free -= 1
            self._queue.popleft().set()

    def note_frame(self, is_late: bool) -> None:
        with self._lock:
            self._frames.append((time.monotonic(), is_late))

    def review(self, now: float) -> str | None:
        """Sets the stretch from what the watches now cost, and says in what way they are slowed, if they are."""
        active = [pace for pace in list(self._paces) if pace.is_active(now)]
        share = sum(pace.load for pace in active) / self._workers
        self.stretch, self.is_crowded = max(1.0, share / _USABLE), share > _CROWDED
        if self.stretch < (_RECOVERED if self._slowdown else _OVERLOADED):
            self._slowdown = None
        elif self._slowdown is None or not 1 / 1.5 < self.stretch / self._slowdown < 1.5:
            self._slowdown = self.stretch
        are_many_late = self._are_many_late(now)
        if self._slowdown:
            self._late_frames = f"each watch judges a frame about {self._slowdown:.1f} times less often"
        elif now - self._late_at >= _REMEMBERED_SECONDS:
            self._late_frames = "many frames are judged late" if are_many_late else ""
        if self._slowdown or are_many_late:
            self._late_at = now
        if any(pace.has_slow_looks for pace in active):
            self._slow_looks_at = now
        overload = self._late_frames and f"this host is overloaded: {self._late_frames}"
        return "; ".join(filter(None, (overload, SLOW * (now - self._slow_looks_at < _REMEMBERED_SECONDS)))) or None

    def _are_many_late(self, now: float) -> bool:
        with self._lock:
            while self._frames and now - self._frames[0][0] >= _REMEMBERED_SECONDS:
                self._frames.popleft()
            late = sum(is_late for _, is_late in self._frames)
            share = _STILL_LATE_SHARE if self._late_frames else _LATE_SHARE
            return late >= _LEAST_LATE and late > share * len(self._frames)


class SharedPace(Pace):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._turns: deque[float] = deque(maxlen=_TURNS_AVERAGED)  # seconds of work, for each frame
        self._worked = self._wanted = self._last = 0.0
        self.has_slow_looks = False

    @property
    def is_crowded(self) -> bool:
        return self._schedule.is_crowded

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._schedule.turn():
            started = time.monotonic()
            yield
        self._worked += time.monotonic() - started

    def interval(self, wanted: float) -> float:
        """Called once a frame, which may have taken several turns or none."""
        if self._last:  # the first turn may have compiled a kernel
            self._turns.append(self._worked)
        self._wanted = max(wanted, statistics.fmean(self._turns or [self._worked]), 1e-3)
        self._worked, self._last = 0.0, time.monotonic()
        return wanted * self._schedule.stretch

    def note_delay(self, seconds: float, interval: float) -> None:
        self._schedule.note_frame(seconds > max(_LATE_BY * interval, _LEAST_DELAY))

    def take_over_slowness(self, verdict: Verdict) -> Verdict:
        self.has_slow_looks = SLOW in verdict.troubles.values()
        own = {part: None if words == SLOW else words for part, words in verdict.troubles.items()}
        return replace(verdict, troubles=own) if self.has_slow_looks else verdict

    def is_active(self, now: float) -> bool:
        return bool(self._turns) and now - self._last < 2 * self._wanted * self._schedule.stretch + 5

    @property
    def load(self) -> float:
        """The mean, since much of the work is in the few turns that take a check."""
        turns = self._turns.copy()
        return statistics.fmean(turns) / self._wanted if turns else 0.0
