"""The two kinds of place that are ignored: scenery, and what the owner has looked at and let go on.

Logits here are a finding's, so a place is suspicious above 0.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeinfer.detect.check import CALM_LOGIT, STRONGEST_LOGIT, Finding
from edgeinfer.runtime.score_map import pool, regridded, widened
from edgeinfer.sources.view import Box

SCENERY, RESUMED, FALSE_ALARM = "scenery", "resumed", "false_alarm"
GRID = (40, 40)  # for places that the looks share
FIRST_SIGHT = 12.0  # seconds after the owner's answer in which it is seen what they have left on the bed
_CALM = -1.0
_STRONGER = 1.0  # more than this above the known level is another thing, not the same one moved
_PASSING, _GONE = 60.0, 600.0  # seconds out of sight that end scenery: before the first extrusion, and if never after
_STILL_IN_SIGHT = -0.5
_BLINK, _CLEARED = 20.0, {RESUMED: 60.0, FALSE_ALARM: 600.0}  # seconds out of sight
_MEASURED_FOR, _MOST_MEASURES = 60.0, 60  # seconds and looks
_TIMES_AS_MUCH, _LEAST_GROWTH = 1.75, 0.005  # the second in logits over the whole picture


def nowhere() -> np.ndarray:
    return np.zeros(GRID, bool)


def shared(hot: np.ndarray) -> np.ndarray:
    """With a place to spare all round."""
    return regridded(widened(hot), GRID)


def joined(seeds: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The places of `within` that are connected to a seed."""
    found = seeds & within
    while not np.array_equal(wider := widened(found) & within, found):
        found = wider
    return found


def outlines(places: np.ndarray) -> list[Box]:
    boxes, (rows, columns) = [], places.shape
    while places.any():
        seed = np.zeros_like(places)
        seed.flat[places.argmax()] = True
        down, across = np.nonzero(patch := joined(seed, places))
        sides = across.min() / columns, down.min() / rows, (across.max() + 1) / columns, (down.max() + 1) / rows
        boxes.append(Box(*map(float, sides)))
        places = places & ~patch
    return boxes


class Scenery:
    """What one look found suspicious on the empty bed, such as a cable. It must rise well above that to count."""

    def __init__(self, level: Any = ((_CALM,),), extent: int = 0) -> None:
        self._level, self._extent = np.array(level, float), extent
        self._unseen_for = np.full(self._level.shape, -np.inf)
        self._moved, self._was_hot = np.zeros((2, *self._level.shape), bool)

    @property
    def places(self) -> np.ndarray:
        return (self._level > _CALM) | self._moved

    def learn(self, logits: np.ndarray, elapsed: float) -> None:
        """Only what is suspicious is learned. Subtracting every place's own level makes a growing part look faulty."""
        self._fit(logits.shape)
        hot = (logits > 0) & (pool(logits) > 0)
        self._level = np.maximum(self._level, widened(np.where(hot, logits, _CALM)))
        self._extent = max(self._extent, int(hot.sum()))
        self._unseen_for = np.where(widened(hot), 0, self._unseen_for + elapsed)
        self._level[self._unseen_for >= _PASSING] = _CALM

    def age(self, logits: np.ndarray, elapsed: float) -> None:
        """What is never seen once the part has begun was a hand, or ooze from the nozzle."""
        if self._extent:
            self._fit(logits.shape)
            self._unseen_for = np.where(widened(logits > 0), -np.inf, self._unseen_for + elapsed)
            self._level[(self._unseen_for >= _GONE) & ~self._moved.any()] = _CALM

    def discounted(self, logits: np.ndarray) -> np.ndarray:
        if not self._extent:
            return logits
        self._fit(logits.shape)
        hot, known, peak = logits > 0, self.places, self._level.max()
        # What vanishes here as it appears there has moved: a clip on the bed, or a bumped camera's view.
        vanished, appeared = self._was_hot & known & ~hot, hot & ~known & ~self._was_hot
        if 0 < appeared.sum() <= 2 * vanished.sum() and logits[appeared].max() <= peak + _STRONGER:
            self._moved = self._moved | widened(appeared)
        if (hot & self.places).sum() > 1.5 * self._extent + 1:  # unless there turns out to be more than there was
            self._moved = np.zeros_like(hot)
        self._was_hot = hot
        return logits - (np.where(self._moved, peak, self._level) - _CALM)

    def _fit(self, shape: tuple[int, ...]) -> None:
        for name in ("_level", "_unseen_for", "_moved", "_was_hot"):
            setattr(self, name, regridded(getattr(self, name), shape))

    def memory(self) -> dict[str, Any]:
        level = np.where(self._moved, self._level.max(), self._level)
        return {"level": level.round(1).tolist(), "extent": self._extent} if self._extent else {}


@dataclass(eq=False)
class Accepted:
    """What the owner has resumed on, or called a false alarm, and whatever grows out of it."""

    why: str
    alert: str
    places: np.ndarray
    may_be_cleared: bool = False
    """Whether only that counts which is still in view at first sight."""
    is_told: bool = True
    """Whether the owner knows of what is there now."""
    age: float | None = None
    frames: int = 0
    unseen_for: float = 0.0
    amounts: dict[str, list[float]] = field(default_factory=dict)
    """How much each check saw of it in the first minute."""
    grown_for: dict[str, float] = field(default_factory=dict)
    has_grown: bool = False
    _in_view: np.ndarray = field(default_factory=nowhere)
    _seen_by: set[str] = field(default_factory=set)

    @property
    def is_new(self) -> bool:
        """One frame is never enough, since the head may hide it."""
        return (self.age or 0) <= FIRST_SIGHT or self.frames <= 2

    @property
    def is_gone(self) -> bool:
        return not self.is_new and (self.unseen_for >= _CLEARED[self.why] or not self.places.any())

    def tick(self, elapsed: float) -> None:
        """Before a frame's findings."""
        if self.age is not None:
            self.unseen_for = 0 if self._seen_by else self.unseen_for + elapsed
            # What comes back, or comes late, may be another tangle in the same place.
            self.is_told &= self.unseen_for < _BLINK and (bool(self._seen_by) or not self.is_new)
        self.age, self.frames = (0, 1) if self.age is None else (self.age + elapsed, min(self.frames + 1, 3))
        if self.may_be_cleared and not self.is_new:
            self.places, self.may_be_cleared = joined(self._in_view, self.places), False

    def follow(self, finding: Finding, logits: np.ndarray, elapsed: float) -> np.ndarray:
        """`logits` are those that nothing else explains. Returns them without its own."""
        hot = (logits > 0) & (pool(logits) > 0)  # a speck is not a tangle that was left
        own = hot if self.is_new and self.why == RESUMED else joined(widened(regridded(self.places, hot.shape)), hot)
        if own.any():
            self.places = self.places | shared(own)
            self._in_view = self._in_view | shared(own)
        covered = regridded(self.places, hot.shape) | own
        in_sight = pool(np.where(covered, logits, CALM_LOGIT)) > _STILL_IN_SIGHT
        self._seen_by = self._seen_by | {finding.check} if in_sight else self._seen_by - {finding.check}
        self._measure(finding, logits * own, elapsed)
        return np.where(covered, np.minimum(logits, CALM_LOGIT), logits)

    def _measure(self, finding: Finding, own: np.ndarray, elapsed: float) -> None:
        amount, early = float(np.minimum(own, STRONGEST_LOGIT).mean()), self.amounts.setdefault(finding.check, [])
        if not early or ((self.age or 0) <= _MEASURED_FOR and len(early) < _MOST_MEASURES):
            early.append(round(amount, 4))
        usual = sorted(early)[round(0.4 * (len(early) - 1))]  # just under the median, since it may be growing meanwhile
        is_more = amount > _TIMES_AS_MUCH * usual + _LEAST_GROWTH and pool(own) >= finding.to_defect
        so_far = self.grown_for.get(finding.check, 0) + (elapsed if is_more else -2 * elapsed)
        self.grown_for[finding.check] = max(so_far, 0)
        self.has_grown |= so_far >= finding.hold

    def memory(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        unsettled = {"age": None} if self.is_new else {}  # a restart takes its first sight again
        return plain | unsettled | {"places": self.places.astype(int).tolist()}

    @classmethod
    def recalled(cls, memory: dict[str, Any]) -> Accepted:
        accepted = cls(**memory)
        accepted.places = regridded(np.array(memory["places"], bool), GRID)
        return accepted
