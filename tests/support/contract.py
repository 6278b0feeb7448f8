"""The one contract that every printer keeps, whether it is scripted or real."""

import contextlib
import json

from edgeinfer import EdgeinferError
from edgeinfer.printers.base import IDLE, PAUSED, PRINTING, Unanswered, Webcam
from tests.support.printers.machine import until


def reaches(printer, state):
    def status():
        with contextlib.suppress(EdgeinferError):
            return now if (now := printer.status()).state == state else None

    return until(status)


def settled(printer, notes):
    def landing():
        with contextlib.suppress(Unanswered):
            return printer.settle(notes)

    return until(landing)


def asks(printer, command, job, token):
    """As the pause controller does it, with the notes going through the store."""
    notes = json.loads(json.dumps(printer.prepare(token, None)))
    with contextlib.suppress(Unanswered):
        command(job, notes)
    return notes, settled(printer, notes)


def keeps_the_contract(printer, start_job):
    """`printer` is idle. start_job(file) starts a long print on it, behind our back."""
    reaches(printer, IDLE)
    assert all(isinstance(concern, str) for concern in printer.concerns())
    assert all(isinstance(camera, Webcam) for camera in printer.cameras())

    start_job("first.gcode")
    first = reaches(printer, PRINTING)
    assert first.job and first.file.endswith("first.gcode")
    assert 0 <= until(lambda: (share := printer.status().progress) is not None and [share])[0] <= 1

    notes, landing = asks(printer, printer.pause, first.job, "first1")
    assert landing.ours is not False
    assert reaches(printer, PAUSED).continues(first.job, first.elapsed)

    with contextlib.suppress(Unanswered):
        printer.resume(first.job, notes)
    assert reaches(printer, PRINTING).continues(first.job, first.elapsed)
    printer.restore(notes)
    printer.restore(notes)

    asks(printer, printer.cancel, first.job, "first2")
    assert not reaches(printer, IDLE).continues(first.job, first.elapsed)

    start_job("second.gcode")
    second = reaches(printer, PRINTING)
    assert not second.continues(first.job, first.elapsed)
    for command in (printer.pause, printer.cancel):
        with contextlib.suppress(EdgeinferError):
            asks(printer, command, first.job, f"stale{command.__name__}")
        assert printer.status().state == PRINTING, f"a {command.__name__} for one job reached the next"

    notes, _ = asks(printer, printer.pause, second.job, "second1")
    reaches(printer, PAUSED)
    with contextlib.suppress(EdgeinferError):
        printer.resume(first.job, None)
    assert printer.status().state == PAUSED, "a resume for one job reached the next"

    asks(printer, printer.cancel, second.job, "second2")
    reaches(printer, IDLE)
    printer.restore(notes)
    printer.close()
