"""Timing contenders in turns, so that a busy or throttled machine slows them all alike."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

_LEAST_TURNS = 3
_TURN_MS = 2.0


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


def time_once(function: Callable[[], Any]) -> float:
    started = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - started)


def race(contenders: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, float]:
    """Each contender's best time in milliseconds. A quick one repeats within its turn, to warm the CPU's caches."""
    best = dict.fromkeys(contenders, math.inf)
    deadline, turns = time.perf_counter() + seconds, 0
    while turns < _LEAST_TURNS or time.perf_counter() < deadline:
        for name, function in contenders.items():
            spent = 0.0
            while spent < _TURN_MS:
                ms = time_once(function)
                best[name], spent = min(best[name], ms), spent + ms
        turns += 1
    return best
