"""One entry of a farm, ready to run on its own thread. Only that thread ever waits for its camera or printer."""

from __future__ import annotations

import copy
import threading
from pathlib import Path

from edgeinfer.detect.judge import Judge
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.events import Events
from edgeinfer.farm.config import Entry
from edgeinfer.lab.service import LabService
from edgeinfer.printers.moonraker import Moonraker
from edgeinfer.printers.octoprint import OctoPrint
from edgeinfer.runtime.model import Model
from edgeinfer.sources.frames import Camera, Frame
from edgeinfer.sources.opening import is_recording, open_camera
from edgeinfer.watch import control
from edgeinfer.watch.handle import Service
from edgeinfer.watch.pace import Pace

_RESTART_SECONDS = 10.0


class _PrintersWebcam:
    """Asks the printer for its camera when first needed, since it may be switched off when the farm starts."""

    def __init__(self, printer: Moonraker | OctoPrint, judge: Judge) -> None:
        self._printer, self._judge = printer, judge
        self._camera: Camera | None = None

    def newest(self) -> Frame:
        if self._camera is None:
            webcam = self._printer.webcam()
            self._camera, self._judge.orientation = open_camera(webcam.url), webcam.orientation
        return self._camera.newest()

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()
        self._camera = None


class Station:
    def __init__(self, entry: Entry, model: Model, events: Events, pace: Pace) -> None:
        self.entry, self.events = entry, events
        listener = self._listener = control.claim(entry.folder)
        self._service: Service | LabService
        if model.is_for_prints:
            self._service = Service(
                entry.name, model, entry.settings, events, entry.folder, entry.printer, entry.outlets
            )
            self._service.watch.pace = pace
            control.serve(listener, self._service.commands.run)
        else:
            model = copy.copy(model)  # the same weights
            model.turn = pace.turn  # a turn for each tile, so that a large field holds no printer up
            self._service = LabService(entry.name, model, entry.lab, events, entry.folder, entry.outlets)
            self._service.pace = pace
            control.serve(listener, self._service.command)
        self.undelivered = 0

    def run(self, stop: threading.Event, delay: float) -> None:
        try:
            while not stop.wait(delay):
                try:
                    self._watch(stop)
                    return
                except Exception as error:  # one watch's fault must not end the others, nor itself for the night
                    known = isinstance(error, EdgeinferError)
                    self.events.problem("watch", str(error) if known else f"{type(error).__name__}: {one_line(error)}")
                    delay = _RESTART_SECONDS
        finally:
            self.undelivered = self._service.close()
            control.release(self._listener)

    def _watch(self, stop: threading.Event) -> None:
        service, entry = self._service, self.entry
        if isinstance(service, LabService):
            service.run(entry.source or "", entry.settings.interval, stop)
        elif entry.source is None:
            assert entry.printer is not None
            service.watch.run(_PrintersWebcam(entry.printer, service.watch.judge), stop)
        elif is_recording(entry.source):
            service.replay(Path(entry.source), stop)
        else:
            service.watch.run(open_camera(entry.source), stop)
