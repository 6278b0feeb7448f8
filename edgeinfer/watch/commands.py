"""What the owner can tell a running watch, from the page, the command line or MQTT alike."""

from __future__ import annotations

import uuid
from typing import Any

from edgeinfer.errors import EdgeinferError, require_choice
from edgeinfer.printers.base import PAUSED, PRINTING, Printer
from edgeinfer.teach.feedback import FALSE_ALARM, REAL_FAILURE, Feedback
from edgeinfer.watch.control import COMMANDS
from edgeinfer.watch.loop import Watch


class Commands:
    def __init__(self, watch: Watch, feedback: Feedback) -> None:
        self._watch, self._feedback = watch, feedback

    def run(self, command: str, alert: str | None = None) -> dict[str, Any]:
        require_choice("the command", command, COMMANDS)
        watch = self._watch
        if command in ("mute", "unmute"):
            with watch.lock:
                if watch.muted and command == "unmute" and watch.alerts.current is None:
                    watch.judge.alarm.level = None  # an episode that passed unreported may speak now
                watch.muted = command == "mute"
        elif command == "pause":
            self._printer(PRINTING)
            watch.alerts.stop_printer({"id": uuid.uuid4().hex, "action": "pause"})
        elif command == "resume":
            self._printer(PAUSED).resume()
        elif command in (FALSE_ALARM, REAL_FAILURE, "undo"):
            self._feedback.give(alert, None if command == "undo" else command)
        watch.announce()
        return watch.state()

    def _printer(self, needed: str) -> Printer:
        printer = self._watch.printer
        if printer is None:
            raise EdgeinferError("this watch has no printer")
        if (state := printer.status().state) != needed:
            raise EdgeinferError(f"the printer is {state}, not {needed}")
        return printer
