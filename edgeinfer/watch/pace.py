"""When a watch may compute, and how long it rests."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext


class Pace:
    """That of a watch with the machine to itself. A farm's schedule gives its own."""

    @property
    def is_crowded(self) -> bool:
        return False

    def turn(self) -> AbstractContextManager[object]:
        return nullcontext()

    def interval(self, wanted: float) -> float:
        return wanted
