"""Timing contenders in turns, so that a busy or throttled machine slows them all alike."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

REPEATS = 5
_TURN_MS = 2.0
Clock = Callable[[], float]
Spread = tuple[float, float]
"""The lowest and the highest of the repeats."""


@dataclass(frozen=True)
class Result:
    case: str
    ms: float
    peers: dict[str, float] = field(default_factory=dict)
    """The time of each peer that is installed."""
    copy_ms: float | None = None
    numpy_ms: float | None = None
    compile_ms: float | None = None
    """What the first call took beyond the usual: compiling, or loading from the cache."""
    difference: float | None = None
    """The largest difference from a peer's output."""
    peak_mb: float | None = None
    peer_peak_mb: float | None = None
    cpu_seconds: float | None = None
    """For a minute's watching."""
    peer_cpu_seconds: float | None = None
    note: str | None = None
    ms_spread: Spread | None = None
    speedup_spread: Spread | None = None
    cpu_spread: Spread | None = None
    second_look_every: float | None = None
    """Seconds from one to the next, in a watch on this machine."""

    @classmethod
    def of(cls, case: str, ours: Sequence[float], peers: Mapping[str, Sequence[float]], **more: Any) -> Result:
        """From each side's times in one race."""
        medians = {name: statistics.median(times) for name, times in peers.items()}
        ratios = spread(speedups(ours, min(peers.values(), key=statistics.median))) if peers else None
        return cls(case, statistics.median(ours), medians, ms_spread=spread(ours), speedup_spread=ratios, **more)

    @property
    def peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def peer_ms(self) -> float | None:
        return min(self.peers.values(), default=None)

    @property
    def speedup(self) -> float | None:
        return None if self.peer_ms is None else self.peer_ms / self.ms

    def as_json(self) -> dict[str, Any]:
        headline = {name: getattr(self, name) for name in ("case", "ms", "peer", "peer_ms", "speedup")}
        return headline | {name: value for name, value in asdict(self).items() if value is not None}


def time_once(function: Callable[[], Any], clock: Clock = time.perf_counter) -> float:
    started = clock()
    function()
    return 1000 * (clock() - started)


def spread(values: Sequence[float]) -> Spread:
    return min(values), max(values)


def speedups(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [other / own for own, other in zip(ours, theirs, strict=True)]


def race(
    contenders: Mapping[str, Callable[[], Any]], seconds: float, clock: Clock = time.perf_counter
) -> dict[str, list[float]]:
    """Each contender's best time in each repeat, in milliseconds."""
    repeats = [_best_times(contenders, seconds / REPEATS, clock) for _ in range(REPEATS)]
    return {name: [best[name] for best in repeats] for name in contenders}


def _best_times(contenders: Mapping[str, Callable[[], Any]], seconds: float, clock: Clock) -> dict[str, float]:
    """A quick one runs several times within its turn, to warm the CPU's caches."""
    best, deadline = dict.fromkeys(contenders, math.inf), time.perf_counter() + seconds
    while True:
        for name, function in contenders.items():
            spent = 0.0
            while spent < _TURN_MS:
                ms = time_once(function, clock)
                best[name], spent = min(best[name], ms), spent + ms
        if time.perf_counter() >= deadline:
            return best
