"""OctoPrint from outside, through its REST API.

Its own pause and resume scripts run, and nothing is added: only a plugin can bring the head back when the owner
resumes from OctoPrint's page.
"""

from __future__ import annotations

from edgeinfer.errors import EdgeinferError
from edgeinfer.pausing.gcode import MOVES, command_of
from edgeinfer.pausing.guard import objection
from edgeinfer.printers.api import JsonApi, Refused
from edgeinfer.printers.base import (
    BUSY,
    IDLE,
    PAUSED,
    PAUSING,
    PRINTING,
    Notes,
    Printer,
    PrinterStatus,
    Webcam,
    is_heating,
)
from edgeinfer.sources.view import Orientation
from edgeinfer.watch.spec import WatchSpec

_NOT_CONNECTED = 409


class OctoPrint(Printer):
    def __init__(self, address: str, spec: WatchSpec) -> None:
        super().__init__(address, spec)
        self._api = JsonApi("OctoPrint", address, spec.api_key, spec.ca_file)

    def status(self) -> PrinterStatus:
        try:
            printer = self._api.call("/api/printer?exclude=sd")
        except Refused as refusal:
            if refusal.status != _NOT_CONNECTED:
                raise
            return PrinterStatus(IDLE)
        job = self._api.call("/api/job")
        with self._api.understanding():
            flags = printer["state"]["flags"]
            # In this order, because `printing` stays set in the other states.
            order = {"cancelling": BUSY, "resuming": BUSY, "finishing": BUSY, "pausing": PAUSING, "paused": PAUSED}
            state = next((state for flag, state in (order | {"printing": PRINTING}).items() if flags.get(flag)), IDLE)
            heaters = [
                (heater.get("actual"), heater.get("target")) for heater in printer.get("temperature", {}).values()
            ]
            return PrinterStatus(
                state, job["job"]["file"]["name"] or "", job["progress"]["printTime"], is_heating(heaters)
            )

    def cameras(self) -> list[Webcam]:
        settings = self._api.call("/api/settings")
        with self._api.understanding():
            cameras = settings["webcam"].get("webcams") or []
            for camera in sorted(
                cameras, key=lambda camera: camera["name"] != settings["webcam"].get("snapshotWebcam")
            ):
                urls = camera.get("compat") or {}
                if url := urls.get("snapshot") or urls.get("stream"):
                    turned = Orientation(bool(camera["flipH"]), bool(camera["flipV"]), int(camera["rotate90"]))
                    return [Webcam(self._api.camera_url(url), turned)]
        return []

    def pause(self, job: str, notes: Notes) -> None:
        self._command("afterPrintPaused", {"command": "pause", "action": "pause"})

    def resume(self, job: str, notes: Notes | None) -> None:
        self._command("beforePrintResumed", {"command": "pause", "action": "resume"})

    def cancel(self, job: str, notes: Notes) -> None:
        self._command("afterPrintCancelled", {"command": "cancel"})

    def concerns(self) -> list[str]:
        found = [refusal for name in ("afterPrintPaused", "beforePrintResumed") if (refusal := self._refusal(name))]
        if not any(command_of(line) in MOVES for line in self._script("afterPrintPaused").splitlines()):
            found.append(
                "OctoPrint's pause script does not move the nozzle off the part: add a lift, or use the plugin"
            )
        return found

    def _command(self, script: str, body: dict[str, str]) -> None:
        if refusal := self._refusal(script):
            raise EdgeinferError(refusal)
        self._api.call("/api/job", body)

    def _refusal(self, name: str) -> str | None:
        found = objection(self._script(name)) if self.spec.is_food else None
        return found and f"OctoPrint's {name} script has {found}, so it will not be run on food: remove that line"

    def _script(self, name: str) -> str:
        settings = self._api.call("/api/settings")
        with self._api.understanding():
            if "scripts" not in settings:
                raise EdgeinferError(f"the API key may not read the scripts of {self._api.name}")
            return str(settings["scripts"]["gcode"].get(name) or "")
