"""Stops the printer and believes only the printer's own word that it has stopped."""

from __future__ import annotations

import time
from dataclasses import dataclass

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import IDLE, PAUSED, PRINTING, Printer


@dataclass(frozen=True)
class Patience:
    attempts: int = 3
    seconds_each: float = 20.0  # slow moves in the printer's buffer can take this long to finish
    poll_seconds: float = 0.2


def stop_printer(printer: Printer, action: str, patience: Patience) -> str | None:
    """Pause or cancel. Returns None once that is confirmed, or else why it failed."""
    goal, request = (IDLE, printer.cancel) if action == "cancel" else (PAUSED, printer.pause)
    why, asked = "", False
    for _ in range(patience.attempts):
        deadline, asked_now = time.monotonic() + patience.seconds_each, False
        while time.monotonic() < deadline:
            try:
                state = printer.status().state
                if state == goal and (asked or goal == PAUSED):
                    return None
                if state == IDLE:
                    return "no print is running"
                if not asked_now and state in (PRINTING, PAUSED):
                    asked = asked_now = True
                    why = ""
                    request()
            except EdgeinferError as error:
                why = str(error)
            time.sleep(patience.poll_seconds)
    return why or f"no confirmation within {patience.attempts * patience.seconds_each:g} s"
