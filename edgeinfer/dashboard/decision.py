"""What the owner needs in order to decide on one alert, behind its link and at the top of Live."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from edgeinfer.dashboard.outlook import while_paused
from edgeinfer.dashboard.pictures import Pictures, stamp_of
from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import PAUSED
from edgeinfer.records.history import Record
from edgeinfer.teach.feedback import FALSE_ALARM
from edgeinfer.watch.alerts import close_up_of
from edgeinfer.watch.prints import PrintWatch
from edgeinfer.watch.snapshot import Snapshot

_OVER = "this no longer applies to this alert"


class Decisions:
    def __init__(self, watch: PrintWatch, pictures: Pictures) -> None:
        self._watch, self._pictures, self._records = watch, pictures, watch.records

    def describe(self, alert: str) -> dict[str, Any]:
        """It acts only on the pause of its own alert, and not on one that came later."""
        watch, record, pause = (now := self._watch.snapshot()), self._record(alert), now.pause
        is_held = pause.holds and pause.alert == alert and watch.printer == PAUSED
        is_current = watch.alert is not None and watch.alert.id == alert
        can_go_on = is_held and not pause.is_resuming and watch.situation.status.seconds_left != 0
        can_pause = watch.has_printer and is_current and watch.is_judging and not pause.is_stopping
        offered = {
            "resume": can_go_on,
            "pause": can_pause,
            "skip": can_go_on or can_pause,
            "seen": (is_held or is_current) and watch.awaits_answer and not pause.is_resuming,
            FALSE_ALARM: is_current and not record["feedback"],
            "cancel": is_held,
        }
        if is_shown := self._is_of_this_print(alert):
            self._watch.command("glimpse")
        return {
            "alert": record,
            "name": self._watch.name,
            "commands": [command for command, is_offered in offered.items() if is_offered],
            "held": is_held,
            "current": is_current,
            "now": while_paused(watch) if is_held else _what_happened(watch, record, is_current),
            "seconds_left": watch.situation.status.seconds_left if is_held else None,
            "is_seen": (is_held or is_current) and not watch.awaits_answer,
            "skipped": [one["part"] for one in self._print().get("skipped", ())] if is_shown else [],
            "has_close_up": close_up_of(alert, self._records.history) is not None,
            "lead_up": len(self._records.lead_up(alert)),
            "stamp": stamp_of(watch.cameras[_camera_of(watch, record)]) if is_shown else None,
        }

    def _record(self, alert: str) -> Record:
        for record in self._records.history.alerts():
            if record["id"] == alert:
                return record
        raise EdgeinferError("this alert is no longer kept")

    def _print(self) -> Record:
        return self._records.latest() or {}

    def _is_of_this_print(self, alert: str) -> bool:
        """A link does not show the camera once its own print is over."""
        watch, latest = self._watch.snapshot(), self._print()
        is_open = (watch.alert and watch.alert.id == alert) or (watch.pause.holds and watch.pause.alert == alert)
        return bool(is_open or (alert in latest.get("alerts", ()) and not latest["has_ended"]))

    def picture(self, alert: str, kind: str = "marked", number: int = 0) -> bytes:
        found = None
        if kind == "marked":
            found = self._records.history.picture(alert)
        elif kind == "close":
            found = close_up_of(alert, self._records.history)
        elif kind == "before" and number < len(frames := self._records.lead_up(alert)):
            found = self._records.frame(*frames[number])
        elif kind == "now" and self._is_of_this_print(alert):
            found = self._pictures.newest(_camera_of(self._watch.snapshot(), self._record(alert)), heat=False)
        if found is None:
            raise EdgeinferError("there is no such picture")
        return found

    def require(self, alert: str, command: str) -> None:
        if command not in self.describe(alert)["commands"]:
            raise EdgeinferError(_OVER)

    def plate(self) -> dict[str, Any]:
        """With the part that the standing alert names, if the printer knows just one by that name."""
        plate, alert = self._watch.command("plate"), self._watch.snapshot().alert
        named = [one for one in plate.parts if alert and alert.part and one.name.casefold() == alert.part.casefold()]
        return asdict(plate) | {"suspect": named[0].name if len(named) == 1 and not named[0].is_skipped else None}

    def skip(self, parts: list[str]) -> None:
        """Then the print goes on."""
        left = {part.name for part in self._watch.command("plate").parts if not part.is_skipped}
        if left <= set(parts):
            raise EdgeinferError("that would leave nothing to print: cancel the print instead")
        for part in parts:
            self._watch.command("skip", part)
        if self._watch.snapshot().printer == PAUSED:
            self._watch.command("resume")


def _camera_of(watch: Snapshot, record: Record) -> int:
    return next((at for at, view in enumerate(watch.cameras) if view.name == record.get("camera")), 0)


def _what_happened(watch: Snapshot, record: Record, is_current: bool) -> str:
    if watch.pause.is_stopping and not watch.pause.has_yielded and watch.pause.alert == record["id"]:
        failed = "The printer has not stopped, and edgeinfer keeps trying. Go to it."
        return failed if record.get("outcome") == "pause_failed" else "edgeinfer has asked the printer to stop."
    if is_current:
        return while_paused(watch) if watch.printer == PAUSED else "The alert stands, and the print goes on."
    if record.get("outcome") == "cancelled":
        return "The print was cancelled. This alert is over."
    return "The print was resumed. This alert is over." if record.get("answer") == "resumed" else "This alert is over."
