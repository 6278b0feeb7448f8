"""The watch inside the child, and what the plugin can ask of it."""

from __future__ import annotations

import base64
import signal
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeinfer.detect import heatmap
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import URGENT, Event
from edgeinfer.printers.base import PRINTING
from edgeinfer.printers.registry import open_printer
from edgeinfer.sinks.queue import SinkQueue
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.watch.prints import PrintWatch
from edgeinfer.watch.spec import WatchSpec
from edgeinfer.watch.starting import load_model, start
from octoprint_defect.host import HostCamera, HostPrinter
from octoprint_defect.link import Link
from octoprint_defect.options import Options

_ALERTS_SHOWN = 30
_HUNG_AFTER = 120.0  # seconds on one frame


class Detector:
    def __init__(self, link: Link) -> None:
        self._link, self._outgoing = link, SinkQueue("link", in_order=100)
        first = link.call("start", 60)
        self._folder = Path(first["folder"])
        spec = self._spec(first["settings"])
        if not (model := load_model(spec)).is_for_prints:
            raise EdgeinferError(f"{model.name} cannot watch a print: that takes a model of ok and defect")
        printer = open_printer(spec) or HostPrinter(link, spec)
        watch = start(spec, self._forward, model=model, printer=printer, camera=HostCamera(link))
        assert isinstance(watch, PrintWatch)
        self._watch = watch

    def _spec(self, settings: dict[str, Any]) -> WatchSpec:
        return replace(Options(settings).spec, data=self._folder)

    def run(self) -> None:
        self._link.handlers = {
            "ping": self._ping,
            "overview": self._overview,
            "picture": self._picture,
            "alert_picture": lambda alert: base64.b64encode(self._watch.history.picture(alert)).decode(),
            "command": self._watch.command,
            "configure": self._configure,
        }
        signal.signal(signal.SIGTERM, lambda *_: self._watch.stop.set())
        try:
            self._watch.was_read.wait(10)
            self._link.notify("ready")
            while not (self._watch.stop.is_set() or self._link.closed.is_set()):
                time.sleep(0.1)
        finally:
            self._watch.close()
            self._outgoing.flush(1)

    def _forward(self, event: Event, _picture: bytes | None) -> None:
        if event["event"] not in ("frame", "state"):
            self._outgoing.put(lambda: self._link.notify("event", event=event), event["event"] in URGENT)

    def _ping(self) -> None:
        with self._watch.lock:
            since = self._watch.loops[0].judging_since
        if since is not None and time.monotonic() - since > _HUNG_AFTER:
            raise EdgeinferError("the model does not finish its frame")

    def _configure(self, settings: dict[str, Any]) -> bool:
        """False if that takes a restart."""
        if taken := self._watch.can_take(spec := self._spec(settings)):
            self._watch.configure(spec)
        return taken

    def _overview(self) -> dict[str, Any]:
        watch, loop = self._watch, self._watch.loops[0]
        return watch.state() | {
            "model": loop.judge.model.name,
            "material": watch.spec.material,
            "may_pause": loop.judge.may_pause,
            "backend": loop.judge.model.backend,
            "thresholds": loop.judge.alarm.thresholds(),
            "chart": list(loop.chart.copy()),
            "alerts": watch.history.alerts(_ALERTS_SHOWN),
            "lesson": watch.feedback.summary,
            "problems": list(watch.events.problems.values()),
        }

    def _picture(self) -> dict[str, Any]:
        """While printing, the frame that was last judged; otherwise a fresh one."""
        loop = self._watch.loops[0]
        if loop.status is not None and loop.status.state == PRINTING and not loop.cannot_see and loop.latest:
            frame, verdict = loop.latest
        else:
            frame = loop.camera.newest()
            loop.judge.orientation = loop.camera.orientation
            verdict = loop.judge.look(frame)
        scores = verdict.prediction.places if verdict.prediction else None
        jpeg = encode_jpeg(heatmap.with_places(loop.shown(frame), scores))
        return {"jpeg": base64.b64encode(jpeg).decode(), "cannot_see": verdict.cannot_see}
