"""The watch inside the child, with OctoPrint's camera and printer at the other end of the link."""

from __future__ import annotations

import base64
import signal
from pathlib import Path
from typing import Any

import numpy as np

import edgeinfer
from edgeinfer.detect import heatmap
from edgeinfer.events import Event, Events
from edgeinfer.printers.base import PRINTING, Printer, PrinterStatus
from edgeinfer.printers.moonraker import Moonraker
from edgeinfer.sinks.opening import Outlets
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.view import Orientation
from edgeinfer.watch.handle import Service
from octoprint_defect.link import Link
from octoprint_defect.options import Options

_ALERTS_SHOWN = 30


class HostPrinter:
    def __init__(self, link: Link) -> None:
        self._link = link

    def status(self) -> PrinterStatus:
        return PrinterStatus(**self._link.call("status"))

    def pause(self) -> None:
        self._link.call("pause")

    def resume(self) -> None:
        self._link.call("resume")

    def cancel(self) -> None:
        self._link.call("cancel")

    def concerns(self) -> list[str]:
        return list(self._link.call("concerns"))


class Detector:
    """Also the watch's camera."""

    def __init__(self, link: Link) -> None:
        self._link = link
        start = link.call("start", 60)
        options = Options(start["settings"])
        printer: Printer = Moonraker(*options.moonraker, options.profile) if options.moonraker else HostPrinter(link)
        model = edgeinfer.load(options.model)
        model.predict(np.zeros((180, 320, 3), np.uint8))  # compile now, not when the print starts
        outlets = Outlets(options.broker, options.home_assistant, options.remote_commands, notify=options.notify)
        self._service = Service(
            options.name, model, options.watch, Events(self._forward), Path(start["folder"]), printer, outlets
        )
        self._watch = self._service.watch

    def run(self) -> None:
        self._link.handlers = {
            "ping": self._ping,
            "overview": self._overview,
            "picture": self._picture,
            "alert_picture": lambda alert: base64.b64encode(self._watch.history.picture(alert)).decode(),
            "command": self._service.commands.run,
            "configure": self._configure,
        }
        signal.signal(signal.SIGTERM, lambda *_: self._link.closed.set())
        self._watch.follow_printer()
        self._link.notify("ready")
        try:
            self._watch.run(self, self._link.closed)
        finally:
            self._service.close()

    def newest(self) -> Frame:
        snapshot = self._link.call("snapshot", 20)
        self._watch.judge.orientation = Orientation(**snapshot["orientation"])
        return Frame(base64.b64decode(snapshot["jpeg"]))

    def close(self) -> None:
        """Snapshots hold nothing open."""

    def _forward(self, event: Event, _picture: bytes | None) -> None:
        if event["event"] not in ("frame", "state"):
            self._link.notify("event", event=event)

    def _ping(self) -> None:
        with self._watch.lock:  # held for as long as a frame is being judged
            pass

    def _configure(self, settings: dict[str, Any]) -> None:
        judge = self._watch.judge
        with self._watch.lock:
            judge.settings = Options(settings).watch
            judge.alarm.configure(judge.settings, judge.model.thresholds)
        self._watch.announce()

    def _overview(self) -> dict[str, Any]:
        watch = self._watch
        return watch.state() | {
            "model": watch.judge.model.name,
            "may_pause": watch.judge.may_pause,
            "backend": watch.judge.model.backend,
            "thresholds": watch.judge.alarm.thresholds(),
            "chart": list(watch.chart.copy()),
            "alerts": watch.history.alerts(_ALERTS_SHOWN),
            "lesson": self._service.feedback.summary,
            "problems": list(watch.events.problems.values()),
        }

    def _picture(self) -> dict[str, Any]:
        """While printing, the frame that was last judged; otherwise a fresh one."""
        watch, judge = self._watch, self._watch.judge
        printing = (
            watch.status is not None and watch.status.state == PRINTING and watch.state()["state"] != "cannot_see"
        )
        if printing and watch.latest is not None:
            frame, verdict = watch.latest
        else:
            frame = self.newest()
            verdict = judge.look(frame)
        rgb = judge.orientation.apply(frame.rgb(heatmap.showing_size))
        jpeg = encode_jpeg(heatmap.with_places(rgb, verdict.prediction.places if verdict.prediction else None))
        return {"jpeg": base64.b64encode(jpeg).decode(), "cannot_see": verdict.cannot_see}
