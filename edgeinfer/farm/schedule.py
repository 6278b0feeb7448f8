"""Shares the processor between watches: first come, first served, and all slowed alike when there is too little."""

from __future__ import annotations

import statistics
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from edgeinfer.watch.pace import Pace

_USABLE = 0.85  # of the workers' time: a queue that is always full would add delay and no frames
_CROWDED = 0.4
_TURNS_AVERAGED, _TURNS_FOR_LATENESS = 20, 5
_OVERLOADED, _RECOVERED = 1.2, 1.05


class Schedule:
    def __init__(self, workers: int) -> None:
        self._workers = self._free = workers
        self._lock = threading.Lock()
        self._queue: deque[threading.Event] = deque()
        self._paces: weakref.WeakSet[SharedPace] = weakref.WeakSet()
        self.stretch, self.is_crowded = 1.0, False
        self._slowdown: float | None = None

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

    def review(self, now: float) -> str | None:
        """Sets the stretch from what the watches now cost, and says so if they are slowed."""
        active = [pace for pace in list(self._paces) if pace.is_active(now)]
        share = sum(pace.load for pace in active) / self._workers
        self.stretch, self.is_crowded = max(1.0, share / _USABLE), share > _CROWDED
        slowdown = max(self.stretch, statistics.median([pace.lateness for pace in active] or [0]))
        if slowdown < (_RECOVERED if self._slowdown else _OVERLOADED):
            self._slowdown = None
        elif self._slowdown is None or not 1 / 1.5 < slowdown / self._slowdown < 1.5:
            self._slowdown = slowdown
        if self._slowdown is None:
            return None
        return f"this host is overloaded: each watch judges a frame about {self._slowdown:.1f} times less often"


class SharedPace(Pace):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._turns: deque[tuple[float, float]] = deque(maxlen=_TURNS_AVERAGED)  # seconds of work, and with the wait
        self._worked = self._taken = self._wanted = self._last = 0.0

    @property
    def is_crowded(self) -> bool:
        return self._schedule.is_crowded

    @contextmanager
    def turn(self) -> Iterator[None]:
        asked = time.monotonic()
        with self._schedule.turn():
            started = time.monotonic()
            yield
        self._worked += time.monotonic() - started
        self._taken += time.monotonic() - asked

    def interval(self, wanted: float) -> float:
        """Called once a frame, which may have taken several turns or none."""
        if self._last:  # the first turn may have compiled a kernel
            self._turns.append((self._worked, self._taken))
        usual = statistics.fmean([worked for worked, _ in self._turns] or [self._worked])
        self._wanted, self._last = max(wanted, usual, 1e-3), time.monotonic()
        self._worked = self._taken = 0.0
        return wanted * self._schedule.stretch

    def is_active(self, now: float) -> bool:
        recent = now - self._last < 2 * self._wanted * max(self._schedule.stretch, self.lateness) + 1
        return bool(self._turns) and recent

    @property
    def load(self) -> float:
        """The mean, since most of the work is in the few turns that take a second look."""
        turns = self._turns.copy()
        return statistics.fmean(worked for worked, _ in turns) / self._wanted if turns else 0.0

    @property
    def lateness(self) -> float:
        turns = list(self._turns.copy())[-_TURNS_FOR_LATENESS:]
        return statistics.median_low(taken for _, taken in turns) / self._wanted if turns else 0.0
