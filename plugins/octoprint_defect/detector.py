"""The watch inside the child, and what the plugin can ask of it."""

from __future__ import annotations

import base64
import signal
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeinfer.dashboard.print_api import PrintApi
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import URGENT, Event
from edgeinfer.printers.registry import open_printer
from edgeinfer.queues import SinkQueue
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.watch.handle import Handle
from edgeinfer.watch.prints import PrintWatch
from edgeinfer.watch.starting import load_model, start
from octoprint_defect.channel import Channel
from octoprint_defect.host import HostCamera, HostPrinter
from octoprint_defect.options import Options

_ALERTS_SHOWN = 30


class ChildWatch:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._outgoing = channel, SinkQueue("channel", in_order=100)
        first = channel.call("start", 60)
        self._folder = Path(first["folder"])
        spec = self._spec(first["settings"])
        if not (model := load_model(spec)).is_for_prints:
            raise EdgeinferError(f"{model.name} cannot watch a print: that takes a model of ok and defect")
        printer = open_printer(spec) or HostPrinter(channel, spec)
        was_tested, camera = Options(first["settings"]).is_tested, HostCamera(channel)
        start(
            spec, self._forward, model=model, printer=printer, camera=camera, was_tested=was_tested, attach=self._attach
        )

    def _attach(self, watch: Handle) -> None:
        assert isinstance(watch, PrintWatch)
        self._watch, self._api = watch, PrintApi(watch)

    def _spec(self, settings: dict[str, Any]) -> WatchSpec:
        return replace(Options(settings).spec, data=self._folder)

    def run(self) -> None:
        self._channel.handlers = {
            "ping": self._ping,
            "overview": self._overview,
            "picture": self._picture,
            "ask": self._ask,
            "command": lambda command, alert=None: self._watch.obey(command, alert),
            "test_pause": lambda file: self._watch.command("test_pause", file),
            "configure": self._configure,
        }
        signal.signal(signal.SIGTERM, lambda *_: self._watch.stop.set())
        try:
            self._watch.command("await_printer", 10)
            self._channel.notify("ready")
            while not (self._watch.stop.is_set() or self._channel.closed.is_set()):
                time.sleep(0.1)
        finally:
            self._watch.close()
            self._outgoing.flush(1)

    def _forward(self, event: Event, _picture: bytes | None) -> None:
        if event["event"] not in ("frame", "state", "measures"):
            self._outgoing.put(lambda: self._channel.notify("event", event=event), event["event"] in URGENT)

    def _ping(self) -> None:
        if not self._watch.pulse():
            raise EdgeinferError("the watch does not finish its frame")

    def _configure(self, settings: dict[str, Any]) -> bool:
        """False if that takes a restart."""
        if taken := self._watch.can_take(spec := self._spec(settings)):
            self._watch.configure(spec)
        return taken

    def _overview(self) -> dict[str, Any]:
        watch, alerts = self._watch.snapshot(), self._watch.records.history.alerts(_ALERTS_SHOWN)
        return watch.state() | {"alerts": alerts, "problems": list(watch.problems.values())}

    def _picture(self) -> dict[str, Any]:
        jpeg, cannot_see = self._api.pictures.fresh()
        return {"jpeg": base64.b64encode(jpeg).decode(), "cannot_see": cannot_see}

    def _ask(self, question: str, arguments: dict[str, Any]) -> dict[str, Any]:
        answer = self._api.answer(question, **arguments)
        return {"bytes": base64.b64encode(answer).decode()} if isinstance(answer, bytes) else {"value": answer}
