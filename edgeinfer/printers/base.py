"""What the watch needs of a printer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from edgeinfer.sources.view import Orientation

IDLE, PRINTING, PAUSING, PAUSED, BUSY = "idle", "printing", "pausing", "paused", "busy"
_NEAR_TARGET = 5.0  # degrees


@dataclass(frozen=True)
class PrinterStatus:
    state: str  # BUSY is a print that is starting, resuming, cancelling or finishing
    job: str = ""
    elapsed: float | None = None
    heating: bool = False


@dataclass(frozen=True)
class Webcam:
    url: str
    orientation: Orientation


class Printer(Protocol):
    """Each method raises EdgeinferError if the printer cannot be reached. A return proves nothing: `status` does."""

    def status(self) -> PrinterStatus: ...

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def cancel(self) -> None: ...

    def concerns(self) -> list[str]:
        """What the owner should know about how this printer would pause."""


def is_heating(heaters: Iterable[tuple[float | None, float | None]]) -> bool:
    """From each heater's actual and target temperature. A cold paste extruder, with no target, is never heating."""
    return any(actual is not None and actual < target - _NEAR_TARGET for actual, target in heaters if target)


def octoprint_state(state_id: str) -> str:
    """By name, because OctoPrint's is_printing() means different things in 1.11 and 2.0."""
    if state_id in ("STARTING", "RESUMING", "CANCELLING", "FINISHING"):
        return BUSY
    return {"PRINTING": PRINTING, "PAUSING": PAUSING, "PAUSED": PAUSED}.get(state_id, IDLE)
