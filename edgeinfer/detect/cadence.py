"""When the second look is due: by the print's time, and within half a core."""

from __future__ import annotations

import itertools
import math
import statistics

from edgeinfer.detect.check import LOOKS_A_HOLD

SECONDS = 10.0
SLOW = (
    f"this computer is slow or busy, so the second look comes much less often than every {SECONDS:g} s, "
    "and a small failure may be caught later"
)
_SHARE = 0.5  # of one core
_EARLY = 0.5  # seconds, so that frames two, five or ten seconds apart keep in step
_MOST_HURRIED, _SECONDS_TO_EARN_ONE = 6, 180.0  # a print that always looks odd must not always cost more
_SLOW_FROM, _SLOW_UNTIL = 2.5 * SECONDS, 1.8 * SECONDS
_HEAD_STARTS = itertools.cycle(share / 5 * SECONDS for share in range(5))


def seconds_between(cost: float, period: float = SECONDS) -> float:
    """On a computer where a second look takes `cost` seconds."""
    return max(period, cost / _SHARE)


class Cadence:
    def __init__(self) -> None:
        self._costs: list[float] = []
        self._waits: list[float] = []
        self._looked_at, self._spare, self._is_slow = -math.inf, float(_MOST_HURRIED), False

    def is_due(self, seconds: float, *, hurry: bool, stretch: float, hold: float = math.inf) -> bool:
        """`hurry` while there is something to confirm. A farm's `stretch` leaves those few looks alone."""
        period = min(SECONDS, hold / LOOKS_A_HOLD)
        passed = abs(seconds - self._looked_at) + _EARLY * period / SECONDS
        least = seconds_between(_usual(self._costs), period)
        is_usual = passed >= max(least, period * stretch)
        if not (is_usual or (hurry and self._spare >= 1 and passed >= least)):
            return False
        self._spare = min(self._spare + passed / _SECONDS_TO_EARN_ONE - (not is_usual), _MOST_HURRIED)
        self._looked_at = seconds
        return True

    def stagger(self) -> None:
        """Brings the next look forward a little, or watches that start together would always look together."""
        self._looked_at -= next(_HEAD_STARTS)

    def look_now(self, seconds: float) -> None:
        self._looked_at, self._spare = seconds, _MOST_HURRIED

    def note(self, cost: float, wait: float) -> None:
        """A look took `cost` seconds of the processor, and its answer came `wait` seconds after it was asked for."""
        self._costs, self._waits = [*self._costs[-4:], cost], [*self._waits[-4:], wait]

    def is_slow(self, stretch: float, waiting: float) -> bool:
        """`waiting` is how long the look that is under way has taken so far."""
        # The first looks also pay for starting up.
        usual = max(seconds_between(_usual(self._costs)), _usual(self._waits)) if len(self._costs) > 2 else 0
        gap = max(usual, SECONDS * stretch, waiting / 2)
        self._is_slow = gap >= (_SLOW_UNTIL if self._is_slow else _SLOW_FROM)
        return self._is_slow


def _usual(seconds: list[float]) -> float:
    return statistics.median_low(seconds or [0.0])
