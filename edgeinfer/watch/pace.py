"""When a watch may compute, and how long it rests."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from edgeinfer.detect.judge import Verdict


class Pace:
    """That of a watch with the machine to itself. A farm's schedule gives its own."""

    @property
    def is_crowded(self) -> bool:
        return False

    def turn(self) -> AbstractContextManager[object]:
        return nullcontext()

    def interval(self, wanted: float) -> float:
        return wanted

    def note_delay(self, seconds: float, interval: float) -> None:
        """By which the host has made a verdict come later after the last one than the owner's `interval` plans."""

    def take_over_slowness(self, verdict: Verdict) -> Verdict:
        """Returns it without the troubles that are the host's, if somebody else tells of those."""
        return verdict
