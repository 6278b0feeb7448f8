"""A watch on a mock printer, shown one frame at a time."""

from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.pausing.controller import Patience
from edgeinfer.printers.base import IDLE, PAUSED, PRINTING, PrinterStatus
from edgeinfer.sources.frames import Frame
from edgeinfer.watch.handle import Service
from edgeinfer.watch.spec import WatchSpec


class MockPrinter:
    def __init__(self):
        self.state, self.heating, self.reachable, self.elapsed = IDLE, False, True, 0
        self.pauses, self.answers = 0, [PAUSED]

    def status(self):
        if not self.reachable:
            raise EdgeinferError("cannot reach the printer")
        return PrinterStatus(self.state, "part.gcode", self.elapsed, self.heating)

    def pause(self):
        self.state = self.answers[min(self.pauses, len(self.answers) - 1)]
        self.pauses += 1

    def resume(self):
        self.state = PRINTING

    def cancel(self):
        self.state = IDLE

    def concerns(self):
        return []


class Rig:
    def __init__(self, model, folder, printer=None, outlets=None, **settings):
        self.events, self.pictures, self.frames = [], [], 0
        self.printer = printer or MockPrinter()
        self.service = Service(
            "test",
            model,
            WatchSpec(**{"action": "pause"} | settings),
            Events(self.hear),
            folder,
            self.printer,
            outlets,
        )
        self.watch, self.command = self.service.watch, self.service.commands.run
        self.watch.alerts.patience = Patience(3, 0.1, 0.01)
        self.watch.follow_printer()
        if printer is None:
            self.printer.state = PRINTING

    def hear(self, event, picture):
        self.events.append(event)
        self.pictures += [picture] if picture else []

    def show(self, jpegs):
        for jpeg in jpegs:
            self.watch.follow_printer()
            if self.watch.status.state == PRINTING:
                self.watch.see(self.frames, 30 * self.frames, Frame(jpeg))
                self.watch.alerts.wait()
                self.frames += 1
                self.printer.elapsed += 30

    def told(self, *among):
        among = among or ("warning", "defect", "paused", "cancelled", "pause_failed")
        return [event["event"] for event in self.events if event["event"] in among]

    def taught(self, *command):
        before = len(self.told("taught"))
        self.command(*command)
        wait_for("teaching", lambda: len(self.told("taught")) > before)
