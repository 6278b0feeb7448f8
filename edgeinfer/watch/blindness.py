"""When to tell the owner that nothing is being watched, and that it is again. Time is passed in."""

from __future__ import annotations

import uuid

from edgeinfer.events import Events

TOLD_AFTER = 30.0  # seconds
_RECOVERY = 0.5  # of a blind second that a seeing one makes up for, so losing over a third of the frames adds up
_FIRST_CALM, _LONGEST_CALM = 30.0, 1800.0


class Blindness:
    def __init__(self, events: Events, **fields: str) -> None:
        self._events, self._fields = events, fields
        self.reset()

    def reset(self) -> None:
        self.told = False
        self._lost = self._calm = self._unbroken = 0.0
        self._calm_needed = _FIRST_CALM
        self._last: tuple[float, str | None] | None = None

    def recover(self) -> None:
        """For a new print, whose owner must not be left thinking that it is unwatched."""
        if self.told:
            self._events.emit("watched_again", None, id=uuid.uuid4().hex, **self._fields)
        self.reset()

    def update(self, seconds: float, reason: str | None) -> None:
        """`reason` is why it cannot see now, if it cannot."""
        since, was_blind = self._last or (seconds, None)
        elapsed, self._last = max(seconds - since, 0), (seconds, reason)
        self._lost = min(max(self._lost + elapsed * (1 if was_blind else -_RECOVERY), 0), 2 * TOLD_AFTER)
        self._unbroken = self._unbroken + elapsed if was_blind and reason else 0
        self._calm = 0 if was_blind or reason else self._calm + elapsed
        if reason and self._lost >= TOLD_AFTER and not self.told:
            self.told = True
            reason = reason if self._unbroken >= TOLD_AFTER else f"again and again, {reason}"
            self._events.emit("unwatched", None, id=uuid.uuid4().hex, reason=reason, **self._fields)
        elif self.told and self._calm >= self._calm_needed:
            # Ever longer, because a flapping camera must not wake its owner all night.
            longer = min(4 * self._calm_needed, _LONGEST_CALM)
            self.recover()
            self._calm_needed = longer
