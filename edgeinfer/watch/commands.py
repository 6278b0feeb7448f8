"""What the owner can tell a running watch of a print, from a page, the command line or MQTT alike."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING

from edgeinfer.errors import EdgeinferError, require_choice
from edgeinfer.pausing.controller import Controller
from edgeinfer.printers.base import PAUSED, PRINTING, PrinterStatus
from edgeinfer.teach.feedback import FALSE_ALARM, REAL_FAILURE
from edgeinfer.watch.control import COMMANDS
from edgeinfer.watch.readiness import UNREADABLE

if TYPE_CHECKING:
    from edgeinfer.watch.prints import PrintWatch


def run(watch: PrintWatch, command: str, alert: str | None) -> None:
    """Only `resume` waits for the printer. Events tell how a pause or a cancel went."""
    require_choice("the command", command, COMMANDS)
    if command in ("mute", "unmute"):
        watch.mute(command == "mute")
    elif command in ("pause", "test_pause", "cancel"):
        _stop(watch, command, alert)
    elif command == "resume":
        _printer_that_is(PAUSED, watch)[0].resume()
    elif command == "confirm":
        watch.readiness.confirm()
    elif command in (FALSE_ALARM, REAL_FAILURE, "undo"):
        _give_feedback(watch, alert, None if command == "undo" else command)


def _stop(watch: PrintWatch, command: str, alert: str | None) -> None:
    # A cancel cannot be taken back, so it is only the second step after a pause.
    controller, status = _printer_that_is(PAUSED if command == "cancel" else PRINTING, watch)
    if watch.readiness.forbids_food:
        raise EdgeinferError(UNREADABLE)
    if controller.machine.is_stopping and command != "pause" and controller.machine.yielded_since is None:
        raise EdgeinferError("the printer is already being stopped")
    with watch.lock:
        if command == "cancel":
            controller.withdraw(controller.pause.alert)
            controller.want(controller.pause.alert if controller.holds else uuid.uuid4().hex, "cancel", status)
        else:
            # A pause in answer to an alert goes under its id, so that its link can then resume or cancel.
            answered = alert if watch.alerts.current and watch.alerts.current["id"] == alert else None
            identity = watch.readiness.start_test() if command == "test_pause" else answered or uuid.uuid4().hex
            controller.want(identity, "pause", status)


def _printer_that_is(needed: str, watch: PrintWatch) -> tuple[Controller, PrinterStatus]:
    if watch.controller is None:
        raise EdgeinferError("this watch has no printer")
    status = watch.controller.read_now()
    if status.state != needed:
        raise EdgeinferError(f"the printer is {status.state}, not {needed}")
    return watch.controller, status


def _give_feedback(watch: PrintWatch, alert: str | None, feedback: str | None) -> None:
    """The alarm is seen to first, since the history may be locked."""
    current = watch.alerts.current
    alert = alert or (current["id"] if current and feedback else watch.feedback.latest(undoing=feedback is None))
    with watch.lock:
        if feedback == FALSE_ALARM:
            watch.alerts.dismiss(alert)
        else:
            watch.alerts.reinstate(alert)
    watch.feedback.give(alert, feedback)
